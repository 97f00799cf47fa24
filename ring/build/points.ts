import { SLOT_BITS_MAX } from "../limits.ts";
import type { Cells, Table } from "../table.ts";

/** A table of arcs. Its index has about one entry per point, so a lookup takes constant expected time. */
export function pointTable(points: Uint32Array, cells: Cells): Table {
  const slotBits = Math.min(SLOT_BITS_MAX, Math.max(1, Math.ceil(Math.log2(points.length))));
  const index = new Uint32Array(2 ** slotBits);
  let slot = 0;
  for (let top = 0; top < index.length; top++) {
    while (slot < points.length && points[slot]! >>> (32 - slotBits) < top) slot++;
    index[top] = slot;
  }
  return { slotBits, replicas: cells.length / points.length, cells, points, index };
}
