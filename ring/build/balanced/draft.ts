import type { Spec } from "../../spec.ts";
import { cellsFor, type Table } from "../../table.ts";
import type { Layout } from "../layout.ts";
import { Random } from "./random.ts";
import { NO_ZONE, type Zones, zonesOf } from "./zones.ts";

const TOUCHED_AT_FIRST = 4096;
const NO_TABLE: Table = { slotBits: 0, replicas: 0, cells: new Uint8Array(0) };

/** A table being edited, and the one that it started from. A cell is `replica * slots + slot`. */
export class Draft {
  readonly slotBits: number;
  readonly slots: number;
  readonly replicas: number;
  readonly zones: Zones;
  readonly random: Random;
  /** Stands in a cell that has no shard. It is the index after the last shard's. */
  readonly vacant: number;
  readonly cells: Uint16Array;
  /** Copies, and of those the ones in the owners' column, that each shard has now. */
  readonly held: Int32Array;
  readonly owned: Int32Array;
  readonly before: Table;
  /** A shard's index in `before` → its index now, or `vacant` if it can hold nothing any more. */
  readonly renumbered: Uint16Array;
  private readonly isTouched: Uint8Array;
  private readonly doublings: number;
  private touchedSlots = new Int32Array(TOUCHED_AT_FIRST);
  private touchedCount = 0;
  private spare = new Int32Array(0);

  constructor({ shards, replicas }: Spec, slotBits: number, previous?: Pick<Layout, "spec" | "table">) {
    this.slotBits = slotBits;
    this.slots = 1 << slotBits;
    this.replicas = replicas;
    this.zones = zonesOf(shards, replicas);
    this.random = new Random(shards);
    this.vacant = shards.length;
    this.cells = new Uint16Array(this.slots * replicas);
    this.held = new Int32Array(shards.length + 1);
    this.owned = new Int32Array(shards.length + 1);
    this.isTouched = new Uint8Array(this.slots);
    this.before = previous?.table ?? NO_TABLE;
    this.doublings = slotBits - this.before.slotBits;

    const indexes = new Map<string, number>();
    shards.forEach(({ id, weight }, shard) => {
      if (weight > 0) indexes.set(id, shard);
    });
    this.renumbered = new Uint16Array(
      previous?.spec.shards.map(({ id }) => indexes.get(id) ?? this.vacant) ?? [],
    );
    for (let replica = 0; replica < replicas; replica++) {
      this.carryOver(replica);
      if (replica === 0) this.owned.set(this.held);
    }
  }

  private carryOver(replica: number): void {
    const { slots, held, renumbered, doublings, before } = this;
    const column = this.cells.subarray(replica * slots, (replica + 1) * slots);
    if (replica >= before.replicas) {
      column.fill(this.vacant);
      held[this.vacant]! += slots;
      return;
    }
    const source = before.cells.subarray(replica << before.slotBits);
    for (let slot = 0; slot < slots; slot++) {
      const shard = renumbered[source[slot >> doublings]!]!;
      column[slot] = shard;
      held[shard]!++;
    }
  }

  slotOf(cell: number): number {
    return cell & (this.slots - 1);
  }

  put(cell: number, shard: number): void {
    const former = this.cells[cell]!;
    this.cells[cell] = shard;
    this.held[former]!--;
    this.held[shard]!++;
    if (cell < this.slots) {
      this.owned[former]!--;
      this.owned[shard]!++;
    }
    const slot = this.slotOf(cell);
    if (this.isTouched[slot] === 0) this.touch(slot);
  }

  private touch(slot: number): void {
    if (this.touchedCount === this.touchedSlots.length) {
      const few = this.touchedSlots;
      this.touchedSlots = new Int32Array(this.slots);
      this.touchedSlots.set(few);
    }
    this.touchedSlots[this.touchedCount++] = slot;
    this.isTouched[slot] = 1;
  }

  /** The slots that have been edited so far, each once. */
  get touched(): Int32Array {
    return this.touchedSlots.subarray(0, this.touchedCount);
  }

  /** Working memory, valid until the next call. It is shared because it can be twice the table's size. */
  scratch(length: number): Int32Array {
    if (this.spare.length < length) this.spare = new Int32Array(length);
    return this.spare;
  }

  /** Makes the holder in `cell` its slot's owner. No copy moves. */
  promote(cell: number): void {
    this.swap(this.slotOf(cell), cell);
  }

  swap(cell: number, other: number): void {
    const shard = this.cells[cell]!;
    this.put(cell, this.cells[other]!);
    this.put(other, shard);
  }

  wasTouched(slot: number): boolean {
    return this.isTouched[slot] === 1;
  }

  /** The cell of `slot` that `shard` is in, or -1. */
  cellOf(slot: number, shard: number): number {
    for (let cell = slot; cell < this.cells.length; cell += this.slots) {
      if (this.cells[cell] === shard) return cell;
    }
    return -1;
  }

  slotBefore(slot: number): number {
    return slot >> this.doublings;
  }

  holderBefore(slot: number, replica: number): number {
    if (replica >= this.before.replicas) return this.vacant;
    return this.renumbered[this.before.cells[(replica << this.before.slotBits) + this.slotBefore(slot)]!]!;
  }

  /** Whether the shard has the slot's data already. */
  heldBefore(slot: number, shard: number): boolean {
    for (let replica = 0; replica < this.before.replicas; replica++) {
      if (this.holderBefore(slot, replica) === shard) return shard !== this.vacant;
    }
    return false;
  }

  /** Whether the slot can still span enough zones with a shard of `zone` in `cell`. */
  admitsZone(cell: number, zone: number): boolean {
    const { cells, slots } = this;
    const { of, repeatsAllowed } = this.zones;
    let repeats = 0;
    for (let one = this.slotOf(cell); one < cells.length; one += slots) {
      const found = of[cells[one]!]!;
      if (one === cell || found === NO_ZONE) continue;
      let repeated = found === zone;
      for (let other = one + slots; !repeated && other < cells.length; other += slots) {
        repeated = other !== cell && of[cells[other]!] === found;
      }
      if (repeated && ++repeats > repeatsAllowed) return false;
    }
    return true;
  }

  admits(cell: number, shard: number): boolean {
    return this.admitsZone(cell, this.zones.of[shard]!) && this.cellOf(this.slotOf(cell), shard) === -1;
  }

  toTable(): Table {
    const Cells = cellsFor(this.vacant);
    const cells = this.cells instanceof Cells ? this.cells : new Cells(this.cells);
    return { slotBits: this.slotBits, replicas: this.replicas, cells };
  }
}
