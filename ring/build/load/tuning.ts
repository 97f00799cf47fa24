import type { Spec } from "../../spec.ts";
import type { Draft } from "../balanced/draft.ts";
import { dueOf } from "../balanced/targets.ts";
import type { Layout, Placed } from "../layout.ts";
import { Ledger } from "./ledger.ts";
import { relieve } from "./relieve.ts";
import { HEAVY_KEYS_MAX, hotSlots, type Load, type Tally, totalOf } from "./sample.ts";

/** A key or slot with this many times the mean slot's load is remembered by itself. */
const HEAVY_SLOTS = 4;
/** After a change of shards, how far the remembered load may put a shard over its share. */
const KEPT_PEAK = 1.03;

/** A summary of the load that a table was fitted to. */
export interface Tuning {
  readonly shards: readonly TunedShard[];
  /** Key hash and its fraction of the load. A heavy slot whose keys are unknown is listed by its first hash. */
  readonly heavy: readonly Tally[];
}

export type TunedShard = readonly [
  id: string,
  /** The copies that it holds, and the slots that it owns, over what its weight is due. */
  copies: number,
  owned: number,
  /** The fraction of the load that its slots have, apart from `heavy`, over their fraction of the slots. */
  density: number,
];

/** Six digits keep the JSON short, and still tell one slot from the next. */
function brief(value: number): number {
  return Number(value.toPrecision(6));
}

/** `load` has the draft's number of slots. */
export function tuningOf(draft: Draft, spec: Spec, load: Load): Tuning {
  const { slots, slotBits } = draft;
  const total = totalOf(load);
  const threshold = (HEAVY_SLOTS * total) / slots;
  const heavy = load.keys.filter(([, count]) => count > threshold);
  const rest = load.slots.slice();
  for (const [hash, count] of load.keys.slice(heavy.length)) rest[hash >>> (32 - slotBits)]! += count;
  for (const [slot, count] of hotSlots({ ...load, slots: rest, keys: [] }, HEAVY_KEYS_MAX - heavy.length)) {
    if (count <= 2 * threshold) break;
    heavy.push([slot * 2 ** (32 - slotBits), count]);
    rest[slot] = 0;
  }
  return {
    shards: tunedShards(draft, spec, rest, total),
    heavy: heavy.map(([hash, count]) => [hash, brief(count / total)]),
  };
}

function tunedShards(
  { slots, cells, held, owned }: Draft,
  spec: Spec,
  rest: Float32Array,
  total: number,
): TunedShard[] {
  const light = new Float64Array(spec.shards.length);
  for (let slot = 0; slot < slots; slot++) light[cells[slot]!]! += rest[slot]!;
  const due = dueOf(spec, slots);
  return spec.shards.flatMap(({ id, weight, down }, i): TunedShard[] => {
    if (weight === 0) return [];
    const density = (light[i]! / total / Math.max(1, owned[i]!)) * slots;
    // What a demoted shard lacks is not the load's doing, and must not outlast its return.
    const owns = down && spec.replicas > 1 ? 1 : owned[i]! / due.owners[i]!;
    return [[id, brief(held[i]! / due.copies[i]!), brief(owns), brief(density)]];
  });
}

/**
 * Follows a change of shards, which moved slots without regard to their load: replays the remembered load,
 * and relieves any shard that the change has overloaded, moving at most as many slots again.
 */
export function keepTuning(draft: Draft, spec: Spec, previous: Layout, tuning: Tuning): Placed {
  const { slots, slotBits, replicas, cells, before } = draft;
  const densities = new Map(tuning.shards.map(([id, , , density]) => [id, density]));
  const byShard = previous.spec.shards.map(({ id }) => densities.get(id) ?? 1);
  const light = new Float32Array(slots);
  for (let slot = 0; slot < slots; slot++)
    light[slot] = byShard[before.cells[draft.slotBefore(slot)]!]! / slots;
  const load: Load = { slotBits, slots: light, keys: tuning.heavy, variance: 0 };

  const ledger = new Ledger({ ...previous, spec, table: { slotBits, replicas, cells } }, load);
  relieve(draft, ledger, KEPT_PEAK, draft.touched.length);
  return { table: draft.toTable(), tuning: { ...tuning, shards: tunedShards(draft, spec, light, 1) } };
}
