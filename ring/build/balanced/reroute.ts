import { type Exchange, NOBODY, passAlongChains } from "./chains.ts";
import type { Draft } from "./draft.ts";
import { NO_ZONE } from "./zones.ts";

/** Answers that an item is of no more use. */
const DROP = -2;

/** Which copies may be passed along a chain, and to whom. A shard may always take back a copy that it had. */
interface Scope {
  readonly touchedOnly?: boolean;
  /** Whether a shard may give up a copy whose data it has. */
  mayLose(shard: number): boolean;
  /** Whether a shard may take a copy whose data it lacks. */
  mayGain(shard: number): boolean;
}

/** Where a slot has lost a holder that could have stayed, picks again who stays. Copies no data. */
export function reconsiderDropped(draft: Draft, quotas: Int32Array): void {
  passAlongChains(draft, copyExchange(draft, quotas, { mayLose: () => true, mayGain: () => false }));
}

/**
 * Meets the quotas that direct moves could not. Chains that only revise the moves made so far cost nothing;
 * a chain through a bystander copies more data, so it comes last.
 */
export function reroute(draft: Draft, quotas: Int32Array, heldAtStart: Int32Array): void {
  const free: Scope = {
    mayLose: (shard) => heldAtStart[shard]! >= quotas[shard]!,
    mayGain: (shard) => heldAtStart[shard]! < quotas[shard]!,
  };
  const scopes: Scope[] = [
    { ...free, touchedOnly: true },
    { ...free, mayLose: (shard) => heldAtStart[shard]! > quotas[shard]! },
    { mayLose: () => true, mayGain: () => true },
  ];
  for (const scope of scopes) passAlongChains(draft, copyExchange(draft, quotas, scope));
}

function copyExchange(draft: Draft, quotas: Int32Array, scope: Scope): Exchange {
  const { cells, slots, held, vacant } = draft;
  const order = draft.random.slotOrder(draft.slotBits);
  const isNew = (cell: number): boolean => !draft.heldBefore(draft.slotOf(cell), cells[cell]!);
  return {
    surplus: (shard) => held[shard]! - (shard === vacant ? 0 : quotas[shard]!),
    offer(visit) {
      const { touched } = draft;
      for (let column = cells.length - slots; column >= 0; column -= slots) {
        for (let i = 0; i < touched.length; i++) if (isNew(column + touched[i]!)) visit(column + touched[i]!);
      }
      if (draft.before.replicas === 0) return;
      const count = scope.touchedOnly ? touched.length : slots;
      for (let column = cells.length - slots; column >= 0; column -= slots) {
        for (let i = 0; i < count; i++) {
          const slot = scope.touchedOnly ? touched[i]! : order(i);
          const cell = column + slot;
          if (scope.mayLose(cells[cell]!) && !(draft.wasTouched(slot) && isNew(cell))) visit(cell);
        }
      }
    },
    takerAmong(shards, isOpen) {
      const byZone = groupByZone(draft, shards.filter(scope.mayGain));
      return (cell) => {
        const former = formerHolder(draft, cell, isOpen);
        return former === NOBODY ? anyAdmitted(draft, cell, byZone, isOpen) : former;
      };
    },
    move(cell, taker) {
      if (draft.admits(cell, taker)) draft.put(cell, taker);
    },
  };
}

function formerHolder(draft: Draft, cell: number, isOpen: (shard: number) => boolean): number {
  for (let replica = 0; replica < draft.before.replicas; replica++) {
    const shard = draft.holderBefore(draft.slotOf(cell), replica);
    if (shard !== draft.vacant && isOpen(shard) && draft.admits(cell, shard)) return shard;
  }
  return NOBODY;
}

function groupByZone({ zones }: Draft, shards: readonly number[]): number[][] {
  const groups: number[][] = [];
  for (const shard of shards) {
    if (zones.of[shard] === NO_ZONE) continue;
    groups[zones.of[shard]!] ??= [];
    groups[zones.of[shard]!]!.push(shard);
  }
  return Object.values(groups);
}

/** A slot bars only a few zones and shards, so this takes a few steps however many shards there are. */
function anyAdmitted(
  draft: Draft,
  cell: number,
  byZone: number[][],
  isOpen: (shard: number) => boolean,
): number {
  return findFromAnywhere(draft, byZone, (members) => {
    if (members.length === 0) return DROP;
    if (!draft.admitsZone(cell, draft.zones.of[members[0]!]!)) return NOBODY;
    return findFromAnywhere(draft, members, (shard) => {
      if (!isOpen(shard)) return DROP;
      return draft.cellOf(draft.slotOf(cell), shard) === -1 ? shard : NOBODY;
    });
  });
}

/** Tries the items in a random order until one yields a shard, and removes those that answer `DROP`. */
function findFromAnywhere<Item>({ random }: Draft, items: Item[], attempt: (item: Item) => number): number {
  for (let tried = 0; tried < items.length; ) {
    const at = tried + random.below(items.length - tried);
    const item = items[at]!;
    const found = attempt(item);
    if (found >= 0) return found;
    if (found === DROP) {
      items[at] = items.at(-1)!;
      items.pop();
    } else {
      items[at] = items[tried]!;
      items[tried++] = item;
    }
  }
  return NOBODY;
}
