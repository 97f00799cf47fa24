import { bytes, encode, words } from "./utf8.ts";

/** Four tables of 256, for four bytes at a step. Filled on first use, since most routers never need it. */
const TABLE = new Int32Array(1024);

/**
 * nginx hashes bytes that need not be UTF-8, such as those of `/%FF`. A key holds such a byte as NUL and a
 * private-use character, U+F780 to U+F7FF. nginx refuses any request with a NUL, so no real key is taken for one.
 */
export function rawByte(byte: number): string {
  return byte < 0x80 ? String.fromCharCode(byte) : String.fromCharCode(0, 0xf700 + byte);
}

/** The zlib checksum of the key's UTF-8, with each `rawByte` as that byte. */
export function crc32(key: string): number {
  if (TABLE[1] === 0) fillTable();
  const length = encode(key);
  const wordCount = length > key.length && key.includes("\0") ? 0 : length >> 2;
  let state = -1;
  for (let i = 0; i < wordCount; i++) state = crc32Step(state, words[i]!);
  for (let i = 4 * wordCount; i < length; i++) {
    let byte = bytes[i]!;
    // In UTF-8 a raw byte is 00 EF, then 9E or 9F, then its low six bits.
    if (byte === 0 && i + 3 < length && bytes[i + 1] === 0xef && (bytes[i + 2]! | 1) === 0x9f) {
      byte = (bytes[i + 2]! << 6) | (bytes[i + 3]! & 0x3f);
      i += 3;
    }
    state = TABLE[(state ^ byte) & 255]! ^ (state >>> 8);
  }
  return ~state;
}

/** Takes in four bytes. `state` is the complement of what `crc32` returned for the bytes before them. */
export function crc32Step(state: number, word: number): number {
  const mixed = state ^ word;
  return (
    TABLE[768 + (mixed & 255)]! ^
    TABLE[512 + ((mixed >>> 8) & 255)]! ^
    TABLE[256 + ((mixed >>> 16) & 255)]! ^
    TABLE[mixed >>> 24]!
  );
}

function fillTable(): void {
  for (let i = 0; i < TABLE.length; i++) {
    let state = i < 256 ? i : TABLE[i - 256]!;
    for (let bit = 0; bit < 8; bit++) state = (state >>> 1) ^ (state & 1 ? 0xedb88320 : 0);
    TABLE[i] = state;
  }
}
