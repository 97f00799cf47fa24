import { hasher } from "../../hash/index.ts";
import { SLOT_BITS_MAX } from "../../limits.ts";
import type { Rules } from "../../spec.ts";
import { sum } from "../balanced/shares.ts";
import { largest } from "./largest.ts";

export const HEAVY_KEYS_MAX = 1024;

/** A number, such as a slot or an unsigned key hash, and its requests. */
export type Tally = readonly [number, number];

/** Where a ring's requests fall in the hash space. It does not depend on the table, so it outlives changes. */
export interface Load {
  readonly slotBits: number;
  /** Requests by the top `slotBits` bits of the hash, apart from those of `keys`. */
  readonly slots: Float32Array;
  /** The heaviest keys by hash, heaviest first. */
  readonly keys: readonly Tally[];
  /** The sum of the squared weights of the observations, from which the sampling noise follows. */
  readonly variance: number;
  /** How many of the requests are known to be writes, which may go to other holders than reads. */
  readonly writes?: number;
}

/** Requests that were observed, by a router or in a log. */
export interface LoadReport {
  readonly slotBits: number;
  /** Every observed request, by the top `slotBits` bits of its hash. A slot may be listed twice. */
  readonly slots: readonly Tally[];
  /** Those of the same requests whose key hash is known. */
  readonly keys: readonly Tally[];
  /** How many requests each observed one stands for. */
  readonly weight: number;
  /** How many of the observed requests were writes. */
  readonly writes?: number;
}

export function emptyLoad(slotBits: number): Load {
  return { slotBits, slots: new Float32Array(2 ** slotBits), keys: [], variance: 0 };
}

export function reportOfKeys(
  rules: Pick<Rules, "hash" | "seed">,
  counts: readonly (readonly [string, number])[],
): LoadReport {
  const hash = hasher(rules.hash, rules.seed);
  const keys = counts.map(([key, count]): Tally => [hash(key) >>> 0, count]);
  return { slotBits: SLOT_BITS_MAX, slots: [], keys, weight: 1 };
}

/** Reports may be of any resolution. A key that its slot's count does not cover adds the difference. */
export function withReports(load: Load, reports: readonly LoadReport[]): Load {
  const slots = load.slots.slice();
  const counts = new Map(load.keys);
  let { variance, writes = 0 } = load;
  for (const { slotBits, weight, ...report } of reports) {
    writes += (report.writes ?? 0) * weight;
    const rest = new Map<number, number>();
    for (const [slot, count] of report.slots) rest.set(slot, (rest.get(slot) ?? 0) + count);
    for (const [hash, count] of report.keys) {
      counts.set(hash >>> 0, (counts.get(hash >>> 0) ?? 0) + count * weight);
      variance += count * weight ** 2;
      const slot = hash >>> (32 - slotBits);
      if (rest.has(slot)) rest.set(slot, Math.max(0, rest.get(slot)! - count));
    }
    for (const [slot, count] of rest) {
      addToSlot(slots, load.slotBits - slotBits, slot, count * weight);
      variance += count * weight ** 2;
    }
  }
  const keys = [...counts].filter(([, count]) => count > 0).sort((a, b) => b[1] - a[1] || a[0] - b[0]);
  for (const [hash, count] of keys.splice(HEAVY_KEYS_MAX)) slots[hash >>> (32 - load.slotBits)]! += count;
  return { slotBits: load.slotBits, slots, keys, variance, writes };
}

/** Makes all that is known so far count `factor` times as much against later reports. */
export function faded(load: Load, factor: number): Load {
  return {
    slotBits: load.slotBits,
    slots: load.slots.map((count) => count * factor),
    keys: load.keys.map(([hash, count]) => [hash, count * factor]),
    variance: load.variance * factor ** 2,
    writes: (load.writes ?? 0) * factor,
  };
}

/** When slots split, heavy keys land where their hashes say, and the rest is shared evenly. */
export function resized(load: Load, slotBits: number): Load {
  if (slotBits === load.slotBits) return load;
  const slots = new Float32Array(2 ** slotBits);
  load.slots.forEach((count, slot) => {
    addToSlot(slots, slotBits - load.slotBits, slot, count);
  });
  return { ...load, slotBits, slots };
}

function addToSlot(slots: Float32Array, doublings: number, slot: number, count: number): void {
  const parts = 1 << Math.max(0, doublings);
  const first = doublings < 0 ? slot >> -doublings : slot * parts;
  for (let part = first; part < first + parts; part++) slots[part]! += count / parts;
}

export function totalOf(load: Load): number {
  return sum(load.slots) + sum(load.keys.map(([, count]) => count));
}

export function writeShareOf(load: Load): number {
  return load.writes ? Math.min(1, load.writes / totalOf(load)) : 0;
}

/** The heaviest slots, their keys included, heaviest first. */
export function hotSlots(load: Load, limit: number): Tally[] {
  const totals = load.slots.slice();
  for (const [hash, count] of load.keys) totals[hash >>> (32 - load.slotBits)]! += count;
  return largest(totals, limit, 0).map((slot) => [slot, totals[slot]!]);
}
