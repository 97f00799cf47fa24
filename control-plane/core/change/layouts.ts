// Comparing two layouts, and making one layout's change to another.
import { dequal } from "dequal/lite";
import { rekeyingFields, specChanges, withChanges } from "../../../ring/build/difference.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { movesBetween } from "../../../ring/build/moves.ts";
import { nextLayout, placesAlike } from "../../../ring/build/next-layout.ts";
import { type PinChange, type Plan, pinChanges } from "../../../ring/build/plan.ts";
import { checked, type Wanted } from "../../../ring/build/spec/resolve.ts";

/** Makes the difference between `from` and `to` on `onto`. */
export function carry(from: Layout, to: Layout, onto: Layout): Layout {
  const spec = withChanges(onto.spec, specChanges(from.spec, to.spec));
  return nextLayout(checked({ spec, pins: withPins(onto.pins, pinChanges(from, to)) }, onto), onto, false);
}

export function withPins(
  pins: Layout["pins"],
  changes: readonly Pick<PinChange, "key" | "pin">[],
): Layout["pins"] {
  if (changes.length === 0) return pins;
  const next = new Map(pins);
  for (const { key, pin } of changes) {
    if (pin === null) next.delete(key);
    else next.set(key, pin);
  }
  return next;
}

/** Whether `wanted` puts every key where `layout` does, and for a store, reads and writes it alike. */
export function asksFor(layout: Layout, { spec, pins }: Wanted): boolean {
  return (
    placesAlike(layout, spec) &&
    (spec.mode === "cache" || (layout.spec.writes === spec.writes && layout.spec.reads === spec.reads)) &&
    layout.spec.onUnpinned === spec.onUnpinned &&
    rekeyingFields(layout.spec, spec).length === 0 &&
    pins.size === layout.pins.size &&
    (pins === layout.pins || [...pins].every(([key, id]) => layout.pins.get(key) === id))
  );
}

export function tablesDiffer(before: Layout, after: Layout): boolean {
  return !movesBetween(before, after).next().done;
}

export function sameLayout(before: Layout, after: Layout, plan: Plan): boolean {
  const [old, next] = [before.table, after.table];
  return (
    plan.changes.length === 0 &&
    plan.pinCount === 0 &&
    before.spec.shards.every((shard, i) => shard.id === after.spec.shards[i]?.id) &&
    dequal([before.spread, before.tuning, before.partial], [after.spread, after.tuning, after.partial]) &&
    (old === next || (sameNumbers(old.cells, next.cells) && sameNumbers(old.points, next.points)))
  );
}

function sameNumbers(a: ArrayLike<number> = [], b: ArrayLike<number> = []): boolean {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return i === a.length && i === b.length;
}

/** Why the change is too large to make without force, if it is. */
export function sizeDangers(before: Layout, after: Layout, plan: Plan): string[] {
  if (plan.rekeyedBy.length > 0) return [`A new ${plan.rekeyedBy.join(" and ")} counts as moving every key.`];
  if (plan.moved > 0.5) return [`The change would move ${(plan.moved * 100).toFixed(1)}% of the keys.`];
  if (after.spec.onUnpinned === "hash") return [];
  if (before.spec.mode === "store" && before.spec.onUnpinned === "hash")
    return [
      "Every key without a pin would be rejected, and its place forgotten. Pin each key that has data first.",
    ];
  const dropped = droppedPins(before, after).length;
  return dropped > before.pins.size / 2
    ? [`The change would unpin, and so reject, ${dropped} of ${before.pins.size} keys.`]
    : [];
}

export function droppedPins(before: Layout, after: Layout): string[] {
  return before.pins === after.pins ? [] : [...before.pins.keys()].filter((key) => !after.pins.has(key));
}
