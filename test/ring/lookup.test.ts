import { describe, expect, test } from "vitest";
import { decodePins, encodePins } from "../../ring/build/pins.ts";
import { lookupOf } from "../../ring/build/ring.ts";
import { encodeRing } from "../../ring/build/snapshot.ts";
import { rawByte } from "../../ring/hash/crc32.ts";
import { hasher } from "../../ring/hash/index.ts";
import { Lookup } from "../../ring/lookup.ts";
import { openRing } from "../../ring/snapshot/read.ts";
import { cacheRing, failoverIn, fleet, keys } from "./fleet.ts";

const ids = (shards) => shards.map((shard) => shard.id);
const withSpare = (count) => [...fleet(count), { id: "spare", url: "https://spare.test", weight: 0 }];

describe("pins", () => {
  const odd = ["é", "日本語", "a", "a\0", "a\0\0\0", "abcd", "abcde", "😀".repeat(100), "x".repeat(16_384)];

  test.each(["murmur3", "siphash", "crc32", "md5"])(
    "match the exact key under %s, read from a snapshot",
    async (hash) => {
      const pins = [...odd, ...keys(3000)].map((key, i) => [key, `s${i % 300}`]);
      const layout = cacheRing(fleet(300), { hash, slotBits: 12, pins: Object.fromEntries(pins) });
      const view = await openRing(await encodeRing({ name: "r", version: 1, layout }));
      const lookup = new Lookup(view);
      expect(pins.map(([key]) => [key, layout.spec.shards[lookup.owner(key)].id])).toEqual(pins);
      const near = pins.flatMap(([key]) => [`${key}!`, `!${key.slice(1)}`]);
      expect(near.filter((key) => lookup.pinned(key) !== -1)).toEqual([]);
    },
  );

  test.each(["murmur3", "crc32"])("can be read back from their bytes under %s", (hash) => {
    const pins = [...odd, "\ufeffa", `/${rawByte(0xff)}`, ...keys(50)].map((key, i) => [key, i % 3]);
    const ring = cacheRing(fleet(3), {
      hash,
      pins: Object.fromEntries(pins.map(([key, i]) => [key, `s${i}`])),
    });
    expect([...decodePins(encodePins(ring))]).toEqual(pins);
  });

  test("never go by the hash alone", () => {
    const [pinned, twin] = ["plumless", "buckeroo"];
    expect(hasher("crc32", 0)(pinned)).toBe(hasher("crc32", 0)(twin));
    const ring = cacheRing(withSpare(1), { hash: "crc32", pins: { [pinned]: "spare" } });
    expect(ids([ring.owner(pinned), ring.owner(twin)])).toEqual(["spare", "s0"]);
    const both = cacheRing(withSpare(1), { hash: "crc32", pins: { [pinned]: "s0", [twin]: "spare" } });
    expect(ids([both.owner(pinned), both.owner(twin)])).toEqual(["s0", "spare"]);
  });

  test("tell apart two spellings of the same raw bytes", () => {
    const ring = cacheRing(withSpare(1), { hash: "crc32", pins: { é: "spare" } });
    expect(ids(["é", rawByte(0xc3) + rawByte(0xa9)].map(ring.owner))).toEqual(["spare", "s0"]);
  });

  test("hold when other keys are hashed between the steps of a lookup", () => {
    const lookup = lookupOf(cacheRing(withSpare(1), { pins: { a: "spare" } }));
    const [a, b] = [lookup.hash("a"), lookup.hash("b")];
    expect([lookup.target("a", a, lookup.slot(a)), lookup.target("b", b, lookup.slot(b))]).toEqual([1, 0]);
  });

  test("are all that a ring serves when it rejects other keys", () => {
    const ring = cacheRing(fleet(3), { replicas: 2, onUnpinned: "reject", pins: { a: "s1" } });
    expect([ids(ring.holders("a")), ring.holders("b"), failoverIn(ring)("b")]).toEqual([["s1"], [], []]);
    expect(() => ring.owner("b")).toThrow("no pin");
    expect(failoverIn(ring)("", 12_345)).toHaveLength(3);
  });
});

test("a spread key is shared evenly by its shards, and no other key moves", () => {
  const plain = cacheRing(fleet(10));
  const shards = ["s2", "s5", "s7"];
  const spread = keys(500).map((key) => ({ hash: hasher("murmur3", 0)(key) >>> 0, shards }));
  const ring = cacheRing(fleet(10), {}, { ...plain, spread });
  expect(keys(500).map((key) => ids(ring.holders(key)))).toEqual(spread.map(() => shards));
  const targets = Array.from({ length: 9000 }, () => ring.owner("key-0").id);
  for (const id of shards) expect(targets.filter((target) => target === id).length).toBeGreaterThan(2600);
  const others = keys(5000).slice(500);
  expect(ids(others.map(ring.owner))).toEqual(ids(others.map(plain.owner)));
});

describe("the failover order", () => {
  test.each([
    { replicas: 3 },
    { placement: "rendezvous", replicas: 2, slotBits: 12 },
    { placement: "nginx" },
    { placement: "nginx-modulo" },
    { placement: "libketama" },
  ])("has the holders, then each shard with weight once: %j", (rules) => {
    // s1 is too light for ketama to give it a point.
    const shards = fleet(12, (i) => ({ weight: [0, 1][i] ?? 50, down: i === 5 }));
    const ring = cacheRing(shards, rules);
    const order = failoverIn(ring);
    for (const key of keys(50)) {
      expect(order(key).slice(0, ring.spec.replicas)).toEqual(ring.holders(key));
      expect(ids(order(key)).sort()).toEqual(ids(shards.slice(1)).sort());
    }
  });

  test("starts at a pin, even on a weightless shard", () => {
    const order = ids(failoverIn(cacheRing(withSpare(3), { pins: { a: "spare" } }))("a"));
    expect([order[0], order.length]).toEqual(["spare", 4]);
  });

  test.each(["balanced", "nginx"])("under %s shares a dead shard's keys by weight", (placement) => {
    const order = failoverIn(
      cacheRing(
        fleet(3, (i) => ({ weight: [4, 1, 3][i] })),
        { placement },
      ),
    );
    const heirs = keys(4000)
      .map((key) => ids(order(key)))
      .filter(([owner]) => owner === "s0");
    expect(heirs.filter(([, heir]) => heir === "s2").length / heirs.length).toBeCloseTo(0.75, 1);
  });
});
