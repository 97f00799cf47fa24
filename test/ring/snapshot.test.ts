import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { encodeRing, encodeSnapshot, layoutOfView } from "../../ring/build/snapshot.ts";
import { buildRing, type SpecInput } from "../../ring/index.ts";
import { Lookup } from "../../ring/lookup.ts";
import * as format from "../../ring/snapshot/format.ts";
import { openRing, openSnapshot, type RingView, SnapshotError } from "../../ring/snapshot/read.ts";
import { snapshotOf } from "../worker/snapshot.ts";

const SEED = { seed: 20_270_102 };

async function decode(bytes: Uint8Array) {
  const { version, rings } = await openSnapshot(new Uint8Array(bytes).buffer);
  return { version, rings: await Promise.all(rings.map(openRing)) };
}

function shardOf(view: RingView, key: string) {
  const lookup = new Lookup(view);
  const [pin, hash] = [lookup.pinned(key), lookup.hash(key)];
  return view.shardAt(pin >= 0 ? pin : lookup.target(key, hash, lookup.slot(hash))).id;
}

const shards = (count: number) =>
  Array.from({ length: count }, (_, i) => ({
    id: `s${i}`,
    url: `https://s${i}.example.net`,
    zone: `zoné\n${i}`,
  }));

// Never made again: deployed routers and KV hold such bytes, so a change that fails here needs a new format number.
const FORMAT_1 = readFileSync(new URL("vectors/snapshot-format-1.bin", import.meta.url));

describe("format 1", () => {
  test("is read as it was written", async () => {
    const { version, rings } = await decode(FORMAT_1);
    const [cells, legacy] = rings as [RingView, RingView];
    expect(version).toBe(1_800_000_000_000);
    expect(cells).toMatchObject({
      name: "cells",
      version: 7,
      members: 3,
      rules: { mode: "store", seed: 42, replicas: 2, key: ["{subdomain}"] },
      paused: { ranges: [16, 31], keys: ["acme"] },
    });
    expect([...cells.flags]).toEqual([0, format.DOWN, format.FAILING, format.WEIGHTLESS]);
    expect(cells.shardAt(3)).toEqual({ id: "d", url: "https://d.example.net", weight: 0 });
    const keys = ["acme", "müller", ...Array.from({ length: 14 }, (_, i) => `key-${i}`)];
    expect(keys.map((key) => shardOf(cells, key)).join("")).toBe("cabcbbbcabaacaaa");
    expect(keys.map((key) => shardOf(legacy, key)).join("")).toBe("yyxyyyxyxxyyxyyx");
  });

  test("is written as it was", async () => {
    const { version, rings } = await decode(FORMAT_1);
    const encoded = rings.map((view) => {
      const all = Array.from(view.flags, (_, index) => view.shardAt(index));
      return encodeRing({
        ...view,
        layout: layoutOfView(view),
        arriving: all.slice(view.members),
        failing: new Set(all.filter((_, index) => view.flags[index]! & format.FAILING).map(({ id }) => id)),
      });
    });
    expect(Buffer.from(await encodeSnapshot(version, await Promise.all(encoded))).equals(FORMAT_1)).toBe(
      true,
    );
  });
});

test("any ring comes out of a snapshot placing keys as it went in", async () => {
  const key = fc.string({ unit: "binary", minLength: 1 });
  const specs = fc
    .record({
      count: fc.constantFrom(3, 4, 255, 256, 257),
      seed: fc.nat(),
      kind: fc.constantFrom({ replicas: 1 }, { replicas: 3 }, { placement: "nginx" as const, seed: 0 }),
      pinned: fc.array(key, { maxLength: 5 }),
    })
    .map(({ count, seed, kind, pinned }): SpecInput => {
      const pins = Object.fromEntries(pinned.map((each) => [each, `s${count - 1}`]));
      return { mode: "cache", seed, ...kind, shards: shards(count), pins };
    });
  const property = fc.asyncProperty(specs, fc.array(key, { minLength: 10 }), async (spec, keys) => {
    const ring = buildRing(spec);
    const [view] = (await decode(new Uint8Array(await snapshotOf({ r: spec })))).rings as [RingView];
    for (const each of [...keys, ...ring.pins.keys()]) expect(shardOf(view, each)).toBe(ring.owner(each).id);
    expect(layoutOfView(view)).toMatchObject({ spec: ring.spec, pins: ring.pins });
  });
  await fc.assert(property, { ...SEED, numRuns: 15 });
});

describe("a damaged snapshot", () => {
  const position = fc.oneof(fc.nat(400), fc.nat(FORMAT_1.length - 1));
  const directoryEnd = format.HEADER_BYTES + FORMAT_1.readUInt32LE(format.DIRECTORY_BYTES_AT);
  const expectRefused = async (bytes: Uint8Array) =>
    void (await expect(decode(bytes)).rejects.toThrow(SnapshotError));

  test("is refused with any bit of its header or directory flipped", async () => {
    for (let bit = 0; bit < 8 * directoryEnd; bit++) {
      const bytes = new Uint8Array(FORMAT_1);
      bytes[bit >> 3]! ^= 1 << (bit & 7);
      await expectRefused(bytes);
    }
  });

  test("is refused when bytes are overwritten, cut out, put in or cut off", async () => {
    const removed = fc.oneof(fc.nat(8), fc.constant(FORMAT_1.length));
    const property = fc.asyncProperty(
      position,
      removed,
      fc.uint8Array({ maxLength: 8 }),
      (at, count, added) => {
        const bytes = Buffer.concat([FORMAT_1.subarray(0, at), added, FORMAT_1.subarray(at + count)]);
        // Nothing reads the padding after the directory.
        const damage = bytes.findIndex(
          (byte, i) => byte !== FORMAT_1[i] && (i < directoryEnd || i >= format.padded(directoryEnd)),
        );
        fc.pre(damage >= 0 || bytes.length !== FORMAT_1.length);
        return expectRefused(bytes);
      },
    );
    await fc.assert(property, { ...SEED, numRuns: 1_000 });
  });

  test("is refused when it is noise, with a true header or without", async () => {
    const property = fc.asyncProperty(
      fc.nat(format.HEADER_BYTES),
      fc.uint8Array({ maxLength: 300, size: "max" }),
      (kept, noise) => expectRefused(Buffer.concat([FORMAT_1.subarray(0, kept), noise])),
    );
    await fc.assert(property, { ...SEED, numRuns: 500 });
  });

  test("still gives the rings that are whole", async () => {
    const bytes = new Uint8Array(FORMAT_1);
    bytes[bytes.length - 1]! ^= 1;
    const [whole, damaged] = (await openSnapshot(bytes.buffer)).rings;
    expect((await openRing(whole!)).name).toBe("cells");
    await expect(openRing(damaged!)).rejects.toThrow("ring legacy fails its checksum");
  });
});
