import type { Draft } from "../balanced/draft.ts";
import { EPSILON } from "../balanced/shares.ts";
import type { Ledger } from "./ledger.ts";

// As parts of a shard's fair share.
/** A slot this heavy seldom fits into another shard's spare room. */
const BULKY = 0.1;
/** Bulky slots and fixed load may fill this much of a shard before one of them has to go. */
const BULKY_FILL = 0.9;
/** A slot may be this much heavier than the excess that it is moved to remove. */
const OVERSHOOT = 0.05;
const ROUNDS_MAX = 4;

/**
 * The least that each shard can be brought down to: its fair share, unless it has a load that cannot be
 * moved, or a slot that would overload any other shard just the same.
 */
export function floorsOf(ledger: Ledger): Float64Array {
  const { cells } = ledger.table;
  const capacity = ledger.largestFair();
  const heaviest = new Float64Array(ledger.fair.length);
  const columns = ledger.holderPart > 0 ? cells.length : ledger.slots.length;
  for (let cell = 0; cell < columns; cell++) {
    const load = ledger.loadOf(cell);
    if (load > capacity) heaviest[cells[cell]!] = Math.max(heaviest[cells[cell]!]!, load);
  }
  return ledger.fair.map((fair, i) => (fair > 0 ? Math.max(fair, heaviest[i]!, ledger.fixed[i]!) : Infinity));
}

/**
 * Moves slots, heaviest first so that they are few, until no shard carries more than `aim` times its floor
 * or `movesMax` have moved. The ledger must be over the draft's cells.
 */
export function relieve(draft: Draft, ledger: Ledger, aim: number, movesMax: number): void {
  const relief = new Relief(draft, ledger, aim, movesMax);
  relief.separateBulky();
  for (let round = 0; round < ROUNDS_MAX; round++) {
    relief.shed();
    if (!relief.level()) return;
  }
  relief.shed();
}

class Relief {
  private readonly draft: Draft;
  private readonly ledger: Ledger;
  private readonly aim: number;
  private readonly capacity: number;
  private movesLeft: number;
  private goals: Float64Array;
  /** The shards that may take slots, the one with the most room last. */
  private readonly receivers: Uint16Array;

  constructor(draft: Draft, ledger: Ledger, aim: number, movesMax: number) {
    this.draft = draft;
    this.ledger = ledger;
    this.aim = aim;
    this.capacity = ledger.largestFair();
    this.movesLeft = movesMax;
    this.goals = floorsOf(ledger).map((floor) => floor * aim);
    this.receivers = Uint16Array.from(ledger.fair.keys())
      .filter((shard) => ledger.fair[shard]! > 0)
      .sort((a, b) => this.room(a) - this.room(b));
  }

  /** Where bulky slots crowd one shard, all but the heaviest go to shards that can make room for them. */
  separateBulky(): void {
    const { fair, fixed } = this.ledger;
    const { cells } = this.draft;
    const kept = fixed.slice();
    const bulky = this.cellsWhere((shard, load) => fair[shard]! > 0 && load > fair[shard]! * BULKY);
    for (const cell of bulky) {
      const load = this.ledger.loadOf(cell);
      const fill = (shard: number): number => (kept[shard]! + load) / fair[shard]!;
      const holder = cells[cell]!;
      if (fill(holder) > BULKY_FILL && this.excess(holder) > 0) {
        const fits = (shard: number): boolean => fill(shard) <= BULKY_FILL;
        const eases = (shard: number): boolean => kept[shard] === 0 && fill(shard) * this.aim < fill(holder);
        if (!this.move(cell, fits)) this.move(cell, eases);
      }
      kept[cells[cell]!]! += load;
    }
    this.goals = floorsOf(this.ledger).map((floor) => floor * this.aim);
  }

  /** Moves slots from shards over their goal into spare room. */
  shed(): void {
    const { cells } = this.draft;
    for (const cell of this.cellsWhere((shard) => this.excess(shard) > 0)) {
      const excess = this.excess(cells[cell]!);
      const load = this.ledger.loadOf(cell);
      if (excess <= 0 || load > excess + this.ledger.fair[cells[cell]!]! * OVERSHOOT) continue;
      this.move(cell, (shard, gain) => gain <= this.room(shard), load);
    }
  }

