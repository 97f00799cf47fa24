import fc from "fast-check";
import { expect, test } from "vitest";
import { movesBetween, sharesOf } from "../../ring/build/moves.ts";
import { partway } from "../../ring/build/partway.ts";
import { buildRing, planChange } from "../../ring/index.ts";
import { holdersOf, slotOf } from "../../ring/table.ts";
import { cacheSpec, shard } from "../support/specs.ts";

const holdersAt = ({ spec, table }, hash) =>
  holdersOf(table, slotOf(table, hash)).map((i) => spec.shards[i].id);
const asSet = (ids) => [ids[0], ...ids.toSorted()];

const weights = fc.dictionary(fc.constantFrom(..."abcdefgh"), fc.integer({ min: 1, max: 4 }), { minKeys: 3 });
const shape = fc.oneof(
  fc.record({ replicas: fc.integer({ min: 1, max: 3 }), slotBits: fc.constantFrom(12, 13) }),
  fc.constant({ placement: "nginx" }),
);
const change = fc
  .tuple(weights, shape, weights, shape)
  .map(([oldWeights, oldShape, newWeights, newShape]) => {
    const spec = (given, fields) =>
      cacheSpec("r", "", {
        hash: "crc32",
        ...fields,
        shards: Object.entries(given).map(([id, weight]) => shard(id, { weight })),
      });
    const before = buildRing(spec(oldWeights, oldShape));
    return [
      before,
      buildRing(spec(newWeights, newShape.slotBits ? { ...newShape, slotBits: 13 } : newShape), before),
    ];
  });
const probes = (moves) => [
  ...moves
    .slice(0, 40)
    .flatMap(({ start, end }) => [Math.max(0, start - 1), start, end, Math.min(end + 1, 2 ** 32 - 1)]),
  ...Array.from({ length: 101 }, (_, i) => Math.floor((i * (2 ** 32 - 1)) / 100)),
];
const moveAt = (moves, hash) => moves.find(({ start, end }) => start <= hash && hash <= end);

test("moves list exactly the hashes whose holders change, between tables of any kind", () => {
  fc.assert(
    fc.property(change, ([before, after]) => {
      const moves = [...movesBetween(before, after)];
      for (const hash of probes(moves)) {
        const [from, to] = [holdersAt(before, hash), holdersAt(after, hash)];
        const move = moveAt(moves, hash);
        if (move) expect([move.from, move.to]).toEqual([from, to]);
        expect(String(asSet(from)) !== String(asSet(to))).toBe(move !== undefined);
      }
    }),
    { seed: 1, numRuns: 25 },
  );
});

test("a layout part of the way has the new holders for the chosen ranges and the old for the rest", () => {
  fc.assert(
    fc.property(change, ([before, after]) => {
      const moves = [...movesBetween(before, after)];
      const chosen = moves.filter((_, i) => i % 3 === 0);
      const middle = partway(before, after, chosen);
      for (const hash of probes(moves)) {
        expect(holdersAt(middle, hash)).toEqual(holdersAt(moveAt(chosen, hash) ? after : before, hash));
      }
      const end = partway(middle, after, [...movesBetween(middle, after)]);
      expect([...movesBetween(end, after)]).toEqual([]);
      expect(sharesOf(middle).copies.reduce((sum, share) => sum + share)).toBeCloseTo(1, 9);
    }),
    { seed: 2, numRuns: 25 },
  );
});

test("a plan says who gives what to whom, and each share against its weight", () => {
  const spec = (last) =>
    cacheSpec("r", "", { shards: [1, 2, last].map((weight, i) => shard("abc"[i], { weight })) });
  const before = buildRing(spec(3));
  const plan = planChange(before, buildRing(spec(6), before));
  expect(plan.moved).toBeCloseTo(1 / 6, 3);
  expect(plan.changes).toEqual([{ action: "change", shard: "c", field: "weight", before: 3, after: 6 }]);
  expect(plan.transfers.toSorted((x, y) => x.share - y.share)).toEqual([
    { from: "a", to: "c", share: expect.closeTo(1 / 18, 3) },
    { from: "b", to: "c", share: expect.closeTo(1 / 9, 3) },
  ]);
  const share = (value) => expect.closeTo(value, 3);
  expect(plan.shards[2]).toEqual({
    id: "c",
    weight: 6,
    fairShare: share(2 / 3),
    before: share(1 / 2),
    after: share(2 / 3),
  });
});

test("a ring that serves only pinned keys moves nothing when it gains a shard", () => {
  const fields = { onUnpinned: "reject", pins: { acme: "a" } };
  const before = buildRing(cacheSpec("r", "ab", fields));
  expect(planChange(before, buildRing(cacheSpec("r", "abc", fields), before))).toMatchObject({
    moved: 0,
    moves: [],
  });
});
