import { KEY_BYTES_MAX } from "../limits.ts";

/** Up to this many characters a loop beats a call to the encoder, which costs three times as much in workerd. */
export const SHORT_TEXT = "WebSocketPair" in globalThis ? 112 : 40;

/**
 * One buffer for every key's UTF-8, so that hashing allocates nothing. Each hash leaves its key here, with its
 * length in `encoded`, and pins are matched against that. The buffer's last quarter is room for padding.
 */
export const words = new Int32Array(KEY_BYTES_MAX);
export const bytes = new Uint8Array(words.buffer);
export const encoded = { length: 0 };

const room = bytes.subarray(0, 3 * KEY_BYTES_MAX);
const encoder = new TextEncoder();

/** Writes `text` to the buffer as `TextEncoder` would, and returns its length in bytes. */
export function encode(text: string): number {
  encoded.length = text.length > SHORT_TEXT ? encodeLong(text) : encodeShort(text);
  return encoded.length;
}

/** The 0 to 3 bytes after the last whole word of the buffer's `length`. */
export function tailWord(length: number): number {
  return words[length >> 2]! & ~(-1 << (length << 3));
}

function encodeLong(text: string): number {
  const { read, written } = encoder.encodeInto(text, room);
  if (read < text.length) throw new RangeError(`a key is over the limit of ${KEY_BYTES_MAX} bytes`);
  return written;
}

function encodeShort(text: string): number {
  let length = 0;
  for (let i = 0; i < text.length; i++) {
    let code = text.charCodeAt(i);
    if (code < 0x80) {
      bytes[length++] = code;
      continue;
    }
    if (code < 0x800) {
      bytes[length++] = 0xc0 | (code >> 6);
    } else {
      if (code >> 11 === 0x1b) {
        code = text.codePointAt(i)!;
        if (code > 0xffff) i++;
        else code = 0xfffd; // A lone surrogate.
      }
      if (code > 0xffff) {
        bytes[length++] = 0xf0 | (code >> 18);
        bytes[length++] = 0x80 | ((code >> 12) & 0x3f);
      } else {
        bytes[length++] = 0xe0 | (code >> 12);
      }
      bytes[length++] = 0x80 | ((code >> 6) & 0x3f);
    }
    bytes[length++] = 0x80 | (code & 0x3f);
  }
  return length;
}
