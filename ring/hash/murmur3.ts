import * as utf8 from "./utf8.ts";

// Constants of this module, which V8 can compile in. An imported name is loaded on every use.
const { words, encoded, encode, tailWord, SHORT_TEXT } = utf8;

/** MurmurHash3_x86_32 of the key's UTF-8. Most keys are short ASCII, which is hashed as it is read. */
export function murmur3(key: string, seed: number): number {
  const { length } = key;
  if (length > SHORT_TEXT) return hashEncoded(key, seed);
  let hash = seed;
  let i = 0;
  for (; i + 3 < length; i += 4) {
    const a = key.charCodeAt(i);
    const b = key.charCodeAt(i + 1);
    const c = key.charCodeAt(i + 2);
    const d = key.charCodeAt(i + 3);
    if ((a | b | c | d) > 0x7f) return hashEncoded(key, seed);
    const word = a | (b << 8) | (c << 16) | (d << 24);
    words[i >> 2] = word;
    hash = mix(hash, word);
  }
  let tail = 0;
  for (; i < length; i++) {
    const code = key.charCodeAt(i);
    if (code > 0x7f) return hashEncoded(key, seed);
    tail |= code << (i << 3);
  }
  words[length >> 2] = tail;
  encoded.length = length;
  return finish(hash, tail, length);
}

function hashEncoded(key: string, seed: number): number {
  const length = encode(key);
  let hash = seed;
  for (let i = 0; i < length >> 2; i++) hash = mix(hash, words[i]!);
  return finish(hash, tailWord(length), length);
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
  let hash = state ^ scramble(tail) ^ length;
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}
