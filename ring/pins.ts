// Pins as little-endian words: the number of buckets, the buckets, then the records.
// A bucket is 0, or a record's place in its low bits under a tag from the key's hash; collisions take the next one.
// A record is its key's length in bytes (high half) and its shard (low half), then the key's UTF-8, zero-padded.
import { encode, words as keyWords } from "./hash/utf8.ts";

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

  constructor({ buffer, byteOffset, length }: Uint8Array) {
    this.words = new Int32Array(buffer, byteOffset, length / 4);
  }

  /** -1 if the key has no pin. `hash` is the ring's own hash of it. */
  find(key: string, hash: number): number {
    const { words } = this;
    const buckets = words[0]!;
    for (let bucket = firstBucket(hash, buckets); words[bucket] !== 0; bucket = nextBucket(bucket, buckets)) {
      const place = words[bucket]! ^ (hash << PLACE_BITS);
      if (place >>> PLACE_BITS === 0 && this.holds(place, key)) return words[place]! & 0xffff;
    }
    return -1;
  }

  private holds(place: number, key: string): boolean {
    const { words } = this;
    const length = encode(key);
    if (words[place]! >>> 16 !== length) return false;
    for (let i = 0; i * 4 < length; i++) if (words[place + 1 + i] !== keyWords[i]) return false;
    return true;
  }
}
