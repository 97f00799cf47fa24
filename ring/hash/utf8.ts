const encoder = new TextEncoder();
/** Room after the text for a hash's padding. */
const SPARE_BYTES = 128;

/** One buffer for every key's UTF-8, so that hashing allocates none. `words` is its little-endian view. */
export let bytes = new Uint8Array(1024);
export let words = new Int32Array(bytes.buffer);

/** Leaves the UTF-8 of `text` in `bytes`, zero-padded to the next whole word, and returns its length. */
export function encode(text: string): number {
  if (text.length * 3 + SPARE_BYTES > bytes.length) {
    words = new Int32Array(text.length + SPARE_BYTES);
    bytes = new Uint8Array(words.buffer);
  }
  const length = encoder.encodeInto(text, bytes).written;
  words[length >> 2]! &= (1 << (length << 3)) - 1;
  return length;
}
