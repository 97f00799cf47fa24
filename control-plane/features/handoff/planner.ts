// Chooses the next batch from what is staged.

import type { Batch, Span } from "../../../protocol/handoff.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import { arcEnd, HASH_SPACE, type Move, movesBetween, sharesOf } from "../../../ring/build/moves.ts";
import { hasher } from "../../../ring/hash/index.ts";
import { firstNot } from "../../../ring/search.ts";
import { slotCount } from "../../../ring/table.ts";
import { type PendingPin, pendingLayout, pendingPins, type RingState } from "../../core/state/ring-state.ts";
import type { Desk } from "./desk.ts";
import { toGreet } from "./enrolment.ts";
import { holdersAt, holdersOfKey, pinsOf } from "./holdings.ts";
import { type Circumstances, nextHolders, type Roles, rolesFor } from "./roles.ts";

/** What one pause may touch. Each batch is a version, and a write to KV, so there should not be too many either. */
const BATCH_HASHES = HASH_SPACE / 32;
const BATCH_SPANS = 1_024;
const BATCH_KEYS = 256;
/** So that a batch's votes and its decision fit in one run of the alarm. */
const BATCH_VOTERS = 8;
/** How far to look for more spans between the same shards. */
const LOOKAHEAD_MOVES = 20_000;
const PAUSE_MS = 3_000;
const PAUSE_PER_VOTER_MS = 100;
/** Shorter silences are waited out. */
const DEAD_AFTER_MS = 1_000;
/** A restart should not cost an owner the writes that it has yet to replicate. */
const OUST_AFTER_MS = 10_000;

type PinChange = Pick<PendingPin, "key" | "pin">;

export interface Plan {
  readonly batch: Omit<Batch, "id">;
  readonly roles: readonly Roles[];
  /** What the commit makes live: some ranges, some pins, or all that is staged. */
  readonly effect: "ranges" | "pins" | "all";
  readonly pinChanges: readonly PinChange[];
}

interface Candidate extends Span {
  readonly from: readonly string[];
  readonly to: readonly string[];
  readonly pin?: string | null;
}

/** Undefined if nothing is left, or all that is left waits for a shard. Ranges are tried from `firstHash` round. */
export function planBatch(desk: Desk, firstHash: number): Plan | undefined {
  const { ring } = desk;
  const { layout } = ring;
  const staged = pendingLayout(ring);
  const fit = fitter(desk);
  const keys = keyMoves(ring);
  for (const unpins of [false, true]) {
    const plan = gather(
      layout,
      keys.filter(({ pin }) => (pin === null) === unpins),
      fit,
      "pins",
      (count) => count >= BATCH_KEYS,
    );
    if (plan) return plan;
  }
  if (!staged) return undefined;

  if (movesAtOnce(layout, staged.layout)) {
    const moves = everyRange(layout, staged.layout);
    if (keys.length > 0 || !moves.every(({ from, to }) => fit(from, to))) return undefined;
    return gather(layout, moves, fit, "all", () => false);
  }
  const isFull = (count: number, hashes: number): boolean => count >= BATCH_SPANS || hashes >= BATCH_HASHES;
  return gather(layout, rotated(layout, staged.layout, firstHash), fit, "ranges", isFull);
}

/**
 * A ring has one number of holders, and one rule for writes, for all of its slots. Under another, a
 * reader could miss a write, so all holders are first brought up to date, in one batch.
 */
export function movesAtOnce(live: Layout, target: Layout): boolean {
  const { replicas } = live.table;
  return replicas !== target.table.replicas || (replicas > 1 && live.spec.writes !== target.spec.writes);
}

/** Whether nothing staged is left to move. */
export function hasArrived(ring: RingState): boolean {
  if (movesAtOnce(ring.layout, pendingLayout(ring)!.layout)) return false;
  return (
    movesBetween(ring.layout, pendingLayout(ring)!.layout).next().done === true &&
    stagedPinChanges(ring).length === 0
  );
}

function stagedPinChanges(ring: RingState): PinChange[] {
  const { layout } = ring;
  const staged = pendingLayout(ring);
  if (!staged || staged.layout.pins === layout.pins) return [];
  const { pins } = staged.layout;
  return [...new Set([...pins.keys(), ...layout.pins.keys()])]
    .filter((key) => pins.get(key) !== layout.pins.get(key))
    .map((key) => ({ key, pin: pins.get(key) ?? null }));
}

export const wantedPinChanges: (ring: RingState) => ReadonlyMap<string, string | null> = memoized(
  (ring: RingState) =>
    new Map([...stagedPinChanges(ring), ...pendingPins(ring)].map(({ key, pin }) => [key, pin])),
);

