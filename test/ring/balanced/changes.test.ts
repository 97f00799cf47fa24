import { describe, expect, test } from "vitest";
import { demote, fairShares, slotBitsFor } from "../../../ring/build/balanced/index.ts";
import { movesBetween, sharesOf } from "../../../ring/build/moves.ts";
import { partway } from "../../../ring/build/partway.ts";
import { planChange } from "../../../ring/index.ts";
import { probe } from "../../../ring/probe.ts";
import { fleet, ringOf } from "../../support/placement/fleets.ts";
import { heirsOf, movement, sharesById } from "../../support/placement/measure.ts";
import { assertBalanced, assertHoldersApart } from "../../support/placement/promises.ts";

const weighted = (weights) => Object.entries(weights).map(([id, weight]) => ({ id, weight }));
const moves = (before, after) => [...movesBetween(before, after)];
const ABC = weighted({ a: 1, b: 1, c: 1 });

describe("one replica", () => {
  test("the order of the shards does not count", () => {
    const before = ringOf(weighted({ a: 1, b: 2 }));
    const [a, b, c] = ABC;
    expect(ringOf([c, a, b], {}, before).table).toEqual(ringOf([a, b, c], {}, before).table);
  });

  test("removing a shard moves its own slots and no other", () => {
    const before = ringOf(ABC);
    const after = ringOf(ABC.slice(0, 2), {}, before);
    expect(new Set(moves(before, after).map(({ from }) => from[0]))).toEqual(new Set(["c"]));
  });

  test("a weight that doubles takes only the difference", () => {
    const before = ringOf(weighted({ a: 1, b: 2, c: 3 }));
    const after = ringOf(weighted({ a: 1, b: 2, c: 6 }), {}, before);
    expect(movement(before, after).moved).toBeCloseTo(1 / 6, 3);
    expect(new Set(moves(before, after).map(({ to }) => to[0]))).toEqual(new Set(["c"]));
  });

  test("neither a URL nor a down mark bears on the table", () => {
    const before = ringOf(fleet(5, 5), { replicas: 3 });
    const marked = fleet(6, 5).map((shard) => ({
      ...shard,
      url: "https://new.example.net",
      down: shard.id === "s1",
    }));
    expect(ringOf(marked, { replicas: 3 }, before).table).toEqual(
      ringOf(fleet(6, 5), { replicas: 3 }, before).table,
    );
  });

  test("a shard of weight 0 holds nothing and is never probed", () => {
    const { table } = ringOf(weighted({ a: 100, b: 0 }));
    expect(new Set([...table.cells, ...probe(table, 7)])).toEqual(new Set([0]));
  });

  test("a shard that is ramped up only gains, and no slot moves twice", () => {
    let ring = ringOf(ABC);
    const moved = [];
    for (const weight of [0.25, 0.5, 0.75, 1]) {
      const next = ringOf([...ABC, { id: "d", weight }], {}, ring);
      moved.push(...moves(ring, next));
      ring = next;
    }
    expect(moved.every(({ to }) => to[0] === "d")).toBe(true);
    expect(moved).toHaveLength(1024);
    expect(sharesById(ring).get("d")).toBe(0.25);
  });

  test.each([
    [10, 0.9],
    [100, 0.7],
    [1000, 0.85],
  ])("at %i shards, a removed shard's slots mostly go where failover sent them", (size, agreement) => {
    const before = ringOf(fleet(size));
    const heirs = heirsOf(before);
    const moved = moves(before, ringOf(fleet(size - 1), {}, before));
    const followed = moved.filter(({ slot, to }) => before.spec.shards[heirs[slot]].id === to[0]);
    expect(followed.length / moved.length).toBeGreaterThan(agreement);
  });

  test("failover shares a dead shard's slots by weight", () => {
    const ring = ringOf(weighted({ a: 1, b: 3, dead: 4 }));
    const heirs = heirsOf(ring).filter((_, slot) => ring.table.cells[slot] === 2);
    expect(heirs.filter((heir) => heir === 1).length / heirs.length).toBeCloseTo(0.75, 1);
  });

  test("from a lopsided table only the excess moves", () => {
    const even = ringOf(fleet(4));
    const cells = even.table.cells.map((_, slot) => (slot < 3000 ? 0 : 1));
    const lopsided = { ...even, table: { ...even.table, cells }, partial: true };
    const after = ringOf(fleet(4), {}, lopsided);
    assertBalanced(after);
    expect(movement(lopsided, after).moved).toBe(0.5);
  });
});

