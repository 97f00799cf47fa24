import type { Spec, SpreadKey } from "../spec.ts";
import { isOrdered, type Layout } from "./layout.ts";
import { place } from "./place.ts";
import type { Wanted } from "./spec/resolve.ts";

/**
 * The table is edited only when something that places keys has changed, so a new URL or a `down` mark
 * moves nothing whatever state the table is in. `settle` also finishes a `partial` table.
 */
export function nextLayout({ spec, pins }: Wanted, previous: Layout | undefined, settle: boolean): Layout {
  const spread = previous ? survivingSpread(previous, spec) : [];
  if (previous && placesAlike(previous, spec) && !(settle && previous.partial)) {
    const { table, tuning, partial } = previous;
    return { spec, pins, spread, table, tuning, partial };
  }
  return { spec, pins, spread, ...place(spec, previous) };
}

/** Whether `spec` asks for the table that `layout` was built for. */
export function placesAlike({ spec: built, table }: Layout, spec: Spec): boolean {
  const byLabel = isOrdered(spec.placement);
  return (
    built.placement === spec.placement &&
    built.replicas === spec.replicas &&
    (spec.slotBits ?? table.slotBits) === table.slotBits &&
    (spec.placement !== "rendezvous" || (built.seed === spec.seed && built.slotBits === spec.slotBits)) &&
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
  const { hash, seed } = previous.spec;
  if (previous.spread.length === 0 || spec.mode === "store" || spec.hash !== hash || spec.seed !== seed)
    return [];
  const weighted = new Set(spec.shards.filter((shard) => shard.weight > 0).map((shard) => shard.id));
  return previous.spread
    .map((key) => ({ ...key, shards: key.shards.filter((id) => weighted.has(id)) }))
    .filter((key) => key.shards.length > 1);
}
