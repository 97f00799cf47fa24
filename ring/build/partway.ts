import type { Shard } from "../spec.ts";
import { type Cells, cellsFor, slotCount, type Table } from "../table.ts";
import { indexById, inTableOrder, type Layout } from "./layout.ts";
import { arcEnd, HASH_SPACE, type Move } from "./moves.ts";
import { pointTable } from "./points.ts";

/** A hash range and the holders that it is to have. */
export type Reassignment = Pick<Move, "start" | "end" | "to">;

/**
 * The live layout with some ranges given to new holders: one step towards `target`, and a whole, valid ring.
 * Ranges do not overlap, and between two slot tables they are whole slots of the larger.
 */
export function partway(live: Layout, target: Layout, ranges: readonly Reassignment[]): Layout {
  const shards = inTableOrder(withReceivers(live, target, ranges), live.spec.placement);
  const indexes = indexById(shards);
  const replicas = ranges.reduce((most, range) => Math.max(most, range.to.length), live.table.replicas);
  const renumbered = live.spec.shards.map((shard) => indexes.get(shard.id)!);

  const points = live.table.points || target.table.points ? mergedPoints(live.table, ranges) : undefined;
  const slotBits = Math.max(live.table.slotBits, target.table.slotBits);
  const slots = points?.length ?? 2 ** slotBits;
  const cells: Cells = new (cellsFor(shards.length))(slots * replicas);
  const table: Table = points ? pointTable(points, cells) : { slotBits, replicas, cells };

  const pending = ranges.toSorted((a, b) => b.start - a.start);
  const liveSlots = slotCount(live.table);
  for (let slot = 0, liveArc = 0; slot < slots; slot++) {
    const end = arcEnd(table, slot);
    while (arcEnd(live.table, liveArc) < end) liveArc++;
    while (pending.length > 0 && pending.at(-1)!.end < end) pending.pop();
    const range = pending.at(-1);
    for (let replica = 0; replica < replicas; replica++) {
      const column = replica < live.table.replicas ? replica : 0;
      cells[replica * slots + slot] =
        range !== undefined && range.start <= end
          ? indexes.get(range.to[replica] ?? range.to[0]!)!
          : renumbered[live.table.cells[column * liveSlots + (liveArc % liveSlots)]!]!;
    }
  }
  const { slotBits: _, ...rules } = live.spec;
  return { ...live, spec: { ...rules, replicas, shards }, table, partial: true };
}

/** The live shards and those that now get their first slots. A holder always has a weight. */
function withReceivers(live: Layout, target: Layout, ranges: readonly Reassignment[]): Shard[] {
  const receivers = new Set(ranges.flatMap((range) => range.to));
  const shards = new Map(live.spec.shards.map((shard) => [shard.id, shard]));
  for (const shard of target.spec.shards) {
    if (receivers.has(shard.id) && !shards.get(shard.id)?.weight) shards.set(shard.id, shard);
  }
  return [...shards.values()];
}

function mergedPoints(table: Table, ranges: readonly Reassignment[]): Uint32Array {
  const ends = [HASH_SPACE - 1];
  for (let arc = 0; arc < slotCount(table); arc++) ends.push(arcEnd(table, arc));
  for (const { start, end } of ranges) ends.push(start > 0 ? start - 1 : end, end);
  return Uint32Array.from(ends)
    .sort()
    .filter((point, i, all) => point !== all[i - 1]);
}
