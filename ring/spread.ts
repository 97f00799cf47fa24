import type { IndexedSpreadKey } from "./spec.ts";

/** Nearly every key is not spread, so nearly every bucket is kept empty. */
const BUCKETS_PER_KEY = 32;

/** Hash → the shards that share that key. A `Map` would cost more than the rest of a lookup. */
export class SpreadTable {
  private readonly keys: readonly IndexedSpreadKey[];
  /** 0, or one more than an index into `keys`. Collisions take the next bucket. */
  private readonly buckets: Uint16Array;

  constructor(keys: readonly IndexedSpreadKey[]) {
    this.keys = keys;
    this.buckets = new Uint16Array(2 ** Math.ceil(Math.log2(keys.length * BUCKETS_PER_KEY)));
    for (const [index, key] of keys.entries()) this.buckets[this.bucketOf(key.hash)] = index + 1;
  }

  find(hash: number): readonly number[] | undefined {
    const entry = this.buckets[this.bucketOf(hash)]!;
    return entry === 0 ? undefined : this.keys[entry - 1]!.shards;
  }

  private bucketOf(hash: number): number {
    const { keys, buckets } = this;
    const mask = buckets.length - 1;
    let bucket = hash & mask;
    while (buckets[bucket] !== 0 && keys[buckets[bucket]! - 1]!.hash ^ hash) bucket = (bucket + 1) & mask;
    return bucket;
  }
}
