import type { Shard } from "../../spec.ts";

export const NO_ZONE = -1;

/** The zones that can hold slots. A shard that names no zone is a zone of its own. */
export interface Zones {
  /** Shard → zone. Weightless shards, and one extra entry at the end, have `NO_ZONE`. */
  readonly of: Int32Array;
  readonly count: number;
  /** How many of a slot's holders may repeat the zone of another: none, unless zones are too few. */
  readonly repeatsAllowed: number;
}

export function zonesOf(shards: readonly Shard[], replicas: number): Zones {
  const named = new Map<string, number>();
  const of = new Int32Array(shards.length + 1).fill(NO_ZONE);
  let count = 0;
  shards.forEach(({ zone, weight }, shard) => {
    if (weight === 0) return;
    of[shard] = (zone === undefined ? undefined : named.get(zone)) ?? count++;
    if (zone !== undefined) named.set(zone, of[shard]);
  });
  return { of, count, repeatsAllowed: Math.max(0, replicas - count) };
}

export function sumByZone(zones: Zones, values: ArrayLike<number>): Float64Array {
  const sums = new Float64Array(zones.count);
  for (let shard = 0; shard < values.length; shard++) {
    if (zones.of[shard] !== NO_ZONE) sums[zones.of[shard]!]! += values[shard]!;
  }
  return sums;
}
