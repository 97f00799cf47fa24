import { hasher } from "../../hash/index.ts";
import type { Spec } from "../../spec.ts";
import { slotCount, slotOf, type Table } from "../../table.ts";
import { fairShares, scaledTo, sum, weightsOf } from "../balanced/shares.ts";
import { indexById, type Layout } from "../layout.ts";
import { type Load, resized, type Tally, writeShareOf } from "./sample.ts";

/** Which shard carries which part of a load, under one layout. All amounts are in requests. */
export class Ledger {
  /** By shard: all that it carries, and of that, what no move of a slot can take away. */
  readonly carried: Float64Array;
  readonly fixed: Float64Array;
  /** By shard. 0 for one that is weightless or down, whose load is left out of the others' shares. */
  readonly fair: Float64Array;
  /** By slot, without the keys that are pinned or spread. */
  readonly slots: Float64Array;
  /** The part of a slot's load that falls on its owner, and on each other holder. */
  readonly ownerPart: number;
  readonly holderPart: number;
  /** Key hash → shard, for the load's keys that are pinned. */
  readonly pinned = new Map<number, number>();
  /** Key hash → shards. */
  readonly spread = new Map<number, readonly number[]>();
  readonly keys: ReadonlyMap<number, number>;
  /** The table is read again at each use, so it may be a draft. */
  readonly table: Table;

  constructor(layout: Layout, load: Load) {
    const { spec, table } = layout;
    const { shards, replicas } = spec;
    const shared = sharedPart(spec, writeShareOf(load));
    this.table = table;
    this.holderPart = shared / replicas;
    this.ownerPart = 1 - shared + this.holderPart;
    this.carried = new Float64Array(shards.length);
    this.fixed = new Float64Array(shards.length);
    this.slots = new Float64Array(slotCount(table));
    this.keys = new Map(load.keys);

    const { slots, slotBits } = resized(load, Math.max(load.slotBits, table.slotBits));
    for (let part = 0; part < slots.length; part++) {
      if (slots[part]! > 0) this.addToSlot(slotOf(table, (2 * part + 1) << (31 - slotBits)), slots[part]!);
    }
    for (const [hash, count] of load.keys) this.addToSlot(slotOf(table, hash), count);
    this.enterExceptions(layout);

    const byWeight = scaledTo(1, weightsOf(shards));
    const byCopies = shared > 0 ? fairShares(spec).shares : byWeight;
    const shares = byWeight.map((share, i) =>
      shards[i]!.down ? 0 : share * (1 - shared) + byCopies[i]! * shared,
    );
    const total = sum(this.carried.filter((_, shard) => shares[shard]! > 0));
    this.fair = total > 0 ? scaledTo(total, shares) : shares.fill(0);
  }

  /** Shards that the spec no longer has are passed over. */
  private enterExceptions({ spec, pins, spread }: Layout): void {
    if (pins.size === 0 && spread.length === 0) return;
    const indexes = indexById(spec.shards);
    const hash = hasher(spec.hash, spec.seed);
    for (const [key, id] of pins) {
      const keyHash = hash(key) >>> 0;
      if (!this.keys.has(keyHash) || this.pinned.has(keyHash) || !indexes.has(id)) continue;
      this.pinned.set(keyHash, indexes.get(id)!);
      this.divert(keyHash, [indexes.get(id)!], 1);
    }
    for (const key of spread) {
      const members = key.shards
        .flatMap((id) => indexes.get(id) ?? [])
        .filter((i) => spec.shards[i]!.weight > 0);
      if (members.length > 1 && !this.pinned.has(key.hash >>> 0)) this.spreadKey(key.hash >>> 0, members);
    }
  }

  private addToSlot(slot: number, count: number): void {
    const { cells } = this.table;
    this.slots[slot]! += count;
    this.carried[cells[slot]!]! += count * this.ownerPart;
    if (this.holderPart === 0) return;
    for (let cell = slot + this.slots.length; cell < cells.length; cell += this.slots.length) {
      this.carried[cells[cell]!]! += count * this.holderPart;
    }
  }

  /** Takes a key's load from its slot to `shards`, or with a `direction` of -1, back. */
  private divert(hash: number, shards: readonly number[], direction: 1 | -1): void {
    const count = (this.keys.get(hash) ?? 0) * direction;
    this.addToSlot(slotOf(this.table, hash), -count);
    for (const shard of shards) {
      this.carried[shard]! += count / shards.length;
      this.fixed[shard]! += count / shards.length;
    }
  }

  spreadKey(hash: number, shards: readonly number[]): void {
    this.gatherKey(hash);
    this.spread.set(hash, shards);
    this.divert(hash, shards, 1);
  }

  gatherKey(hash: number): void {
    const shards = this.spread.get(hash);
    if (this.spread.delete(hash)) this.divert(hash, shards!, -1);
  }

  /** What the holder in a cell of the table carries for that slot. */
  loadOf(cell: number): number {
    const { slots } = this;
    return cell < slots.length
      ? slots[cell]! * this.ownerPart
      : slots[cell % slots.length]! * this.holderPart;
  }

  /** The busiest shard's load over its fair share. 1 when there is no load. */
  peak(): number {
    return this.fair.reduce(
      (most, fair, i) => (fair > 0 ? Math.max(most, this.carried[i]! / fair) : most),
      1,
    );
  }

  meanFair(): number {
    return sum(this.fair) / this.fair.filter((fair) => fair > 0).length;
  }

  /** The keys that go wherever their slots do, heaviest first. */
  slotKeys(): Tally[] {
    return [...this.keys].filter(([hash]) => !this.pinned.has(hash) && !this.spread.has(hash));
  }

  largestFair(): number {
    return this.fair.reduce((most, fair) => Math.max(most, fair), 0);
  }
}

/** The part of the requests that a slot's holders share alike. The rest go to the owner. */
function sharedPart({ replicas, reads, writes }: Spec, writeShare: number): number {
  if (replicas === 1) return 0;
  return (reads === "primary" ? 0 : 1 - writeShare) + (writes === "primary" ? 0 : writeShare);
}
