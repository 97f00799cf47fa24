import type { Layout } from "../../../ring/build/layout.ts";
import { refuseIfAny } from "../../../ring/build/spec/fields.ts";
import { parseSpec } from "../../../ring/build/spec/schema.ts";
import { slotCount } from "../../../ring/table.ts";

/** A layout that may have come from a backup is checked before any router sees it. */
export function checkStored(layout: Layout): Layout {
  const { spec, table, pins, spread } = layout;
  parseSpec(spec);
  const ids = new Set(spec.shards.map((shard) => shard.id));
  const isWhole =
    table.replicas === spec.replicas &&
    slotCount(table) === (table.points?.length ?? 2 ** table.slotBits) &&
    table.cells.every((cell) => cell < spec.shards.length) &&
    [...pins.values(), ...spread.flatMap((key) => key.shards)].every((id) => ids.has(id));
  refuseIfAny(isWhole ? [] : [{ pointer: "", detail: "the stored table does not match its spec" }]);
  return layout;
}
