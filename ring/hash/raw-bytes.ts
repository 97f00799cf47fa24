// nginx hashes bytes that need not be UTF-8, such as those of `/%FF`. A key holds such a byte as one of the
// last 128 private-use characters, U+10FF80 to U+10FFFF, and `crc32` hashes that character as the byte.
import { bytes, encode, encoded } from "./utf8.ts";

const RAW_BASE = 0x10ff00;
/** The first UTF-16 unit of each of those characters. */
export const RAW_LEAD = "\udbff";

export function rawByte(byte: number): string {
  return String.fromCodePoint(byte < 0x80 ? byte : RAW_BASE + byte);
}

/** `encode`, but with each raw byte as itself. */
export function encodeRaw(key: string): number {
  const length = encode(key);
  if (length === key.length || !key.includes(RAW_LEAD)) return length;
  let kept = 0;
  for (let i = 0; i < length; i++) {
    // In UTF-8 these characters are F4 8F, then BE or BF, then the low six bits.
    const isRaw = bytes[i] === 0xf4 && bytes[i + 1] === 0x8f && bytes[i + 2]! >= 0xbe;
    bytes[kept++] = isRaw ? (bytes[i + 2]! << 6) | (bytes[i + 3]! & 0x3f) : bytes[i]!;
    if (isRaw) i += 3;
  }
  encoded.length = kept;
  return kept;
}
