import { readdirSync, readFileSync } from "node:fs";
import HashRing from "hashring";
import murmur from "murmurhash3js-revisited";
import { describe, expect, test } from "vitest";
import { movesBetween } from "../../ring/build/moves.ts";
import { partway } from "../../ring/build/partway.ts";
import { planChange } from "../../ring/build/plan.ts";
import { holdersOf } from "../../ring/table.ts";
import { cacheRing, failoverIn, fleet, keys } from "./fleet.ts";

const VECTORS = new URL("vectors/", import.meta.url);
const peak = (plan) => Math.max(...plan.shards.map((shard) => shard.after / shard.fairShare));

test.each(readdirSync(VECTORS).filter((file) => /^(nginx|libketama|hashring)/.test(file)))(
  "agrees with %s",
  (file) => {
    const {
      algorithm,
      servers,
      placements,
      orders = [],
    } = JSON.parse(readFileSync(new URL(file, VECTORS), "utf8"));
    const shards = fleet(servers.length, (i) => ({
      label: servers[i].name,
      weight: servers[i].weight,
      down: servers[i].down,
    }));
    const ring = cacheRing(shards, { placement: algorithm.replace("-consistent", "") });
    const order = failoverIn(ring);
    const usable = (key) => order(key).filter((shard) => !shard.down);
    const server = (key) => (ring.owner(key).down ? usable(key)[0] : ring.owner(key)).label;
    expect(placements.map(([key]) => [key, server(key)])).toEqual(placements);
    const tried = (key, count) =>
      usable(key)
        .slice(0, count)
        .map((shard) => Number(shard.id.slice(1)));
    expect(orders.map(([key, indexes]) => [key, tried(key, indexes.length)])).toEqual(orders);
  },
);

test("hashring agrees with the package itself, on fractional weights too", () => {
  const shards = fleet(14, (i) => ({ label: `10.0.0.${i}:11211`, weight: 0.5 + i / 4 }));
  const peer = new HashRing(Object.fromEntries(shards.map(({ label, weight }) => [label, { weight }])));
  const ring = cacheRing(shards, { placement: "hashring" });
  expect(keys(2000).map((key) => ring.owner(key).label)).toEqual(keys(2000).map((key) => peer.get(key)));
});

test.each(["nginx", "nginx-modulo", "libketama", "hashring", "rendezvous"])(
  "%s: a weightless shard moves nothing",
  (placement) => {
    const before = cacheRing(fleet(6), { placement });
    const after = cacheRing([{ id: "a", url: "https://a.test", weight: 0 }, ...fleet(6)], { placement });
    expect([...movesBetween(before, after)]).toEqual([]);
  },
);

test.each([
  ["nginx", { replicas: 2 }, fleet(3), "/replicas"],
  ["libketama", { slotBits: 16 }, fleet(3), "/slotBits"],
  ["hashring", { rebalance: "auto" }, fleet(3), "/rebalance"],
  ["rendezvous", { rebalance: "auto" }, fleet(3), "/rebalance"],
  ["nginx", {}, fleet(3, (i) => ({ weight: 1 + i / 2 })), "/shards/1/weight"],
  ["nginx", {}, fleet(2, (i) => ({ label: ["web", "web:"][i] })), "/shards/1/label"],
  ["hashring", {}, fleet(2, () => ({ label: "s1" })), "/shards/1/label"],
  ["nginx", {}, fleet(2, () => ({ weight: 1e9 })), "/shards"],
  ["nginx-modulo", {}, fleet(2, () => ({ weight: 20_000 })), "/shards"],
  ["rendezvous", {}, fleet(1001), "/shards"],
  ["rendezvous", { replicas: 2 }, fleet(3, (i) => ({ zone: `z${i}` })), "/shards/0/zone"],
])("%s refuses what it cannot do (%#)", (placement, rules, shards, pointer) => {
  expect(() => cacheRing(shards, { placement, ...rules })).toThrow(`${pointer}: placement "${placement}"`);
});

describe("rendezvous", () => {
  const rules = { placement: "rendezvous", slotBits: 12 };
  const weighted = (count) => fleet(count, (i) => ({ weight: 1 + (i % 3) }));

  test("follows the documented formula", () => {
    const { spec, table } = cacheRing(weighted(7), { ...rules, replicas: 3 });
    const cost = ({ id, weight }, slot) => {
      const draw = murmur.x86.hash32(
        new Uint8Array(Uint32Array.of(slot).buffer),
        murmur.x86.hash32(Buffer.from(id), 0),
      );
      return -Math.log((draw + 0.5) / 2 ** 32) / weight;
    };
    for (let slot = 0; slot < 4096; slot += 7) {
      const ranked = [...spec.shards.keys()].sort(
        (a, b) => cost(spec.shards[a], slot) - cost(spec.shards[b], slot),
      );
      expect(holdersOf(table, slot)).toEqual(ranked.slice(0, 3));
    }
  });

  test.each([1, 3])("gives the same table after any history, with %i replicas", (replicas) => {
    let ring = cacheRing(fleet(3), { slotBits: 12 });
    for (const shards of [
      weighted(5),
      weighted(12),
      weighted(12).slice(3),
      fleet(12),
      fleet(9, (i) => ({ weight: i })),
    ]) {
      ring = cacheRing(shards, { ...rules, replicas }, ring);
      expect(ring.table).toEqual(cacheRing(shards.toReversed(), { ...rules, replicas }).table);
    }
  });

  test("follows the weights, and moves slots only to a new shard", () => {
    const [before, after] = [20, 21].map((count) => cacheRing(weighted(count), { placement: "rendezvous" }));
    const plan = planChange(before, after);
    expect(new Set(plan.transfers.map((transfer) => transfer.to))).toEqual(new Set(["s20"]));
    expect(peak(plan)).toBeLessThan(1.05);
  });
});

describe("adoption by balanced", () => {
  const shards = fleet(100, (i) => ({ label: `10.0.0.${100 - i}:80` }));

  test.each(["nginx", "libketama", "hashring"])(
    "from %s keeps the hash and moves only the excess",
    (placement) => {
      const before = cacheRing(shards, { placement });
      const after = cacheRing(shards, {}, before);
      const plan = planChange(before, after);
      expect(peak(planChange(undefined, before))).toBeGreaterThan(1.1);
      expect(peak(plan)).toBeLessThanOrEqual(1.01);
      expect(plan.moved).toBeLessThanOrEqual(0.06);
      expect(keys(5000).filter((key) => before.owner(key).id !== after.owner(key).id).length).toBeLessThan(
        300,
      );
    },
  );

  test("can be finished from halfway", () => {
    const before = cacheRing(shards.slice(0, 10), { placement: "nginx" });
    const target = cacheRing(shards.slice(0, 10), {}, before);
    const moves = [...movesBetween(before, target)];
    const halfway = partway(before, target, moves.slice(0, moves.length / 2));
    const plan = planChange(halfway, cacheRing(shards.slice(0, 10), {}, halfway));
    expect(peak(plan)).toBeLessThanOrEqual(1.01);
    expect(plan.moved).toBeLessThan(planChange(before, target).moved);
  });
});
