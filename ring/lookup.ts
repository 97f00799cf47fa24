import { type Hasher, hasher } from "./hash/index.ts";
import { PinTable } from "./pins.ts";
import type { IndexedSpreadKey, Rules, Shard } from "./spec.ts";
import { holdersOf, slotOf, type Table } from "./table.ts";

/** What a lookup needs of a ring. A `RingView` fits. */
export interface LookupSource {
  readonly rules: Pick<Rules, "hash" | "seed" | "placement" | "onUnpinned">;
  readonly table: Table;
  readonly flags: Uint8Array;
  readonly pins?: Uint8Array;
  readonly spread: readonly IndexedSpreadKey[];
  shardAt(index: number): Shard;
}

/** Key → hash → slot → shard index. The router and the library both answer through this. */
export class Lookup {
  readonly ring: LookupSource;
  readonly hash: Hasher;
  private readonly table: Table;
  private readonly pins: PinTable | undefined;
  private readonly spread: Map<number, readonly number[]> | undefined;
  private readonly rejectsUnpinned: boolean;

  constructor(ring: LookupSource) {
    const { rules, pins, spread } = ring;
    this.ring = ring;
    this.hash = hasher(rules.hash, rules.seed);
    this.table = ring.table;
    this.pins = pins && new PinTable(pins);
    this.spread = spread.length > 0 ? new Map(spread.map((key) => [key.hash | 0, key.shards])) : undefined;
    this.rejectsUnpinned = rules.onUnpinned === "reject";
  }

  slot(hash: number): number {
    return slotOf(this.table, hash);
  }

  /** The shard that the key is pinned to, or -1. */
  pinned(key: string, hash: number): number {
    return this.pins === undefined ? -1 : this.pins.find(key, hash);
  }

  /** The shard for one request: the pin, else any of a spread key's shards, else the owner. -1 if the ring refuses the key. */
  target(key: string, hash: number, slot: number): number {
    const pin = this.pinned(key, hash);
    if (pin >= 0 || this.rejectsUnpinned) return pin;
    const shards = this.spread?.get(hash | 0);
    return shards ? shards[Math.floor(Math.random() * shards.length)]! : this.table.cells[slot]!;
  }

  owner(key: string): number {
    const hash = this.hash(key);
    return this.target(key, hash, this.slot(hash));
  }

  /** Empty if the ring refuses the key. */
  holders(key: string, hash: number, slot: number): number[] {
    const pin = this.pinned(key, hash);
    if (pin >= 0) return [pin];
    if (this.rejectsUnpinned) return [];
    return this.spread?.get(hash | 0)?.slice() ?? holdersOf(this.table, slot);
  }
}
