import { type Hasher, hasher } from "./hash/index.ts";
import { PinTable } from "./pins.ts";
import type { IndexedSpreadKey, Rules, Shard } from "./spec.ts";
import { SpreadTable } from "./spread.ts";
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
  // Declared only: a field that is never `undefined` first is one that V8 treats as constant.
  declare readonly ring: LookupSource;
  declare readonly hash: Hasher;
  declare private readonly table: Table;
  declare private readonly pins: PinTable | undefined;
  declare private readonly spread: SpreadTable | undefined;
  declare private readonly rejectsUnpinned: boolean;

  constructor(ring: LookupSource) {
    const { rules, pins, spread } = ring;
    const hashOf = hasher(rules.hash, rules.seed);
    const pinTable = pins && new PinTable(pins, hashOf);
    this.ring = ring;
    this.hash = pinTable ? (key) => pinTable.hash(key) : hashOf;
    this.table = ring.table;
    this.pins = pinTable;
    this.spread = spread.length > 0 ? new SpreadTable(spread) : undefined;
    this.rejectsUnpinned = rules.onUnpinned === "reject";
  }

  slot(hash: number): number {
    return slotOf(this.table, hash);
  }

  /** The shard that the key is pinned to, or -1. */
  pinned(key: string): number {
    return this.pins === undefined ? -1 : this.pins.find(key);
  }

  /** The shard for one request: the pin, else any of a spread key's shards, else the owner. -1 if the ring refuses the key. */
  target(key: string, hash: number, slot: number): number {
    const pin = this.pinned(key);
    if (pin >= 0 || this.rejectsUnpinned) return pin;
    const shards = this.spread?.find(hash);
    return shards ? shards[Math.floor(Math.random() * shards.length)]! : this.table.cells[slot]!;
  }

  owner(key: string): number {
    const hash = this.hash(key);
    return this.target(key, hash, this.slot(hash));
  }

  /** Empty if the ring refuses the key. */
  holders(key: string, hash: number, slot: number): number[] {
    const pin = this.pinned(key);
    if (pin >= 0) return [pin];
    if (this.rejectsUnpinned) return [];
    return this.spread?.find(hash)?.slice() ?? holdersOf(this.table, slot);
  }
}