  /** For slots too coarse to fit: a shard still over its goal gives any that lowers the peak, lightest first. */
  level(): boolean {
    const { cells } = this.draft;
    const { carried, fair } = this.ledger;
    const movesBefore = this.movesLeft;
    for (const cell of this.cellsWhere((shard) => this.excess(shard) > 0).reverse()) {
      const holder = cells[cell]!;
      const load = this.ledger.loadOf(cell);
      if (this.excess(holder) <= 0 || load < fair[holder]! * OVERSHOOT || load > this.capacity) continue;
      const peak = carried[holder]! / fair[holder]! / this.aim;
      this.move(cell, (shard, gain) => (carried[shard]! + gain) / fair[shard]! < peak);
    }
    return this.movesLeft < movesBefore;
  }

  private excess(shard: number): number {
    return this.ledger.carried[shard]! - this.goals[shard]!;
  }

  private room(shard: number): number {
    return this.ledger.fair[shard]! * this.aim - this.ledger.carried[shard]!;
  }

  /** The cells that carry load and pass the test, heaviest first. */
  private cellsWhere(test: (shard: number, load: number) => boolean): number[] {
    const { ledger, draft } = this;
    const found: number[] = [];
    const end = this.movesLeft > 0 ? (ledger.holderPart > 0 ? draft.cells.length : draft.slots) : 0;
    for (let cell = 0; cell < end; cell++) {
      const load = ledger.loadOf(cell);
      if (load > this.capacity * EPSILON && test(draft.cells[cell]!, load)) found.push(cell);
    }
    return found.sort((a, b) => ledger.loadOf(b) - ledger.loadOf(a));
  }

  /**
   * Hands a cell's load to the shard with the most room that `accepts` the gain, looking no further than
   * shards with `roomMin`. Another holder of the slot is asked first, since no copy then moves.
   */
  private move(
    cell: number,
    accepts: (shard: number, gain: number) => boolean,
    roomMin = -Infinity,
  ): boolean {
    const { draft, ledger, receivers } = this;
    if (this.movesLeft <= 0) return false;
    const load = ledger.loadOf(cell);
    const holder = draft.cells[cell]!;

    for (
      let other = cell + draft.slots;
      cell < draft.slots && other < draft.cells.length;
      other += draft.slots
    ) {
      const shard = draft.cells[other]!;
      const gain = load - ledger.loadOf(other);
      if (gain < load / 2 || ledger.fair[shard] === 0 || gain > this.room(shard) || !accepts(shard, gain))
        continue;
      draft.promote(other);
      return this.transfer(holder, shard, gain);
    }
    for (let i = receivers.length - 1; i >= 0 && this.room(receivers[i]!) >= roomMin; i--) {
      const shard = receivers[i]!;
      if (!accepts(shard, load) || !draft.admits(cell, shard)) continue;
      draft.put(cell, shard);
      return this.transfer(holder, shard, load);
    }
    return false;
  }

  private transfer(from: number, to: number, load: number): true {
    this.carry(from, -load);
    this.carry(to, load);
    this.movesLeft--;
    return true;
  }

  private carry(shard: number, load: number): void {
    const { receivers } = this;
    const from = receivers.indexOf(shard, this.rankOf(shard, receivers.length));
    receivers.copyWithin(from, from + 1);
    this.ledger.carried[shard]! += load;
    const to = this.rankOf(shard, receivers.length - 1);
    receivers.copyWithin(to + 1, to);
    receivers[to] = shard;
  }

  /** How many of the first `count` receivers have less room than `shard`. */
  private rankOf(shard: number, count: number): number {
    const room = this.room(shard);
    let low = 0;
    for (let high = count; low < high; ) {
      const middle = (low + high) >> 1;
      if (this.room(this.receivers[middle]!) < room) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
