import { encode, tailWord, words } from "./utf8.ts";

/**
 * The low 32 bits of SipHash-2-4 of the key's UTF-8: the first four bytes of the reference output.
 * `secret` is the 128-bit key as little-endian words. Each 64-bit value is kept as a low and a high half.
 */
export function siphash(key: string, secret: Int32Array): number {
  const length = encode(key);
  const last = (length >> 3) * 2;
  words[length >> 2] = tailWord(length);
  words[last + 1] = (length & 4 ? words[last + 1]! : 0) | (length << 24);

  let low0 = secret[0]! ^ 0x70736575;
  let high0 = secret[1]! ^ 0x736f6d65;
  let low1 = secret[2]! ^ 0x6e646f6d;
  let high1 = secret[3]! ^ 0x646f7261;
  let low2 = secret[0]! ^ 0x6e657261;
  let high2 = secret[1]! ^ 0x6c796765;
  let low3 = secret[2]! ^ 0x79746573;
  let high3 = secret[3]! ^ 0x74656462;

  // The pass after the last block is the finalisation.
  for (let at = 0; at <= last + 2; at += 2) {
    const final = at > last;
    const low = final ? 0 : words[at]!;
    const high = final ? 0 : words[at + 1]!;
    low3 ^= low;
    high3 ^= high;
    if (final) low2 ^= 0xff;

    // A round is this half twice: they differ only in their rotations, once v0 and v2 have changed places.
    for (let half = 0; half < (final ? 8 : 4); half++) {
      const turn1 = half & 1 ? 17 : 13;
      const turn3 = half & 1 ? 21 : 16;
      const lowA = (low0 + low1) | 0;
      const highA = (high0 + high1 + carry(low0, low1, lowA)) | 0;
      const lowB = (low2 + low3) | 0;
      const highB = (high2 + high3 + carry(low2, low3, lowB)) | 0;
      const turned1 = rotate(low1, high1, turn1) ^ lowA;
      high1 = rotate(high1, low1, turn1) ^ highA;
      low1 = turned1;
      const turned3 = rotate(low3, high3, turn3) ^ lowB;
      high3 = rotate(high3, low3, turn3) ^ highB;
      low3 = turned3;
      low0 = lowB;
      high0 = highB;
      low2 = highA;
      high2 = lowA;
    }
    low0 ^= low;
    high0 ^= high;
  }
  return low0 ^ low1 ^ low2 ^ low3;
}

function carry(left: number, right: number, sum: number): number {
  return ((left & right) | ((left | right) & ~sum)) >>> 31;
}

/** One half of a 64-bit left rotation. */
function rotate(half: number, other: number, bits: number): number {
  return (half << bits) | (other >>> (32 - bits));
}
