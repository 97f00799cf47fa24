// RFC 1321. Web Crypto's digest is asynchronous, and libraries allocate for every key.
import { encode, tailWord, words } from "./utf8.ts";

const SINES = Int32Array.from({ length: 64 }, (_, i) => Math.abs(Math.sin(i + 1)) * 2 ** 32);
const SHIFTS = Uint8Array.of(7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21);
const digest = new Int32Array(4);

/** The digest of the key's UTF-8, as four little-endian words that the next call overwrites. */
export function md5(key: string): Int32Array {
  const length = encode(key);
  const end = (((length + 8) >> 6) + 1) * 16;
  words[length >> 2] = tailWord(length) | (0x80 << (length << 3));
  for (let i = (length >> 2) + 1; i < end; i++) words[i] = 0;
  words[end - 2] = length << 3;

  digest[0] = 0x67452301;
  digest[1] = 0xefcdab89;
  digest[2] = 0x98badcfe;
  digest[3] = 0x10325476;
  for (let block = 0; block < end; block += 16) compress(block);
  return digest;
}

function compress(block: number): void {
  let a = digest[0]!;
  let b = digest[1]!;
  let c = digest[2]!;
  let d = digest[3]!;
  for (let step = 0; step < 64; step++) {
    let sum = (a + SINES[step]!) | 0;
    if (step < 16) sum += words[block + step]! + (d ^ (b & (c ^ d)));
    else if (step < 32) sum += words[block + ((5 * step + 1) & 15)]! + (c ^ (d & (b ^ c)));
    else if (step < 48) sum += words[block + ((3 * step + 5) & 15)]! + (b ^ c ^ d);
    else sum += words[block + ((7 * step) & 15)]! + (c ^ (b | ~d));
    const shift = SHIFTS[((step >> 4) << 2) | (step & 3)]!;
    a = d;
    d = c;
    c = b;
    b = (b + ((sum << shift) | (sum >>> (32 - shift)))) | 0;
  }
  digest[0]! += a;
  digest[1]! += b;
  digest[2]! += c;
  digest[3]! += d;
}
