import type { Spec, SpreadKey } from "../spec.ts";
import { rekeyingFields } from "./difference.ts";
import { isOrdered, type Layout } from "./layout.ts";
import { place } from "./place.ts";
import type { Wanted } from "./spec/resolve.ts";

/**
 * The table is edited only when something that places keys has changed, so a new URL or a `down` mark
 * moves nothing whatever state the table is in. `settle` also finishes a `partial` table.
 */
export function nextLayout({ spec, pins }: Wanted, previous: Layout | undefined, settle: boolean): Layout {
  if (!previous) return { spec, pins, spread: [], ...place(spec) };
  // What was learnt of the load says nothing about other keys.
  const isRekeyed = rekeyingFields(previous.spec, spec).some((field) => field !== "mode");
  const spread = isRekeyed || spec.mode === "store" ? [] : survivingSpread(previous, spec);
  const tuning = isRekeyed ? undefined : previous.tuning;
  const isUnfinished = (settle && previous.partial) || tuning !== previous.tuning;
  if (placesAlike(previous, spec) && !isUnfinished) {
    return { spec, pins, spread, tuning, table: previous.table, partial: previous.partial };
  }
  return { spec, pins, spread, ...place(spec, { ...previous, spread, tuning }) };
}

/** Whether `spec` asks for the table that `layout` was built for. */
export function placesAlike({ spec: built, table }: Layout, spec: Spec): boolean {
  const byLabel = isOrdered(spec.placement);
  return (
    built.placement === spec.placement &&
    built.replicas === spec.replicas &&
    (spec.slotBits ?? table.slotBits) === table.slotBits &&
    built.shards.length === spec.shards.length &&
    built.shards.every(({ id, weight, zone, label }, i) => {
      const shard = spec.shards[i]!;
      return (
        id === shard.id &&
        weight === shard.weight &&
        zone === shard.zone &&
        (!byLabel || label === shard.label)
      );
    })
  );
}

function survivingSpread(previous: Layout, spec: Spec): SpreadKey[] {
  if (previous.spread.length === 0) return [];
  const weighted = new Set(spec.shards.filter((shard) => shard.weight > 0).map((shard) => shard.id));
  return previous.spread
    .map((key) => ({ ...key, shards: key.shards.filter((id) => weighted.has(id)) }))
    .filter((key) => key.shards.length > 1);
}
