import { SLOT_BITS_MAX, SLOT_BITS_MIN } from "../../limits.ts";
import type { Shard, Spec } from "../../spec.ts";
import { NO_ZONE, sumByZone, type Zones, zonesOf } from "./zones.ts";

/** With this many slots, rounding to whole slots is off by less than 1%. */
const SLOTS_PER_SHARD = 100;
/** Uneven weights may make a table 2^3 times as large as equal weights would. */
const UNEVEN_BITS_MAX = 3;
/** Shares that differ by less than this part of themselves differ by rounding alone. */
export const EPSILON = 1e-9;

export function sum(values: ArrayLike<number>): number {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i]!;
  return total;
}

export function weightsOf(shards: readonly Shard[]): Float64Array {
  return new Float64Array(shards.map((shard) => shard.weight));
}

export function scaledTo(total: number, values: Float64Array): Float64Array {
  const whole = sum(values);
  return values.map((value) => (value / whole) * total);
}

export function slotBitsFor(shards: readonly Shard[]): number {
  const weights = weightsOf(shards).filter((weight) => weight > 0);
  const lightest = weights.reduce((least, weight) => Math.min(least, weight), Infinity);
  return Math.min(bitsFor(sum(weights) / lightest), bitsFor(weights.length) + UNEVEN_BITS_MAX);
}

function bitsFor(parts: number): number {
  let bits = SLOT_BITS_MIN;
  while (bits < SLOT_BITS_MAX && 2 ** bits < parts * SLOTS_PER_SHARD * (1 - EPSILON)) bits++;
  return bits;
}

/**
 * The fraction of the slots that each shard should hold; the fractions add up to `replicas`.
 * They follow the weights until a shard, or a zone, meets the bound of one copy in every slot.
 */
export function coverage(weights: Float64Array, zones: Zones, replicas: number): Float64Array {
  const zoneWeights = sumByZone(zones, weights);
  const bound = zones.repeatsAllowed > 0 ? Math.max : Math.min;
  const at = (perWeight: number): Float64Array =>
    weights.map((weight, shard) =>
      weight === 0 ? 0 : Math.min(1, bound(weight * perWeight, weight / zoneWeights[zones.of[shard]!]!)),
    );

  const total = sum(weights);
  const byWeight = at(replicas / total);
  if (Math.abs(sum(byWeight) - replicas) < EPSILON / 1000) return byWeight;
  let low = 1 / total;
  let high = 1 / weights.reduce((least, weight) => (weight > 0 ? Math.min(least, weight) : least), total);
  for (let step = 0; step < 64; step++) {
    const middle = Math.sqrt(low) * Math.sqrt(high);
    if (sum(at(middle)) < replicas) low = middle;
    else high = middle;
  }
  return at(high);
}

/** Each shard's due fraction of all slot copies, and in words, where that is not its share by weight. */
export function fairShares({ shards, replicas }: Spec): { shares: Float64Array; notes: string[] } {
  const zones = zonesOf(shards, replicas);
  const weights = weightsOf(shards);
  const shares = scaledTo(1, coverage(weights, zones, replicas));
  const byWeight = scaledTo(1, weights);
  const zoneShares = sumByZone(zones, shares);
  const zonesByWeight = sumByZone(zones, byWeight);
  const someShareAZone = zones.count < sum(weights.map(Math.sign));
  const notes = new Set<string>();
  const note = (subject: string, share: number, wanted: number, reason: string): void => {
    const inEverySlot = Math.abs(share * replicas - 1) < EPSILON;
    if (!inEverySlot || percent(share) === percent(wanted)) return;
    notes.add(
      `${subject} holds ${percent(share)} of the copies, not the ${percent(wanted)} of its weight: ${reason}.`,
    );
  };
  const zoneRule = `each slot has ${zones.repeatsAllowed > 0 ? "a copy in every zone" : "its copies in different zones"}`;
  shards.forEach(({ id, zone: name }, shard) => {
    const zone = zones.of[shard]!;
    if (zone === NO_ZONE) return;
    if (name !== undefined) note(`Zone ${name}`, zoneShares[zone]!, zonesByWeight[zone]!, zoneRule);
    if (name !== undefined && zoneShares[zone] === shares[shard]) return;
    const reason =
      name === undefined && shares[shard]! > byWeight[shard]! && someShareAZone
        ? `it names no zone, so it counts as a zone of its own, and ${zoneRule}`
        : "each slot has its copies on different shards";
    note(`Shard ${id}`, shares[shard]!, byWeight[shard]!, reason);
  });
  return { shares, notes: [...notes] };
}

function percent(fraction: number): string {
  return `${(fraction * 100).toFixed(1)}%`;
}
