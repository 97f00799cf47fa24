import { describe, expect, test } from "vitest";
import * as loads from "../../../ring/build/load/index.ts";
import { hasher } from "../../../ring/hash/index.ts";
import { planChange } from "../../../ring/index.ts";
import { fleet, ringOf } from "../../support/placement/fleets.ts";
import { sharesById } from "../../support/placement/measure.ts";
import {
  assertBalanced,
  assertHoldersApart,
  checkRebalancedHistory,
} from "../../support/placement/promises.ts";
import { Traffic } from "../../support/placement/traffic.ts";

const { AUTOMATIC, emptyLoad, evenSlots, faded, rebalance, reportOfKeys, shardLoads, withReports } = loads;
const KEYS = 100_000;
const REQUESTS = 300_000;
const SHARDS = 30;
const STORE = { mode: "store", key: ["{path}"] };

const hashOf = (key) => hasher("murmur3", 0)(key) >>> 0;
/** 40,000 requests, evenly over the slots, and those of `hot`. */
function loadWith(ring, hot) {
  const slots = Array.from({ length: 4096 }, (_, slot) => [slot, 40_000 / 4096]);
  const even = { slotBits: 12, slots, keys: [], weight: 1 };
  return withReports(emptyLoad(12), [even, reportOfKeys(ring.spec, Object.entries(hot))]);
}

describe("skewed traffic", () => {
  const traffic = new Traffic("skewed", KEYS, 0.99);
  const even = ringOf(fleet(SHARDS));
  const load = traffic.sample(even, REQUESTS);
  const tuned = rebalance(even, load).layout;

  test.each([0.8, 0.99, 1.1, 1.4])("Zipf %f is evened out, judged on fresh requests", (exponent) => {
    const skewed = new Traffic("zipf", KEYS, exponent);
    const { layout, peakAfter } = rebalance(even, skewed.sample(even, REQUESTS));
    expect(skewed.peak(even, REQUESTS)).toBeGreaterThan(1.3);
    expect(peakAfter).toBeLessThanOrEqual(1.0201);
    expect(skewed.peak(layout, REQUESTS)).toBeLessThanOrEqual(1.1);
    expect(planChange(even, layout).moved).toBeLessThanOrEqual(0.05);
  });

  test.each([
    ["weights", fleet(SHARDS).map((shard, i) => ({ ...shard, weight: 1 + (i % 3) })), {}],
    ["reads from the owner", fleet(SHARDS, 5), { replicas: 3 }],
    ["reads from any holder", fleet(SHARDS, 5), { replicas: 3, reads: "any", writes: "all" }],
  ])("with %s", (_, members, rules) => {
    const ring = ringOf(members, rules);
    const { layout } = rebalance(ring, traffic.sample(ring, REQUESTS));
    assertHoldersApart(layout);
    expect(traffic.peak(layout, REQUESTS)).toBeLessThanOrEqual(1.1);
  });

  test("steady traffic is left alone", () => {
    const later = withReports(faded(load, 0.25), [traffic.report(REQUESTS)]);
    expect(rebalance(tuned, later, AUTOMATIC).layout).toBe(tuned);
  });

  test("the cap on movement holds", () => {
    const { moved } = planChange(even, rebalance(even, load, { movedMax: 0.002 }).layout);
    expect(moved).toBe(8 / 4096);
  });

  test("new hot keys are met within three rounds, and the old ones gathered", () => {
    const shifted = new Traffic("shifted", KEYS, 0.99);
    let [layout, sample] = [tuned, load];
    for (let round = 0; round < 3; round++) {
      sample = withReports(faded(sample, 0.25), [shifted.report(REQUESTS)]);
      layout = rebalance(layout, sample, AUTOMATIC).layout;
    }
    expect(shifted.peak(layout, REQUESTS)).toBeLessThanOrEqual(1.1);
    expect(tuned.spread.map(({ hash }) => hash)).toContain(hashOf("skewed:0"));
    expect(layout.spread.map(({ hash }) => hash)).not.toContain(hashOf("skewed:0"));
  });

  test("changes of shards and a doubling keep the load even", () => {
    const sharing = tuned.spread[0].shards[0];
    const without = (members) => members.filter(({ id }) => id !== sharing);
    let ring = { ...tuned, tuning: JSON.parse(JSON.stringify(tuned.tuning)) };
    for (const [members, rules] of [
      [fleet(SHARDS + 1), {}],
      [without(fleet(SHARDS + 1)), {}],
      [without(fleet(SHARDS + 2)), { slotBits: 13 }],
      [without(fleet(SHARDS + 2)).slice(2), {}],
    ]) {
      const next = ringOf(members, rules, ring);
      expect(traffic.peak(next, REQUESTS)).toBeLessThanOrEqual(1.1);
      expect(planChange(ring, next).moved).toBeLessThan(5 / SHARDS);
      ring = next;
    }
  });

  test("a spread key that loses all but one of its shards is given others", () => {
    const leaving = tuned.spread[0].shards.slice(1);
    const ring = ringOf(
      fleet(SHARDS).filter(({ id }) => !leaving.includes(id)),
      {},
      tuned,
    );
    expect(traffic.peak(ring, REQUESTS)).toBeLessThanOrEqual(1.1);
  });

  // Half of the slots move, and the summary knows the light ones only on average.
  test("twice the shards at once spread more keys, and stay nearly even", () => {
    const ring = ringOf(fleet(2 * SHARDS), {}, tuned);
    expect(ring.spread.length).toBeGreaterThan(tuned.spread.length);
    expect(traffic.peak(ring, 2 * REQUESTS)).toBeLessThanOrEqual(1.15);
  });

  test("a store ring never has spread keys, even if it was a cache", () => {
    expect(ringOf(fleet(SHARDS + 1), STORE, tuned).spread).toEqual([]);
  });

  test("one call returns to even slots", () => {
    const layout = evenSlots(tuned);
    assertBalanced(layout);
    expect([layout.spread, layout.tuning]).toEqual([[], undefined]);
    expect(evenSlots(layout)).toBe(layout);
  });
});

