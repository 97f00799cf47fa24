import { encodeRaw } from "./raw-bytes.ts";
import { bytes, words } from "./utf8.ts";

/** Four tables of 256, for four bytes at a step. Filled on first use, since most routers never need it. */
const TABLE = new Int32Array(1024);

/** The zlib checksum of the key's UTF-8. */
export function crc32(key: string): number {
  if (TABLE[1] === 0) fillTable();
  const length = encodeRaw(key);
  let state = -1;
  for (let i = 0; i < length >> 2; i++) state = crc32Step(state, words[i]!);
  for (let i = length & ~3; i < length; i++) state = TABLE[(state ^ bytes[i]!) & 255]! ^ (state >>> 8);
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
