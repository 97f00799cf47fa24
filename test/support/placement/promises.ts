// The promises of docs/placement.md, as checks on one table and on one change.
import assert from "node:assert/strict";
import { fairShares } from "../../../ring/build/balanced/index.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { evenSlots, rebalance } from "../../../ring/build/load/index.ts";
import { movesBetween, sharesOf } from "../../../ring/build/moves.ts";
import { holdersOf } from "../../../ring/table.ts";
import { ringOf, roughHistory } from "./fleets.ts";
import { movement } from "./measure.ts";
import { Traffic } from "./traffic.ts";

const ROUNDING = 1e-6;

export function assertHoldersApart({ spec, table }: Layout): void {
  const numbers = new Map<string, number>();
  const zones = spec.shards.map(({ id, zone, weight }) => {
    const name = zone === undefined ? `shard ${id}` : `zone ${zone}`;
    if (weight > 0 && !numbers.has(name)) numbers.set(name, numbers.size);
    return weight > 0 ? numbers.get(name) : undefined;
  });
  const distinct = <Item>(items: Item[]): number =>
    items.filter((item, i) => items.indexOf(item) === i).length;
  for (let slot = 0; slot < 2 ** table.slotBits; slot++) {
    const holders = holdersOf(table, slot);
    const holderZones = holders.map((shard) => zones[shard]);
    const valid =
      !holderZones.includes(undefined) &&
      distinct(holders) === spec.replicas &&
      distinct(holderZones) === Math.min(spec.replicas, numbers.size);
    if (!valid) assert.fail(`slot ${slot} is held by ${JSON.stringify(holders.map((i) => spec.shards[i]))}`);
  }
}

export function assertBalanced(layout: Layout): void {
  const { shards, replicas } = layout.spec;
  const slots = 2 ** layout.table.slotBits;
  const { copies, owned } = sharesOf(layout);
  const { shares } = fairShares(layout.spec);
  const totalWeight = shards.reduce((total, { weight }) => total + weight, 0);
  const assertNear = (what: string, count: number, due: number, tolerance: number): void =>
    assert.ok(
      Math.abs(count - due) <= Math.max(1, due * tolerance) + ROUNDING,
      `${what} ${count} slots, not ${due}`,
    );
  shards.forEach(({ id, weight }, i) => {
    assertNear(`${id} holds`, copies[i]! * slots * replicas, shares[i]! * slots * replicas, 0.01);
    assertNear(`${id} owns`, owned[i]! * slots, (weight / totalWeight) * slots, 0.02);
  });
}

/** The ids of the shards whose weight differs, counting one that is absent as weightless. */
function reweighted(before: Layout, after: Layout): string[] {
  const weightIn = ({ spec }: Layout, id: string): number =>
    spec.shards.find((shard) => shard.id === id)?.weight ?? 0;
  const ids = new Set([...before.spec.shards, ...after.spec.shards].map(({ id }) => id));
  return [...ids].filter((id) => weightIn(before, id) !== weightIn(after, id));
}

export function assertChangeKeepsPromises(before: Layout, after: Layout): void {
  const changed = reweighted(before, after);
  const sameSize = before.table.slotBits === after.table.slotBits;
  assert.ok(after.table.slotBits >= before.table.slotBits, "the table shrank");

  if (before.spec.replicas === 1 && after.spec.replicas === 1) {
    const { moved, least } = movement(before, after);
    assert.equal(moved, least, "a shard both gained and lost slots");
    for (const { from, to } of changed.length <= 1 && sameSize ? movesBetween(before, after) : []) {
      assert.ok([from[0], to[0]].includes(changed[0]), `a slot went from ${from} to ${to} for ${changed}`);
    }
  }

  const gone = changed.filter(
    (id) => !after.spec.shards.some((shard) => shard.id === id && shard.weight > 0),
  );
  // Where zones override weights, the survivors may be too light to own so much.
  const byWeight = fairShares(before.spec).notes.length === 0;
  if (
    byWeight &&
    changed.length === 1 &&
    before.spec.replicas > 1 &&
    before.spec.replicas === after.spec.replicas
  ) {
    for (const { slot, from, to } of gone.length === 1 ? movesBetween(before, after) : []) {
      if (from[0] === gone[0]) assert.ok(from.includes(to[0]!), `slot ${slot} went from ${from} to ${to}`);
    }
  }
}

export function checkRoughHistory(seed: number, changes: number, slotBits?: number): void {
  let before: Layout | undefined;
  let change = 0;
  try {
    for (const after of roughHistory(seed, changes, slotBits)) {
      assertHoldersApart(after);
      assertBalanced(after);
      if (before) assertChangeKeepsPromises(before, after);
      before = after;
      change++;
    }
  } catch (cause) {
    throw new Error(`seed ${seed}, change ${change}: ${(cause as Error).message}`, { cause });
  }
}

/** Follows a rough history with a ring that is rebalanced after every second change. */
export function checkRebalancedHistory(seed: number, changes: number): void {
  const traffic = new Traffic(`keys ${seed}`, 2000, [0.6, 1, 1.5, 3][seed % 4]!);
  let layout: Layout | undefined;
  for (const [change, { spec }] of [...roughHistory(seed, changes, 12)].entries()) {
    const where = `seed ${seed}, change ${change}`;
    const reads = seed % 3 === 0 && spec.replicas > 1 ? "any" : "primary";
    layout = ringOf(
      spec.shards,
      { replicas: spec.replicas, slotBits: spec.slotBits, reads, shardsReplicate: reads === "any" },
      layout,
    );
    if (change % 2 === 0) {
      const result = rebalance(layout, traffic.sample(layout, 20_000));
      assert.ok(
        result.peakAfter <= Math.max(result.peakBefore, 1.1),
        `${where}: the peak rose from ${result.peakBefore} to ${result.peakAfter}`,
      );
      layout = result.layout;
    }
    assertHoldersApart(layout);
    assert.ok(!JSON.stringify(layout.tuning ?? {}).includes("null"), `${where}: the tuning is not finite`);
    const weighted = spec.shards.filter(({ weight }) => weight > 0).map(({ id }) => id);
    for (const { shards } of layout.spread) {
      assert.ok(
        new Set(shards).size === shards.length && shards.length > 1,
        `${where}: spread over ${shards}`,
      );
      assert.ok(
        shards.every((id) => weighted.includes(id)),
        `${where}: spread over ${shards}`,
      );
    }
  }
  assertBalanced(evenSlots(layout!));
}
