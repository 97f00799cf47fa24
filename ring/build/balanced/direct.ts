// Moves straight from a shard with too many copies to one with too few. Nearly all moves are of this kind.
import type { Draft } from "./draft.ts";
import { sum } from "./shares.ts";
import { vacancies } from "./vacancies.ts";

/** How many takers are drawn for one cell before it is left for later. */
const DRAWS_MAX = 12;

/** One ticket for each copy that a shard is short, so that a draw favours shards by their need. */
class Lottery {
  private readonly draft: Draft;
  private readonly tickets: Uint16Array;
  private readonly draws: number;
  left = 0;

  constructor(draft: Draft, quotas: Int32Array) {
    const needs = quotas.map((quota, shard) => Math.max(0, quota - draft.held[shard]!));
    this.draft = draft;
    this.tickets = new Uint16Array(sum(needs));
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

/** Fills vacancies, then hands on the surplus of shards over quota. Cells in `first` are given up before others. */
export function moveDirectly(
  draft: Draft,
  quotas: Int32Array,
  ownerQuotas: Int32Array,
  first: readonly number[],
): void {
  const { cells, slots, held, owned, vacant } = draft;
  const lottery = new Lottery(draft, quotas);
  vacancies(draft, (cell) => {
    // Touched even if it stays vacant, because chains look for vacancies among the touched slots.
    if (!lottery.award(cell)) draft.put(cell, vacant);
  });

  const surplus = (cell: number): number =>
    cells[cell] === vacant ? 0 : held[cells[cell]!]! - quotas[cells[cell]!]!;
  const giveCopy = (cell: number): boolean => surplus(cell) > 0 && lottery.award(cell);
  /** Where one move can settle both counts, a slot's ownership goes with the copy. */
  const giveOwnership = (slot: number): boolean =>
    surplus(slot) > 0 &&
    owned[cells[slot]!]! > ownerQuotas[cells[slot]!]! &&
    draft.holderBefore(slot, 0) === cells[slot] &&
    lottery.award(slot, (shard) => owned[shard]! < ownerQuotas[shard]!);
  const giveFullestReplica = (slot: number): boolean => {
    let fullest = slot + slots;
    for (let cell = fullest + slots; cell < cells.length; cell += slots) {
      if (surplus(cell) > surplus(fullest)) fullest = cell;
    }
    return giveCopy(fullest);
  };
  /** At most one cell of a slot in each sweep, so that a slot keeps as many of its holders as it can. */
  const sweep = (give: (slot: number) => boolean, movesMax = Infinity): number => {
    const order = draft.random.slotOrder(draft.slotBits);
    const wanted = Math.min(movesMax, lottery.left - held[vacant]!);
    let moves = 0;
    for (let position = 0; position < slots && moves < wanted; position++) if (give(order(position))) moves++;
    return moves;
  };

  for (const cell of first) (cell < slots ? giveOwnership : giveCopy)(cell);
  if (draft.replicas > 1) {
    const overInBoth = (quota: number, shard: number): number =>
      Math.max(0, Math.min(held[shard]! - quota, owned[shard]! - ownerQuotas[shard]!));
    sweep(giveOwnership, sum(quotas.map(overInBoth)));
  }
  for (let round = 1; round < draft.replicas; round++) if (sweep(giveFullestReplica) === 0) break;
  sweep(giveCopy);
}
