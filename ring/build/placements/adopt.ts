import { SLOT_BITS_MAX, SLOT_BITS_MIN } from "../../limits.ts";
import type { Spec } from "../../spec.ts";
import { cellsFor, slotCount, slotOf } from "../../table.ts";
import type { Layout } from "../layout.ts";

/** Rounding a point to a slot's edge moves a quarter of a slot on average, so this keeps it under 1% of keys. */
const SLOTS_PER_POINT = 32;

/** A layout of arcs, redrawn as the slot table that agrees with it on the most keys, for `balanced` to edit. */
export function asSlots(layout: Layout, next: Spec): Layout {
  const arcs = layout.table;
  const arcCount = slotCount(arcs);
  const wantedBits = Math.ceil(Math.log2(arcCount * SLOTS_PER_POINT));
  const slotBits = next.slotBits ?? Math.min(SLOT_BITS_MAX, Math.max(SLOT_BITS_MIN, wantedBits));
  const slots = 2 ** slotBits;
  const { replicas } = arcs;
  const cells = new (cellsFor(layout.spec.shards.length))(slots * replicas);
  for (let slot = 0; slot < slots; slot++) {
    const middle = (2 * slot + 1) << (31 - slotBits);
    const arc = slotOf(arcs, middle);
    for (let replica = 0; replica < replicas; replica++) {
      cells[replica * slots + slot] = arcs.cells[replica * arcCount + arc]!;
    }
  }
  return { ...layout, table: { slotBits, replicas, cells } };
}
