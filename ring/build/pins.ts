import { hasher } from "../hash/index.ts";
import { encode, encoded, words as keyWords, tailWord } from "../hash/utf8.ts";
import { firstBucket, nextBucket, PLACE_BITS } from "../pins.ts";
import { indexById, type Layout } from "./layout.ts";

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** The bytes that `PinTable` reads. Buckets are at most half full, so a search ends soon. */
export function encodePins({ spec, pins }: Pick<Layout, "spec" | "pins">): Uint8Array {
  const hashOf = hasher(spec.hash, spec.seed);
  const indexes = indexById(spec.shards);
  const buckets = 2 ** Math.ceil(Math.log2(2 * pins.size + 1));
  let size = 1 + buckets;
  for (const key of pins.keys()) size += recordWords(encode(key));

  const words = new Int32Array(size);
  words[0] = buckets;
  let place = 1 + buckets;
  for (const [key, id] of pins) {
    const hash = hashOf(key);
    let bucket = firstBucket(hash, buckets);
    while (words[bucket] !== 0) bucket = nextBucket(bucket, buckets);
    words[bucket] = (hash << PLACE_BITS) | place;

    const { length } = encoded;
    words[place] = (length << 16) | indexes.get(id)!;
    for (let i = 0; i < length >> 2; i++) words[place + 1 + i] = keyWords[i]!;
    words[place + 1 + (length >> 2)] = tailWord(length);
    place += recordWords(length);
  }
  return new Uint8Array(words.buffer);
}

/** Each key and its shard's index, in the order in which they were encoded. */
export function* decodePins(bytes: Uint8Array): Generator<[key: string, shardIndex: number]> {
  const words = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
  for (let place = 1 + words[0]!; place < words.length; place += recordWords(words[place]! >>> 16)) {
    const start = 4 * (place + 1);
    yield [decoder.decode(bytes.subarray(start, start + (words[place]! >>> 16))), words[place]! & 0xffff];
  }
}

function recordWords(keyBytes: number): number {
  return 2 + (keyBytes >> 2);
}
