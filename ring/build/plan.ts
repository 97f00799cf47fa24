import { dequal } from "dequal/lite";
import { hasher } from "../hash/index.ts";
import { holdersOf, slotOf } from "../table.ts";
import { fairShares } from "./balanced/index.ts";
import { type Change, rekeyingFields, specChanges } from "./difference.ts";
import type { Layout } from "./layout.ts";
import { HASH_SPACE, type Move, movesBetween, sharesOf } from "./moves.ts";

/** Each list in a plan stops here, and a count beside it tells how long it really is. */
export const LISTED_MAX = 10_000;

export interface Transfer {
  /** Null where a copy is added or dropped because `replicas` changes. */
  readonly from: string | null;
  readonly to: string | null;
  /** The fraction of all slot copies. */
  share: number;
}

export interface ShardPlan {
  readonly id: string;
  readonly weight: number;
  /** Fractions of all slot copies: what its weight and zone are due, what it held, what it will hold. */
  readonly fairShare: number;
  readonly before: number;
  readonly after: number;
}

export interface PinChange {
  readonly key: string;
  /** The owner before and after. Null where the key has none: it is unpinned and the ring rejects such keys. */
  readonly from: string | null;
  readonly to: string | null;
  /** The pin after the change. */
  readonly pin: string | null;
  readonly movesData: boolean;
}

export interface Plan {
  /** The fraction of slot copies that move. 1 when `rekeyedBy` names anything. */
  readonly moved: number;
  /** The fraction of the hash space that gets another owner. */
  readonly ownersMoved: number;
  /** The changed fields that give every key another meaning or place. */
  readonly rekeyedBy: string[];
  readonly changes: Change[];
  readonly shards: ShardPlan[];
  readonly transfers: Transfer[];
  readonly moves: Move[];
  readonly moveCount: number;
  readonly pins: PinChange[];
  readonly pinCount: number;
  /** How many of the changed pins move data. */
  readonly pinsMoved: number;
  readonly notes: string[];
}

type Movement = Pick<Plan, "moved" | "ownersMoved" | "transfers" | "moves" | "moveCount">;

/** What going from one layout to another would do. No layout means that the ring does not exist. */
export function planChange(before: Layout | undefined, after: Layout | undefined): Plan {
  const rekeyedBy = before && after ? rekeyingFields(before.spec, after.spec) : [];
  const movement = measure(before && after ? keyMoves(before, after) : [], after?.table.replicas ?? 1);
  const pins = before && after ? pinChanges(before, after) : [];
  const fair = after && fairShares(after.spec);
  return {
    ...movement,
    ...((rekeyedBy.length > 0 || !after) && { moved: 1, ownersMoved: 1 }),
    rekeyedBy,
    changes: specChanges(before?.spec, after?.spec),
    shards: shardPlans(before, after, fair?.shares),
    pins: pins.slice(0, LISTED_MAX),
    pinCount: pins.length,
    pinsMoved: pins.filter((pin) => pin.movesData).length,
    notes: [...(fair?.notes ?? []), ...growthNotes(before, after)],
  };
}

/** The moves that carry keys: none where only pinned keys are served, or where hashes no longer compare. */
export function keyMoves(before: Layout, after: Layout): Iterable<Move> {
  const sameHash = before.spec.hash === after.spec.hash && before.spec.seed === after.spec.seed;
  const pinsOnly = before.spec.onUnpinned === "reject" && after.spec.onUnpinned === "reject";
  return sameHash && !pinsOnly ? movesBetween(before, after) : [];
}

function measure(moves: Iterable<Move>, replicas: number): Movement {
  const transfers = new Map<string, Transfer>();
  const listed: Move[] = [];
  let [copies, owners, moveCount] = [0, 0, 0];
  for (const move of moves) {
    if (moveCount++ < LISTED_MAX) listed.push(move);
    const share = (move.end - move.start + 1) / HASH_SPACE;
    const leaving = move.from.filter((id) => !move.to.includes(id));
    const arriving = move.to.filter((id) => !move.from.includes(id));
    copies += share * arriving.length;
    if (move.from[0] !== move.to[0]) owners += share;
    for (let i = 0; i < Math.max(leaving.length, arriving.length); i++) {
      const [from, to] = [leaving[i] ?? null, arriving[i] ?? null];
      const pair = `${from ?? ""} ${to ?? ""}`;
      const transfer = transfers.get(pair);
      if (transfer) transfer.share += share / replicas;
      else if (transfers.size < LISTED_MAX) transfers.set(pair, { from, to, share: share / replicas });
    }
  }
  return {
    moved: copies / replicas,
    ownersMoved: owners,
    transfers: [...transfers.values()],
    moves: listed,
    moveCount,
  };
}

function shardPlans(
  before: Layout | undefined,
  after: Layout | undefined,
  fair: Float64Array | undefined,
): ShardPlan[] {
  const oldShares = before && sharesOf(before).copies;
  const newShares = after && (after.table === before?.table ? oldShares : sharesOf(after).copies);
  const held = new Map(before?.spec.shards.map((shard, i): [string, number] => [shard.id, oldShares![i]!]));
  const plans = (after?.spec.shards ?? []).map(({ id, weight }, i): ShardPlan => {
    const share = held.get(id) ?? 0;
    held.delete(id);
    return { id, weight, fairShare: fair![i]!, before: share, after: newShares![i]! };
  });
  for (const [id, share] of held) plans.push({ id, weight: 0, fairShare: 0, before: share, after: 0 });
  return plans;
}

export function pinChanges(before: Layout, after: Layout): PinChange[] {
  if (before.pins === after.pins) return [];
  const [oldHolders, newHolders] = [holderIds(before), holderIds(after)];
  const changes: PinChange[] = [];
  const add = (key: string): void => {
    const [from, to] = [oldHolders(key), newHolders(key)];
    const movesData = from.length > 0 && to.length > 0 && !dequal(from, to);
    changes.push({
      key,
      from: from[0] ?? null,
      to: to[0] ?? null,
      pin: after.pins.get(key) ?? null,
      movesData,
    });
  };
  for (const [key, id] of after.pins) if (before.pins.get(key) !== id) add(key);
  for (const key of before.pins.keys()) if (!after.pins.has(key)) add(key);
  return changes;
}

/** A key's holders, straight from the layout: cheaper than a `Lookup` for a few keys among many pins. */
export function holderIds({ spec, table, pins }: Layout): (key: string) => string[] {
  const hash = hasher(spec.hash, spec.seed);
  return (key) => {
    const pin = pins.get(key);
    if (pin !== undefined) return [pin];
    if (spec.onUnpinned === "reject") return [];
    return holdersOf(table, slotOf(table, hash(key))).map((index) => spec.shards[index]!.id);
  };
}

function growthNotes(before: Layout | undefined, after: Layout | undefined): string[] {
  if (!before || !after || before.table.points || after.table.points) return [];
  const [old, next] = [before.table.slotBits, after.table.slotBits];
  return next > old
    ? [`The table grows from 2^${old} to 2^${next} slots, which by itself moves no key.`]
    : [];
}
