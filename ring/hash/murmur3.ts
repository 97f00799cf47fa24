import { encode, words } from "./utf8.ts";

/** MurmurHash3_x86_32 of the key's UTF-8. */
export function murmur3(key: string, seed: number): number {
  const length = encode(key);
  let hash = seed;
  for (let i = 0; i < length >> 2; i++) hash = mix(hash, words[i]!);
  return finish(hash, words[length >> 2]!, length);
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
