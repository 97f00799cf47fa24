// Figures of a placement, counted from its table and its failover order alone.
import type { Layout } from "../../../ring/build/layout.ts";
import { HASH_SPACE, movesBetween, sharesOf } from "../../../ring/build/moves.ts";
import { lookupOf } from "../../../ring/build/ring.ts";
import { failoverOrder } from "../../../ring/failover.ts";

export function mean(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0) / values.length;
}

/** The largest of `amounts`, by shard, over that shard's share by weight. */
export function peakOf({ spec }: Layout, amounts: ArrayLike<number>, without = -1): number {
  const weights = spec.shards.map(({ weight }, shard) => (shard === without ? 0 : weight));
  const perWeight = mean(Array.from(amounts)) / mean(weights);
  return Math.max(...weights.map((weight, shard) => (weight > 0 ? amounts[shard]! / weight / perWeight : 0)));
}

/** Each shard's fraction of all slot copies, by id. */
export function sharesById(layout: Layout): Map<string, number> {
  const { copies } = sharesOf(layout);
  return new Map(layout.spec.shards.map(({ id }, shard) => [id, copies[shard]!]));
}

/** Fractions of all copies: those that arrive on a shard that lacked them, and the fewest that give these shares. */
export function movement(before: Layout, after: Layout): { moved: number; least: number } {
  let moved = 0;
  for (const { start, end, from, to } of movesBetween(before, after)) {
    moved += (end - start + 1) * to.filter((id) => !from.includes(id)).length;
  }
  const held = sharesById(before);
  const scale = before.table.replicas / after.table.replicas;
  let least = 0;
  for (const [id, share] of sharesById(after)) least += Math.max(0, share - (held.get(id) ?? 0) * scale);
  return { moved: moved / HASH_SPACE / after.table.replicas, least };
}

/** The shard that each slot's requests go to when its owner is dead. */
export function heirsOf(layout: Layout): number[] {
  const lookup = lookupOf(layout);
  const { slotBits } = layout.table;
  return Array.from({ length: 2 ** slotBits }, (_, slot) => {
    const [, heir] = failoverOrder(lookup, "", slot << (32 - slotBits));
    return heir!;
  });
}

/** The busiest survivor over its share, for the worst choice of one dead shard. */
export function failoverPeak(layout: Layout): number {
  const { cells } = layout.table;
  const heirs = heirsOf(layout);
  const owned = new Int32Array(layout.spec.shards.length);
  for (const owner of cells.subarray(0, heirs.length)) owned[owner]!++;
  const loads = layout.spec.shards.map((_, dead) => owned.with(dead, 0));
  heirs.forEach((heir, slot) => {
    loads[cells[slot]!]![heir]!++;
  });
  return Math.max(...loads.map((load, dead) => peakOf(layout, load, dead)));
}
