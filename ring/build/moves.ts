// What differs between two layouts, by hash range, so that tables of any size and kind compare.
import { holdersOf, slotCount, type Table } from "../table.ts";
import { indexById, type Layout } from "./layout.ts";

export const HASH_SPACE = 2 ** 32;

export interface Move {
  /** In the later table. */
  readonly slot: number;
  /** The first and the last hash of the range. */
  readonly start: number;
  readonly end: number;
  /** The holders' ids, owner first. */
  readonly from: string[];
  readonly to: string[];
}

/** The last hash of arc `arc`. A table of points has one arc more than slots: the one that wraps to slot 0. */
export function arcEnd({ points, slotBits }: Table, arc: number): number {
  if (points === undefined) return (arc + 1) * (1 << (32 - slotBits)) - 1;
  return arc < points.length ? points[arc]! : HASH_SPACE - 1;
}

/** Every range whose owner or set of holders differs, in ascending order. */
export function* movesBetween(before: Layout, after: Layout): Generator<Move> {
  const [oldShards, newShards] = [before.spec.shards, after.spec.shards];
  const [oldTable, newTable] = [before.table, after.table];
  if (oldTable === newTable && oldShards.every((shard, i) => shard.id === newShards[i]?.id)) return;
  const indexes = indexById(newShards);
  const renumbered = Int32Array.from(oldShards, (shard) => indexes.get(shard.id) ?? -1);

  const nextUnequal = unequalRanges(oldTable, newTable, renumbered);
  for (let range = nextUnequal(); range; range = nextUnequal()) {
    const from = holdersOf(oldTable, range.oldSlot).map((index) => oldShards[index]!.id);
    const to = holdersOf(newTable, range.slot).map((index) => newShards[index]!.id);
    if (from[0] === to[0] && from.length === to.length && from.every((id) => to.includes(id))) continue;
    yield { slot: range.slot, start: range.start, end: range.end, from, to };
  }
}

interface Range {
  start: number;
  end: number;
  oldSlot: number;
  slot: number;
}

/** Walks both tables at once. A plain loop, not a generator: it passes a million equal slots for each change. */
function unequalRanges(before: Table, after: Table, renumbered: Int32Array): () => Range | undefined {
  const [oldSlots, newSlots] = [slotCount(before), slotCount(after)];
  const [oldCells, newCells] = [before.cells, after.cells];
  const replicas = before.replicas === after.replicas ? after.replicas : 0;
  const equal = (oldSlot: number, slot: number): boolean => {
    for (let replica = 0; replica < replicas; replica++) {
      if (renumbered[oldCells[replica * oldSlots + oldSlot]!] !== newCells[replica * newSlots + slot])
        return false;
    }
    return replicas > 0;
  };
  const aligned = !before.points && !after.points && oldSlots === newSlots;
  let [oldArc, newArc, next] = [0, 0, 0];

  return () => {
    if (aligned) {
      while (newArc < newSlots && equal(newArc, newArc)) newArc++;
      oldArc = newArc;
      next = newArc * (HASH_SPACE / newSlots);
    }
    for (let start = next; start < HASH_SPACE; ) {
      const oldEnd = arcEnd(before, oldArc);
      const newEnd = arcEnd(after, newArc);
      const oldSlot = oldArc < oldSlots ? oldArc : 0;
      const slot = newArc < newSlots ? newArc : 0;
      const end = Math.min(oldEnd, newEnd);
      if (oldEnd === end) oldArc++;
      if (newEnd === end) newArc++;
      // Equal points leave an empty arc.
      if (end >= start && !equal(oldSlot, slot)) {
        next = end + 1;
        return { start, end, oldSlot, slot };
      }
      start = end + 1;
    }
    return undefined;
  };
}

/** Each shard's fraction of all slot copies, and of all owners. */
export function sharesOf({ spec, table }: Layout): { copies: Float64Array; owned: Float64Array } {
  const { cells, points, replicas } = table;
  const slots = slotCount(table);
  const copies = new Float64Array(spec.shards.length);
  let owned = copies;
  for (let replica = 0; replica < replicas; replica++) {
    const column = cells.subarray(replica * slots, (replica + 1) * slots);
    if (points) {
      let previous = points[slots - 1]! - HASH_SPACE;
      for (let slot = 0; slot < slots; slot++) {
        copies[column[slot]!]! += (points[slot]! - previous) / HASH_SPACE;
        previous = points[slot]!;
      }
    } else {
      const share = 1 / slots;
      for (let slot = 0; slot < slots; slot++) copies[column[slot]!]! += share;
    }
    if (replica === 0) owned = copies.slice();
  }
  return { copies: copies.map((sum) => sum / replicas), owned };
}
