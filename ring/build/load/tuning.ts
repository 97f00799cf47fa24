// A summary of the load that a table was fitted to, by which later changes of shards keep it even.
import type { Spec } from "../../spec.ts";
import type { Draft } from "../balanced/draft.ts";
import { sum } from "../balanced/shares.ts";
import { dueOf } from "../balanced/targets.ts";
import type { Layout, Placed } from "../layout.ts";
import { canSpread, tooHot } from "./hot-keys.ts";
import { Ledger } from "./ledger.ts";
import { floorsOf, relieve } from "./relieve.ts";
import { HEAVY_KEYS_MAX, hotSlots, type Load, type Tally, totalOf, writeShareOf } from "./sample.ts";
import { spreadKeys, spreadOf } from "./spread.ts";

/** A key heavier than the mean slot, or a slot this many times as heavy, is remembered by itself. */
const HEAVY_SLOT = 3;
/** How far a change of shards may push the peak past what the rebalance reached. */
const DRIFT = 0.01;

/** Loads are fractions of the whole. */
export interface Tuning {
  readonly shards: readonly TunedShard[];
  /** By key hash. A heavy slot whose keys are unknown is listed by its first hash. */
  readonly heavy: readonly Tally[];
  /** How many of `heavy`, from the first, a later change may spread. None, if the rebalance spread none. */
  readonly spreadable: number;
  readonly writeShare: number;
  /** The most that any shard carried over the least it could. */
  readonly peak: number;
}

/** A row, not an object, because every version stores one for each shard. */
type TunedShard = readonly [
  id: string,
  /** The copies that it holds, and the slots that it owns, over what its weight is due. */
  copies: number,
  owned: number,
  /** The load of the slots that it owns, apart from `heavy`, over their fraction of the slots. */
  density: number,
  /** What it carries that the rest of the summary does not account for. */
  unexplained: number,
];

/** Six digits keep the JSON short, and still tell one slot from the next. */
function brief(value: number): number {
  return Number(value.toPrecision(6));
}

/** `layout` has the draft's table, which `ledger` has followed. `load` has the same number of slots. */
export function tuningOf(draft: Draft, layout: Layout, ledger: Ledger, load: Load, aim: number): Tuning {
  const { slots, slotBits } = draft;
  const total = totalOf(load);
  const meanSlot = total / slots;
  const heavy = load.keys.filter(([, count]) => count > meanSlot);
  const spreadable = layout.spread.length > 0 ? heavy.length : 0;
  const light = load.slots.slice();
  for (const [hash, count] of load.keys.slice(heavy.length)) light[hash >>> (32 - slotBits)]! += count;
  for (const [slot, count] of hotSlots({ ...load, slots: light, keys: [] }, HEAVY_KEYS_MAX - heavy.length)) {
    if (count <= HEAVY_SLOT * meanSlot) break;
    heavy.push([slot * 2 ** (32 - slotBits), count]);
    light[slot] = 0;
  }
  const summary = {
    heavy: heavy.map(([hash, count]): Tally => [hash, brief(count / total)]),
    spreadable,
    writeShare: brief(writeShareOf(load)),
    peak: brief(floorsOf(ledger).reduce((most, floor, i) => Math.max(most, ledger.carried[i]! / floor), aim)),
  };
  return withShards(
    summary,
    draft,
    layout,
    ledger,
    light.map((count) => count / total),
  );
}

/**
 * Follows a change of shards, which moved slots without regard to their load: replays the remembered load,
 * and relieves any shard that the change has overloaded.
 */
export function keepTuning(draft: Draft, spec: Spec, previous: Layout, tuning: Tuning): Placed {
  const { slots, slotBits, replicas, cells, before } = draft;
  const rows = new Map(tuning.shards.map((row) => [row[0], row]));
  const densities = previous.spec.shards.map(({ id }) => rows.get(id)?.[3] ?? 1);
  const load = replayed(draft, tuning, (slot) => densities[before.cells[draft.slotBefore(slot)]!]!);
  const layout = { ...previous, spec, table: { slotBits, replicas, cells } };
  const ledger = new Ledger(layout, load);
  spec.shards.forEach(({ id, weight }, shard) => {
    if (weight > 0) ledger.carried[shard]! += rows.get(id)?.[4] ?? 0;
  });

  if (draft.touched.length > 0) {
    const known = new Set(
      tuning.heavy.slice(0, canSpread(spec) ? tuning.spreadable : 0).map(([hash]) => hash),
    );
    spreadKeys(
      ledger,
      tooHot(ledger, () => 0).filter((hash) => known.has(hash)),
    );
    // A shard that inherits one hot slot may have to give up nearly all of its own.
    relieve(draft, ledger, tuning.peak + DRIFT, draft.touched.length + (2 * slots) / spec.shards.length);
  }
  const spread = spreadOf(ledger, spec);
  return {
    table: draft.toTable(),
    spread,
    tuning: withShards(tuning, draft, { ...layout, spread }, ledger, load.slots),
  };
}

type Summary = Omit<Tuning, "shards">;

function replayed(
  { slots, slotBits }: Draft,
  { heavy, writeShare }: Summary,
  density: (slot: number) => number,
): Load {
  const light = new Float32Array(slots);
  for (let slot = 0; slot < slots; slot++) light[slot] = density(slot) / slots;
  return { slotBits, slots: light, keys: heavy, variance: 0, writes: writeShare };
}

function withShards(
  summary: Summary,
  draft: Draft,
  layout: Layout,
  { carried }: Ledger,
  light: Float32Array,
): Tuning {
  const { slots, cells, held, owned } = draft;
  const { spec } = layout;
  const densities = new Float64Array(spec.shards.length);
  for (let slot = 0; slot < slots; slot++)
    densities[cells[slot]!]! += (light[slot]! * slots) / owned[cells[slot]!]!;
  const explained = new Ledger(
    layout,
    replayed(draft, summary, (slot) => densities[cells[slot]!]!),
  ).carried;
  const total = sum(carried);
  const due = dueOf(spec, slots);

  const shards = spec.shards.flatMap(({ id, weight, down }, i): TunedShard[] => {
    if (weight === 0) return [];
    // What a demoted shard lacks is not the load's doing, and must not outlast its return.
    const owns = down && spec.replicas > 1 ? 1 : owned[i]! / due.owners[i]!;
    const unexplained = Math.round((carried[i]! / total - explained[i]!) * 1e7) / 1e7;
    return [[id, brief(held[i]! / due.copies[i]!), brief(owns), brief(densities[i]!), unexplained || 0]];
  });
  return { ...summary, shards };
}