function keyMoves(ring: RingState): Candidate[] {
  const { layout } = ring;
  const hashOf = hasher(layout.spec.hash, layout.spec.seed);
  return Array.from(wantedPinChanges(ring), ([key, pin]) => {
    const hash = hashOf(key) >>> 0;
    const to = pin === null ? holdersAt(layout, hash) : [pin];
    return { start: hash, end: hash, key, pin, from: holdersOfKey(layout, key, hash), to };
  });
}

function everyRange(live: Layout, target: Layout): Candidate[] {
  const endsOf = ({ table }: Layout): number[] =>
    Array.from({ length: slotCount(table) }, (_, arc) => arcEnd(table, arc));
  return [...new Set([...endsOf(live), ...endsOf(target), HASH_SPACE - 1])]
    .sort((a, b) => a - b)
    .map((end, i, ends) => ({
      start: (ends[i - 1] ?? -1) + 1,
      end,
      from: holdersAt(live, end),
      to: holdersAt(target, end),
    }));
}

function* rotated(live: Layout, target: Layout, firstHash: number): Generator<Move> {
  for (const move of movesBetween(live, target)) if (move.start >= firstHash) yield move;
  for (const move of movesBetween(live, target)) {
    if (move.start >= firstHash) return;
    yield move;
  }
}

type Fit = (from: readonly string[], to: readonly string[]) => Roles | undefined;

/** The roles for the next step between two lists of holders, if every shard that it needs is ready. */
function fitter(desk: Desk): Fit {
  const { layout } = desk.ring;
  const staged = pendingLayout(desk.ring);
  const { decisions } = desk.state;
  const busy = new Set(
    [...toGreet(desk), ...decisions.flatMap(({ unacknowledged }) => unacknowledged)].map(({ id }) => id),
  );
  const circumstances: Circumstances = {
    spec: layout.spec,
    isAtOnce: staged !== undefined && movesAtOnce(layout, staged.layout),
    isDead: (id) => desk.deadForMs(id) >= DEAD_AFTER_MS,
    isAbandoned: (id) => staged?.abandoned.includes(id) === true,
    mayOust(id) {
      if (!staged || (desk.deadForMs(id) < OUST_AFTER_MS && !desk.members.get(id)?.down)) return false;
      return !sharesOf(staged.layout).owned[staged.layout.spec.shards.findIndex((shard) => shard.id === id)];
    },
  };
  const known = new Map<string, Roles | undefined>();
  return (from, to) => {
    const name = `${from}>${to}`;
    if (!known.has(name)) {
      const roles = rolesFor(from, nextHolders(from, to, circumstances), circumstances);
      known.set(name, roles?.voters.some((id) => busy.has(id)) ? undefined : roles);
    }
    return known.get(name);
  };
}

function gather(
  layout: Layout,
  candidates: Iterable<Candidate>,
  fit: Fit,
  effect: Plan["effect"],
  isFull: (count: number, hashes: number) => boolean,
): Plan | undefined {
  const spans = new Map<Roles, Span[]>();
  const voters = new Set<string>();
  const pinChanges: PinChange[] = [];
  let [count, hashes, passed] = [0, 0, 0];
  for (const { start, end, key, pin, from, to } of candidates) {
    const roles = fit(from, to);
    const more = roles?.voters.filter((id) => !voters.has(id)).length ?? 0;
    if (!roles || (effect !== "all" && count > 0 && more > 0 && voters.size + more > BATCH_VOTERS)) {
      if (count > 0 && ++passed > LOOKAHEAD_MOVES) break;
      continue;
    }
    for (const id of roles.voters) voters.add(id);
    const list = spans.get(roles) ?? [];
    spans.set(roles, list);
    if (key === undefined && list.at(-1)?.end === start - 1) list.push({ start: list.pop()!.start, end });
    else list.push({ start, end, key });
    if (key !== undefined) pinChanges.push({ key, pin: pin ?? null });
    hashes += end - start + 1;
    if (isFull(++count, hashes)) break;
  }
  if (count === 0) return undefined;

  const transfers = Array.from(spans, ([{ from, to, sources, receivers, reseats }, list]) => {
    return { spans: list, from, to, sources, receivers, reseats };
  });
  const batch = {
    transfers,
    pins: effect === "pins" ? [] : pinsWithin(layout, [...spans.values()].flat()),
    unpins: pinChanges[0]?.pin === null,
    merges: layout.spec.writes !== "primary",
    pauseMs: PAUSE_MS + PAUSE_PER_VOTER_MS * voters.size,
  };
  return { batch, roles: [...spans.keys()], effect, pinChanges };
}

function pinsWithin(layout: Layout, spans: readonly Span[]): Batch["pins"] {
  const sorted = spans.toSorted((a, b) => a.start - b.start);
  return pinsOf(layout).filter(
    ({ hash }) => (sorted[firstNot(sorted, ({ end }) => end < hash)]?.start ?? Infinity) <= hash,
  );
}