test.each([0, 30, 3000, REQUESTS])("%i uniform requests move nothing", (requests) => {
  const ring = ringOf(fleet(SHARDS));
  const load = new Traffic("uniform", 3 * KEYS, 0).sample(ring, requests);
  expect(rebalance(ring, load, AUTOMATIC).layout).toBe(ring);
});

test("a few heavily weighted observations are not mistaken for skew", () => {
  const ring = ringOf(fleet(10));
  const report = { ...new Traffic("uniform", KEYS, 0).report(200), weight: 10_000 };
  const { layout, peakBefore } = rebalance(ring, withReports(emptyLoad(12), [report]));
  expect(peakBefore).toBeGreaterThan(1.1);
  expect(layout).toBe(ring);
});

describe("one key that is half of the traffic", () => {
  const ring = ringOf(fleet(4));

  test("is shared by three shards, and gathered when it has cooled", () => {
    const { layout, peakAfter } = rebalance(ring, loadWith(ring, { hot: 40_000 }));
    expect(layout.spread).toEqual([{ hash: hashOf("hot"), shards: Array(3).fill(expect.any(String)) }]);
    expect(peakAfter).toBeLessThanOrEqual(1.0201);
    expect(rebalance(layout, emptyLoad(12)).layout).toBe(layout);
    const cooled = rebalance(layout, loadWith(ring, { hot: 10 }));
    expect(cooled.layout.spread).toEqual([]);
    expect(cooled.peakAfter).toBeLessThanOrEqual(1.0201);
  });

  test("is named, not spread, in a store", () => {
    const store = ringOf(fleet(4), STORE);
    const load = loadWith(store, { hot: 40_000 });
    const { layout, unfixable } = rebalance(store, load);
    expect([layout.spread, unfixable]).toEqual([[], [[hashOf("hot"), 40_000]]]);
    expect(rebalance(layout, load).layout).toBe(layout);
  });

  test("moves nothing once it is pinned to a shard of its own", () => {
    const pinned = ringOf([...fleet(4), { id: "own", weight: 0 }], { pins: { hot: "own" } });
    expect(rebalance(pinned, loadWith(pinned, { hot: 40_000 }))).toMatchObject({
      layout: pinned,
      unfixable: [],
    });
  });

  test("is not given to a shard that is down, nor are any slots", () => {
    const owner = ring.owner("hot").id;
    const down = ring.spec.shards.find(({ id }) => id !== owner).id;
    const marked = ringOf(
      fleet(4).map((shard) => ({ ...shard, down: shard.id === down })),
      {},
      ring,
    );
    const { layout } = rebalance(marked, loadWith(marked, { hot: 40_000 }));
    expect(layout.spread[0].shards).not.toContain(down);
    expect(sharesById(layout).get(down)).toBe(0.25);
  });
});

test("a shard gives up slots to make room for a key pinned to it", () => {
  const ring = ringOf(fleet(4), { pins: { warm: "s1" } });
  const load = loadWith(ring, { warm: 6000 });
  const { layout } = rebalance(ring, load);
  expect(shardLoads(layout, load).peak).toBeLessThanOrEqual(1.0201);
  expect(new Set(planChange(ring, layout).transfers.map(({ from }) => from))).toEqual(new Set(["s1"]));
});

test("a dozen keys, too coarse to fit exactly, are still dealt out evenly", () => {
  const ring = ringOf(fleet(4), STORE);
  const keys = Array.from({ length: 200 }, (_, i) => `key-${i}`).filter((key) => ring.owner(key).id === "s0");
  const counts = keys.slice(0, 13).map((key) => [key, 10_000]);
  const { peakBefore, peakAfter } = rebalance(
    ring,
    withReports(emptyLoad(12), [reportOfKeys(ring.spec, counts)]),
  );
  expect([peakBefore, peakAfter]).toEqual([4, expect.closeTo(16 / 13, 6)]);
});

test("other placements are refused by name", () => {
  const ring = ringOf(fleet(3), { placement: "rendezvous" });
  expect(() => rebalance(ring, emptyLoad(12))).toThrow(/rendezvous/);
  expect(() => evenSlots(ring)).toThrow(/rendezvous/);
});

test.each([1, 2, 3, 4, 5, 6])("rebalances between rough changes leave a valid ring (seed %i)", (seed) => {
  checkRebalancedHistory(seed, 8);
});