describe("the table's size", () => {
  test.each([
    [fleet(1), 12],
    [fleet(40), 12],
    [fleet(41), 13],
    [fleet(1000), 17],
    [fleet(10_000), 20],
    [weighted({ a: 1, b: 99, idle: 0 }), 14],
    [weighted({ a: 0.001, b: 1000 }), 15],
  ])("follows the rule (%#)", (shards, slotBits) => {
    expect(slotBitsFor(shards)).toBe(slotBits);
  });

  test.each([1, 3])("doubling alone moves no key with %i replicas, nor does it later", (replicas) => {
    const before = ringOf(fleet(37, 5), { replicas });
    const doubled = ringOf(fleet(37, 5), { replicas, slotBits: 14 }, before);
    expect(doubled.table.slotBits).toBe(14);
    expect(moves(before, doubled)).toEqual([]);
    const arrivals = moves(doubled, ringOf(fleet(38, 5), { replicas }, doubled)).flatMap(({ from, to }) =>
      to.filter((id) => !from.includes(id)),
    );
    expect(new Set(arrivals)).toEqual(new Set(["s37"]));
  });

  test("a table fixed at very few slots a shard is still shared to within one slot", () => {
    assertBalanced(ringOf([...fleet(3000), { id: "heavy", weight: 300 }], { slotBits: 12 }));
  });
});

describe("zones against weights", () => {
  const zoned = (...zones) => zones.map((zone, i) => ({ id: `s${i}`, weight: 1, zone }));
  test.each([
    ["no zones", fleet(4), 3, [1, 1, 1, 1], []],
    [
      "a zone too heavy",
      zoned("x", "x", "x", "y", "z"),
      2,
      [2, 2, 2, 3, 3],
      [/^Zone x holds 50.0% .* 60.0%/],
    ],
    [
      "a zone too light",
      zoned("x", "x", "x", "x", "y"),
      3,
      [1, 1, 1, 1, 2],
      [/^Zone y holds 33.3% .* 20.0%/],
    ],
    ["a shard too heavy", weighted({ a: 8, b: 1, c: 1 }), 2, [2, 1, 1], [/^Shard a .* different shards/]],
    ["one shard with a zone", zoned("x", undefined, undefined, undefined), 2, [1, 1, 1, 1], []],
    [
      "one shard without",
      zoned("x", "x", "x", undefined),
      2,
      [1, 1, 1, 3],
      [/^Zone x/, /^Shard s3 .* names no zone/],
    ],
  ])("%s", (_, members, replicas, parts, notes) => {
    const ring = ringOf(members, { replicas });
    const fair = fairShares(ring.spec);
    const total = parts.reduce((sum, part) => sum + part);
    expect([...fair.shares]).toEqual(parts.map((part) => expect.closeTo(part / total, 9)));
    expect(fair.notes).toEqual(notes.map((note) => expect.stringMatching(note)));
    assertHoldersApart(ring);
    assertBalanced(ring);
  });
});

describe("replicas", () => {
  const before = ringOf(fleet(12, 6), { replicas: 3 });

  test("fewer replicas copy nothing, and more copy only the new ones", () => {
    expect(movement(before, ringOf(fleet(12, 6), { replicas: 2 }, before)).moved).toBe(0);
    expect(movement(before, ringOf(fleet(12, 6), { replicas: 1 }, before)).moved).toBe(0);
    expect(movement(before, ringOf(fleet(12, 6), { replicas: 4 }, before)).moved).toBe(1 / 4);
  });

  test("ownership goes only to an added shard", () => {
    const after = ringOf(fleet(13, 6), { replicas: 3 }, before);
    const owners = moves(before, after).flatMap(({ from, to }) => (from[0] === to[0] ? [] : to[0]));
    expect(new Set(owners)).toEqual(new Set(["s12"]));
  });

  test("a table part of the way to more replicas is completed", () => {
    const live = ringOf(fleet(6, 2), { replicas: 2 });
    const target = ringOf(fleet(6, 2), { replicas: 4 }, live);
    const after = ringOf(
      fleet(6, 2),
      { replicas: 4 },
      partway(live, target, moves(live, target).slice(0, 500)),
    );
    assertHoldersApart(after);
    assertBalanced(after);
  });

  test("a demoted shard's slots go evenly to usable holders, and no copy moves", () => {
    const after = { ...before, table: demote(before, "s0", new Set(["s1"])) };
    expect(planChange(before, after).moved).toBe(0);
    const [demoted, unusable, ...others] = sharesOf(after).owned;
    expect([demoted, unusable]).toEqual([0, sharesOf(before).owned[1]]);
    // s6 shares the zone of s0, so it holds none of its slots.
    const heirs = others.filter((_, i) => after.spec.shards[i + 2].id !== "s6");
    expect(Math.max(...heirs) / Math.min(...heirs)).toBeLessThan(1.02);
  });

  test("a slot with no usable holder keeps its owner", () => {
    const pair = ringOf(fleet(2), { replicas: 2 });
    expect(demote(pair, "s0", new Set(["s1"]))).toEqual(pair.table);
  });

  test("a demoted shard is given no ownership until it is up again", () => {
    const withDown = (size) => fleet(size, 6).map((shard) => ({ ...shard, down: shard.id === "s0" }));
    const down = ringOf(withDown(12), { replicas: 3 }, before);
    let ring = { ...down, table: demote(down, "s0", new Set()) };
    for (const size of [13, 11, 12]) {
      ring = ringOf(withDown(size), { replicas: 3 }, ring);
      expect(sharesOf(ring).owned[0]).toBe(0);
    }
    assertBalanced(ringOf(fleet(13, 6), { replicas: 3 }, ring));
  });
});
