// Pins as little-endian words: the number of buckets, the buckets, then the records.
// A bucket is 0, or a record's place in its low bits under a tag from the key's hash; collisions take the next one.
// A record is its key's length in bytes (high half) and its shard (low half), then the key's UTF-8 and 1 to 4 zeros.
import type { Hasher } from "./hash/index.ts";
import { encoded, words as keyWords, tailWord } from "./hash/utf8.ts";

/** Enough to address every word of the largest snapshot. */
export const PLACE_BITS = 22;

export function firstBucket(hash: number, buckets: number): number {
  return 1 + ((hash >>> 8) & (buckets - 1));
}

export function nextBucket(bucket: number, buckets: number): number {
  return 1 + (bucket & (buckets - 1));
}

/** Key → shard index, read in place. */
export class PinTable {
  private readonly words: Int32Array;
  private readonly hashOf: Hasher;
  private lastKey = "";
  private lastPin = -1;

  constructor({ buffer, byteOffset, length }: Uint8Array, hashOf: Hasher) {
    this.words = new Int32Array(buffer, byteOffset, length / 4);
    this.hashOf = hashOf;
  }

  /** The ring's hash. It also finds the pin while the key's bytes are at hand, so that a key is read once. */
  hash(key: string): number {
    const hash = this.hashOf(key);
    this.lastKey = key;
    this.lastPin = this.search(hash);
    return hash;
  }

  /** -1 if the key has no pin. */
  find(key: string): number {
    if (key !== this.lastKey) this.hash(key);
    return this.lastPin;
  }

  private search(hash: number): number {
    const { words } = this;
    const { length } = encoded;
    const buckets = words[0]!;
    for (let bucket = firstBucket(hash, buckets); words[bucket] !== 0; bucket = nextBucket(bucket, buckets)) {
      const place = words[bucket]! ^ (hash << PLACE_BITS);
      if (place >>> PLACE_BITS !== 0 || words[place]! >>> 16 !== length) continue;
      let difference = words[place + 1 + (length >> 2)]! ^ tailWord(length);
      for (let i = 0; i < length >> 2; i++) difference |= words[place + 1 + i]! ^ keyWords[i]!;
      if (difference === 0) return words[place]! & 0xffff;
    }
    return -1;
  }
}
