import { probe } from "../../probe.ts";
import { NOBODY } from "./chains.ts";
import type { Draft } from "./draft.ts";
import { NO_ZONE } from "./zones.ts";

/** How many takers are drawn for one cell before it is left for later. */
const DRAWS_MAX = 12;

/** The cells that have no shard. */
export function vacancies({ cells, vacant }: Draft, visit: (cell: number) => void): void {
  for (let cell = cells.indexOf(vacant); cell !== -1; cell = cells.indexOf(vacant, cell + 1)) visit(cell);
}

/** With one replica: each slot whose owner has gone, and the shard that failover was sending it to. */
export function heirsOfVacancies(draft: Draft): { slots: number[]; heirs: number[] } {
  const found = { slots: [] as number[], heirs: [] as number[] };
  const anySurvivor = draft.held[draft.vacant]! < draft.slots;
  if (draft.replicas > 1 || draft.before.replicas > 1 || !anySurvivor) return found;
  vacancies(draft, (slot) => {
    let steps = 0;
    for (const shard of probe(draft.before, draft.slotBefore(slot))) {
      const heir = draft.renumbered[shard]!;
      // When nearly every shard goes at once, the walks would be long and their answers of no use.
      if (++steps > DRAWS_MAX) return;
      if (heir === draft.vacant) continue;
      found.slots.push(slot);
      found.heirs.push(heir);
      return;
    }
  });
  return found;
}

/** Empties cells until no slot repeats a zone more than it must. Returns whether there were any. */
export function separateZones(draft: Draft, quotas: Int32Array): boolean {
  const { cells, slots, held, zones, vacant } = draft;
  if (draft.replicas === 1 || draft.before.replicas < 2) return false;
  const heldAtStart = held[vacant];
  const lastSeenIn = new Int32Array(zones.count).fill(-1);
  const surplus = (cell: number): number => held[cells[cell]!]! - quotas[cells[cell]!]!;
  for (let slot = 0; slot < slots; slot++) {
    let repeats = 0;
    for (let cell = slot; cell < cells.length; cell += slots) {
      const zone = zones.of[cells[cell]!]!;
      if (zone === NO_ZONE) continue;
      if (lastSeenIn[zone] === slot) repeats++;
      lastSeenIn[zone] = slot;
    }
    // A table that is part of the way to more replicas lists a holder twice.
    for (let cell = slot + slots; repeats > 0 && cell < cells.length; cell += slots) {
      if (cells[cell] === vacant || draft.cellOf(slot, cells[cell]!) === cell) continue;
      draft.put(cell, vacant);
      repeats--;
    }
    for (; repeats > zones.repeatsAllowed; repeats--) {
      // The owner stays, since a change of owner is felt by every request.
      let leaving = -1;
      for (let cell = slot + slots; cell < cells.length; cell += slots) {
        if (sharesZone(draft, cell) && (leaving === -1 || surplus(cell) > surplus(leaving))) leaving = cell;
      }
      draft.put(leaving, vacant);
    }
  }
  return held[vacant] !== heldAtStart;
}

function sharesZone(draft: Draft, cell: number): boolean {
  const { cells, zones } = draft;
  const zone = zones.of[cells[cell]!];
  for (let other = draft.slotOf(cell); other < cells.length; other += draft.slots) {
    if (other !== cell && zone !== NO_ZONE && zones.of[cells[other]!] === zone) return true;
  }
  return false;
}

/** One ticket for each copy that a shard is short, so that a draw favours shards by their need. */
class Lottery {
  private readonly draft: Draft;
  private readonly tickets: Uint16Array;
  private readonly draws: number;
  left = 0;

  constructor(draft: Draft, quotas: Int32Array) {
    const needs = quotas.map((quota, shard) => Math.max(0, quota - draft.held[shard]!));
    this.draft = draft;
    this.tickets = new Uint16Array(needs.reduce((total, need) => total + need, 0));
    this.draws = needs.filter((need) => need > 0).length === 1 ? 1 : DRAWS_MAX;
    needs.forEach((need, shard) => {
      this.tickets.fill(shard, this.left, this.left + need);
      this.left += need;
    });
  }

  /** Gives the cell to a shard that is short and may have it, if one is drawn. */
  award(cell: number, suits?: (shard: number) => boolean): boolean {
    const { draft, tickets } = this;
    for (let draw = 0; draw < this.draws && this.left > 0; draw++) {
      const at = draft.random.below(this.left);
      const shard = tickets[at]!;
      if (suits?.(shard) === false || !draft.admits(cell, shard)) continue;
      tickets[at] = tickets[--this.left]!;
      draft.put(cell, shard);
      return true;
    }
    return false;
  }
}

/**
 * Hands vacant cells, then the surplus of shards over quota, straight to shards under quota.
 * Cells in `first` are given up before any other.
 */
export function moveDirectly(
  draft: Draft,
  quotas: Int32Array,
  ownerQuotas: Int32Array,
  first: readonly number[],
): void {
  const { cells, slots, held, owned, vacant } = draft;
  const lottery = new Lottery(draft, quotas);
  vacancies(draft, (cell) => {
    // Marked even if it stays vacant, because chains look for vacancies among the touched slots.
    if (!lottery.award(cell)) draft.put(cell, vacant);
  });

  const surplus = (cell: number): number =>
    cells[cell] === vacant ? 0 : held[cells[cell]!]! - quotas[cells[cell]!]!;
  const unsettled = (): boolean => lottery.left > held[vacant]!;
  const sweep = (wanted: () => boolean, visit: (slot: number) => void): void => {
    const order = draft.random.slotOrder(draft.slotBits);
    for (let position = 0; position < slots && wanted(); position++) visit(order(position));
  };

  const needsOwnership = (shard: number): boolean => owned[shard]! < ownerQuotas[shard]!;
  const maySpareOwner = (slot: number): boolean =>
    surplus(slot) > 0 &&
    owned[cells[slot]!]! > ownerQuotas[cells[slot]!]! &&
    draft.holderBefore(slot, 0) === cells[slot];
  for (const cell of first) {
    if (cell >= slots ? surplus(cell) > 0 : maySpareOwner(cell))
      lottery.award(cell, cell < slots ? needsOwnership : undefined);
  }

  if (draft.replicas > 1) {
    // Where one move can settle both counts, a slot's ownership goes with the copy.
    let ownersLeft = 0;
    quotas.forEach((quota, shard) => {
      ownersLeft += Math.max(0, Math.min(held[shard]! - quota, owned[shard]! - ownerQuotas[shard]!));
    });
    sweep(
      () => ownersLeft > 0 && unsettled(),
      (slot) => {
        if (maySpareOwner(slot) && lottery.award(slot, needsOwnership)) ownersLeft--;
      },
    );
  }
  // One cell of a slot in each sweep, so that a slot keeps as many of its holders as it can.
  for (let round = 1, left = NOBODY; round < draft.replicas && left !== lottery.left; round++) {
    left = lottery.left;
    sweep(unsettled, (slot) => {
      let fullest = slot + slots;
      for (let cell = fullest + slots; cell < cells.length; cell += slots) {
        if (surplus(cell) > surplus(fullest)) fullest = cell;
      }
      if (surplus(fullest) > 0) lottery.award(fullest);
    });
  }
  sweep(unsettled, (slot) => {
    if (surplus(slot) > 0) lottery.award(slot);
  });
}
