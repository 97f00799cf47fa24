// Where one ring's requests have fallen lately.
import { dequal } from "dequal/lite";
import { FIRST, type SampledCall, WRITE } from "../../../protocol/report.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import {
  emptyLoad,
  faded,
  type Load,
  type LoadReport,
  resized,
  withReports,
} from "../../../ring/build/load/index.ts";
import { SLOT_BITS_MAX } from "../../../ring/limits.ts";
import type { Spec } from "../../../ring/spec.ts";
import type { Blobs } from "../../core/state/blobs.ts";
import type { RingState } from "../../core/state/ring-state.ts";

const HALF_LIFE_MS = 600_000;
const KEPT_MS = 6 * 3_600_000;
/** What a rebalance has acted on counts this much against later load, so that the next one sees what is new. */
const AFTER_REBALANCE = 0.25;
/** A ring of points has arcs of every size, so its load is kept at least this finely. */
const POINT_RING_BITS = 16;

export interface KnownLoad {
  readonly load: Load;
  /** The last addition. Fading changes no proportion, so it waits for the next one. */
  readonly at: number;
  readonly wasActedOn: boolean;
  /** What gives a hash its meaning, and the first version known to have had it. */
  readonly keying: Pick<Spec, "hash" | "seed" | "key">;
  readonly sinceVersion: number;
  /** Hash and key, for the heaviest keys that the operator named. Routers name none. */
  readonly names: readonly (readonly [number, string])[];
}

function keyingOf({ spec: { hash, seed, key } }: Layout): KnownLoad["keying"] {
  return { hash, seed, key };
}

export function isRekeyed(known: KnownLoad, ring: RingState): boolean {
  return !dequal(known.keying, keyingOf(ring.layout));
}

export function isExpired(known: KnownLoad, now: number): boolean {
  return now - known.at > KEPT_MS;
}

export function noLoad(ring: RingState, sinceVersion: number, now: number): KnownLoad {
  const keying = keyingOf(ring.layout);
  return { load: emptyLoad(0), at: now, wasActedOn: false, keying, sinceVersion, names: [] };
}

export function fadingSince(known: KnownLoad, now: number): number {
  return 2 ** (-Math.max(0, now - known.at) / HALF_LIFE_MS);
}

export function withLoad(
  known: KnownLoad,
  { table }: Layout,
  reports: readonly LoadReport[],
  at: number,
): KnownLoad {
  const slotBits = Math.max(table.slotBits, table.points ? POINT_RING_BITS : 0);
  const factor = fadingSince(known, at) * (known.wasActedOn ? AFTER_REBALANCE : 1);
  const load = withReports(resized(faded(known.load, factor), slotBits), reports);
  return { ...known, load, at, wasActedOn: false };
}

/** One report for each weight. A router that is behind a new hash or key would put load in the wrong place. */
export function reportsOf(calls: readonly SampledCall[], sinceVersion: number): LoadReport[] {
  const reports = new Map<number, LoadReport & { keys: [number, number][]; writes: number }>();
  for (const [, version, , hash, marks, , , weight] of calls) {
    if (hash === null || !(marks & FIRST) || version < sinceVersion) continue;
    const report = reports.get(weight) ?? { slotBits: SLOT_BITS_MAX, slots: [], keys: [], weight, writes: 0 };
    reports.set(weight, report);
    report.keys.push([hash, 1]);
    if (marks & WRITE) report.writes++;
  }
  return [...reports.values()];
}

export function storeLoad(blobs: Blobs, ring: string, known: KnownLoad): void {
  const { slots, ...load } = known.load;
  blobs.putJson(`load/${ring}`, { ...known, load });
  blobs.put(`load-slots/${ring}`, new Uint8Array(slots.buffer));
}

export function storedLoad(blobs: Blobs, ring: string): KnownLoad | undefined {
  const known = blobs.getJson<KnownLoad>(`load/${ring}`);
  const slots = blobs.get(`load-slots/${ring}`);
  return known && slots && { ...known, load: { ...known.load, slots: new Float32Array(slots.buffer) } };
}

export function deleteLoad(blobs: Blobs, ring: string): void {
  blobs.delete(`load/${ring}`);
  blobs.delete(`load-slots/${ring}`);
}
