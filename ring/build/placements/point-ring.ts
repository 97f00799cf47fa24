import type { Shard } from "../../spec.ts";
import { type Cells, cellsFor, type Table } from "../../table.ts";
import { sum } from "../balanced/shares.ts";
import { pointTable } from "../points.ts";

/** How a classic ring gives each shard its points. */
export interface PointScheme {
  /** The number of points for each shard. */
  counts(shards: readonly Shard[]): number[];
  fill(label: string, points: Uint32Array): void;
}

const DIGIT_BITS = 11;
const DIGIT_MASK = (1 << DIGIT_BITS) - 1;

interface Entries {
  readonly points: Uint32Array;
  readonly cells: Cells;
}

export function labelOf(shard: Shard): string {
  return shard.label ?? shard.id;
}

/** Where points are equal, the shard that is listed first wins. */
export function pointRing(shards: readonly Shard[], scheme: PointScheme): Table {
  const counts = scheme.counts(shards);
  const total = sum(counts);
  const empty = (): Entries => ({
    points: new Uint32Array(total),
    cells: new (cellsFor(shards.length))(total),
  });
  const listed = empty();
  let filled = 0;
  shards.forEach((shard, index) => {
    const end = filled + counts[index]!;
    scheme.fill(labelOf(shard), listed.points.subarray(filled, end));
    listed.cells.fill(index, filled, end);
    filled = end;
  });

  const { points, cells } = sorted(listed, empty());
  let kept = 0;
  for (let i = 0; i < total; i++) {
    if (kept > 0 && points[kept - 1] === points[i]) continue;
    points[kept] = points[i]!;
    cells[kept++] = cells[i]!;
  }
  return pointTable(points.subarray(0, kept), cells.subarray(0, kept));
}

/** A radix sort: stable, as ties need, and several times faster than the built-in on a million points. */
function sorted(from: Entries, to: Entries): Entries {
  for (let shift = 0; shift < 32; shift += DIGIT_BITS) {
    const { points, cells } = from;
    const starts = new Uint32Array(DIGIT_MASK + 2);
    for (let i = 0; i < points.length; i++) starts[((points[i]! >>> shift) & DIGIT_MASK) + 1]!++;
    for (let digit = 1; digit < starts.length; digit++) starts[digit]! += starts[digit - 1]!;
    for (let i = 0; i < points.length; i++) {
      const place = starts[(points[i]! >>> shift) & DIGIT_MASK]!++;
      to.points[place] = points[i]!;
      to.cells[place] = cells[i]!;
    }
    [from, to] = [to, from];
  }
  return from;
}
