import { encode, encoded, SHORT_TEXT, tailWord, words } from "./utf8.ts";

/** workerd boxes a returned number of more than 31 bits, unless the call is inlined. `digest` is too long for that. */
const result = new Int32Array(1);

/** MurmurHash3_x86_32 of the key's UTF-8. */
export function murmur3(key: string, seed: number): number {
  digest(key, seed);
  return result[0]!;
}

/** Most keys are short ASCII, which is hashed as it is read. Any other is encoded first. */
function digest(key: string, seed: number): void {
  const buffer = words;
  let { length } = key;
  let hash = seed | 0;
  let tail = 0;
  let codeBits = 0;
  const isShort = length <= SHORT_TEXT;
  if (isShort) {
    let i = 0;
    for (const end = length & ~3; i < end; i += 4) {
      const a = key.charCodeAt(i);
      const b = key.charCodeAt(i + 1);
      const c = key.charCodeAt(i + 2);
      const d = key.charCodeAt(i + 3);
      codeBits |= a | b | c | d;
      if (codeBits > 0x7f) break;
      const word = a | (b << 8) | (c << 16) | (d << 24);
      buffer[i >> 2] = word;
      hash = mix(hash, word);
    }
    for (; i < length && codeBits <= 0x7f; i++) {
      codeBits = key.charCodeAt(i);
      tail |= codeBits << (i << 3);
    }
    buffer[length >> 2] = tail;
    encoded.length = length;
  }
  if (!isShort || codeBits > 0x7f) {
    length = encode(key);
    hash = seed | 0;
    for (let word = 0; word < length >> 2; word++) hash = mix(hash, buffer[word]!);
    tail = tailWord(length);
  }
  result[0] = finish(hash, tail, length);
}

function scramble(word: number): number {
  const product = Math.imul(word, 0xcc9e2d51);
  return Math.imul((product << 15) | (product >>> 17), 0x1b873593);
}

export function mix(hash: number, word: number): number {
  const mixed = hash ^ scramble(word);
  return (Math.imul((mixed << 13) | (mixed >>> 19), 5) + 0xe6546b64) | 0;
}

export function finish(state: number, tail: number, length: number): number {
  return avalanche(state ^ scramble(tail) ^ length);
}

/** The finalizer, in which each bit of `value` affects every bit of the result. */
export function avalanche(value: number): number {
  let hash = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}
