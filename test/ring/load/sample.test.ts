import { expect, test } from "vitest";
import * as loads from "../../../ring/build/load/index.ts";
import { fleet, ringOf } from "../../support/placement/fleets.ts";

const {
  emptyLoad,
  faded,
  HEAVY_KEYS_MAX,
  hotSlots,
  reportOfKeys,
  resized,
  shardLoads,
  totalOf,
  withReports,
} = loads;
/** In slot 1 of 2^12, and slot 3 of 2^13. */
const HASH = 0x0018_0000;
const REPORT = {
  slotBits: 12,
  slots: [
    [1, 10],
    [2, 3],
  ],
  keys: [[HASH, 6]],
  weight: 100,
};

test("a key is counted once, though its slot's count includes it", () => {
  const load = withReports(emptyLoad(12), [REPORT, REPORT]);
  expect(totalOf(load)).toBe(2600);
  expect(load.keys).toEqual([[HASH, 1200]]);
  expect(hotSlots(load, 5)).toEqual([
    [1, 2000],
    [2, 600],
  ]);
  expect(hotSlots(load, 1)).toEqual([[1, 2000]]);
});

test("a doubling splits a slot's load but keeps each key whole", () => {
  const expected = [
    [3, 800],
    [2, 200],
    [4, 150],
    [5, 150],
  ];
  expect(hotSlots(resized(withReports(emptyLoad(12), [REPORT]), 13), 5)).toEqual(expected);
  expect(hotSlots(withReports(emptyLoad(13), [REPORT]), 5)).toEqual(expected);
});

test("old load fades against new", () => {
  const load = withReports(faded(withReports(emptyLoad(12), [REPORT]), 0.25), [REPORT]);
  expect([totalOf(load), load.keys]).toEqual([1625, [[HASH, 750]]]);
});

test("only the heaviest keys are kept, and the rest stay in the total", () => {
  const ring = ringOf(fleet(3));
  const counts = Array.from({ length: 3000 }, (_, i) => [`key-${i}`, i + 1]);
  const load = withReports(emptyLoad(12), [reportOfKeys(ring.spec, counts)]);
  expect(load.keys).toHaveLength(HEAVY_KEYS_MAX);
  expect(load.keys[0][1]).toBe(3000);
  expect(totalOf(load)).toBe((3000 * 3001) / 2);
});

test.each([
  ["balanced", { pins: { pinned: "s2" } }],
  ["nginx", { placement: "nginx" }],
])("under %s, load is counted on the shard that the lookup names", (_, rules) => {
  const ring = ringOf(fleet(4), rules);
  const counts = [["pinned", 50], ...Array.from({ length: 200 }, (_, i) => [`key-${i}`, i])];
  const expected = ring.spec.shards.map((shard) =>
    counts.reduce((sum, [key, count]) => sum + (ring.owner(key) === shard ? count : 0), 0),
  );
  const load = withReports(emptyLoad(12), [reportOfKeys(ring.spec, counts)]);
  expect([...shardLoads(ring, load).carried]).toEqual(expected);
});

test.each([
  [{}, [300, 0, 0]],
  [{ reads: "any", writes: "all" }, [100, 100, 100]],
  [{ writes: "all" }, [260, 20, 20]],
  [{ reads: "any", shardsReplicate: true }, [140, 80, 80]],
])("with %o, a fifth of it writes, a key's load falls on its holders as %o", (rules, expected) => {
  const ring = ringOf(fleet(3), { replicas: 3, ...rules });
  const load = withReports(emptyLoad(12), [{ ...reportOfKeys(ring.spec, [["key", 300]]), writes: 60 }]);
  const { carried } = shardLoads(ring, load);
  expect(ring.holders("key").map((shard) => Math.round(carried[ring.spec.shards.indexOf(shard)]))).toEqual(
    expected,
  );
});
