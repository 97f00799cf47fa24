import { createHash } from "node:crypto";
import { crc32 } from "node:zlib";
import fc from "fast-check";
import murmur from "murmurhash3js-revisited";
import SipHash from "siphash";
import { describe, expect, test } from "vitest";
import { rawByte } from "../../ring/hash/crc32.ts";
import { hasher } from "../../ring/hash/index.ts";

const SECRET = "f0e1d2c3b4a5968778695a4b3c2d1e0f";
const secretWords = new Uint32Array(Uint8Array.from(Buffer.from(SECRET, "hex")).buffer);

const HASHES = [
  ["murmur3", 0, (bytes) => murmur.x86.hash32(bytes, 0)],
  ["murmur3", 0xdeadbeef, (bytes) => murmur.x86.hash32(bytes, 0xdeadbeef)],
  ["siphash", SECRET, (bytes) => SipHash.hash(secretWords, bytes).l >>> 0],
  ["crc32", 0, (bytes) => crc32(bytes)],
  ["md5", 0, (bytes) => createHash("md5").update(bytes).digest().readUInt32LE()],
];

// Each side of every UTF-8 length, and surrogates that may or may not pair up.
const unit = fc.constantFrom(
  ...[..."a/\0\x7f\x80\xff\u07ff\u0800\ud7ff\ue000\uffff😀\u{10ffff}"],
  "\ud800",
  "\udc00",
  "\udfff",
);

describe.each(HASHES)("%s, seed %s", (name, seed, reference) => {
  const hash = hasher(name, seed);
  const agrees = (key) => expect(hash(key) >>> 0, key).toBe(reference(new TextEncoder().encode(key)));

  test("agrees with an independent implementation on ASCII of every length, whatever was hashed before", () => {
    const text = Array.from({ length: 200 }, (_, i) => String.fromCharCode((i * 37 + 11) % 128)).join("");
    for (let length = text.length; length >= 0; length--) agrees(text.slice(0, length));
  });

  test("and on one other character at each place", () => {
    for (let at = 0; at < 50; at++)
      for (const after of ["", "a", "abcde"]) agrees(`${"x".repeat(at)}Ā${after}`);
  });

  test("and on any text, lone surrogates included", () => {
    fc.assert(
      fc.property(fc.string({ unit, maxLength: 70, size: "max" }), (key) => void agrees(key)),
      {
        seed: 1,
        numRuns: 500,
      },
    );
  });

  test("takes the longest key, and refuses one that it could hash only in part", () => {
    agrees("日".repeat(16_384));
    expect(() => hash("x".repeat(50_000))).toThrow("limit of 16384 bytes");
  });
});

// From vectors.h of the reference implementation, github.com/veorq/SipHash (CC0).
test.each([
  [0, "310e0edd"],
  [1, "fd67dc93"],
  [2, "5a4fa9d9"],
  [3, "2d7efbd7"],
  [4, "b7877127"],
  [5, "8da699cd"],
  [6, "cee3fe58"],
  [7, "37d1018b"],
  [8, "6224939a"],
  [15, "e545be49"],
  [16, "db9bc257"],
  [63, "724506eb"],
])("siphash gives the reference output for %i bytes", (length, output) => {
  const message = String.fromCharCode(...Array(length).keys());
  const hash = hasher("siphash", "000102030405060708090a0b0c0d0e0f")(message);
  expect(hash).toBe(Buffer.from(output, "hex").readInt32LE());
});

test("crc32 hashes raw bytes as themselves", () => {
  const all = [...Array(256).keys()];
  const expected = crc32(Buffer.concat([Buffer.from("é"), Buffer.from(all)]));
  expect(hasher("crc32", 0)(`é${all.map(rawByte).join("")}`) >>> 0).toBe(expected);
});
