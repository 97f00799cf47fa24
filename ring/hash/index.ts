import type { HashName, Seed } from "../spec.ts";
import { crc32 } from "./crc32.ts";
import { md5 } from "./md5.ts";
import { murmur3 } from "./murmur3.ts";
import { siphash } from "./siphash.ts";

/** Gives 32 bits as a signed number, which V8 need not box. Use `>>> 0` to show or compare one. */
export type Hasher = (key: string) => number;

/** `crc32` and `md5` take no seed: they are here to agree with programs that have none. */
export function hasher(name: HashName, seed: Seed): Hasher {
  switch (name) {
    case "murmur3": {
      const start = (seed as number) | 0;
      return (key) => murmur3(key, start);
    }
    case "siphash": {
      // A library's hex decoder would add more to the router than SipHash does.
      const bytes = Uint8Array.from((seed as string).match(/../g)!, (digits) => Number(`0x${digits}`));
      const secret = new Int32Array(bytes.buffer);
      return (key) => siphash(key, secret);
    }
    case "crc32":
      return crc32;
    case "md5":
      return (key) => md5(key)[0]!;
  }
}
