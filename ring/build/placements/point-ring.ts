import type { Shard } from "../../spec.ts";
import { cellsFor, type Table } from "../../table.ts";
import { sum } from "../balanced/shares.ts";
import { pointTable } from "../points.ts";

/** How a classic ring gives each shard its points. */
export interface PointScheme {
  /** The number of points for each shard. */
  counts(shards: readonly Shard[]): number[];
  fill(label: string, points: Uint32Array): void;
}

const SHARD_VALUES = 2 ** 16;

export function labelOf(shard: Shard): string {
  return shard.label ?? shard.id;
}

/** Where points are equal, the shard that is listed first wins. */
export function pointRing(shards: readonly Shard[], scheme: PointScheme): Table {
  const counts = scheme.counts(shards);
  // A point and its shard fit one double, which sorts natively.
  const entries = new Float64Array(sum(counts));
  let filled = 0;
  shards.forEach((shard, index) => {
    const own = new Uint32Array(counts[index]!);
    scheme.fill(labelOf(shard), own);
    for (const point of own) entries[filled++] = point * SHARD_VALUES + index;
  });
  entries.sort();

  const points = new Uint32Array(entries.length);
  const cells = new (cellsFor(shards.length))(entries.length);
  let kept = 0;
  for (const entry of entries) {
    const point = Math.floor(entry / SHARD_VALUES);
    if (kept > 0 && points[kept - 1] === point) continue;
    points[kept] = point;
    cells[kept++] = entry - point * SHARD_VALUES;
  }
  return pointTable(points.subarray(0, kept), cells.subarray(0, kept));
}
