import { avalanche } from "./hash/murmur3.ts";
import type { Table } from "./table.ts";

/** A walk of a sixteenth of the table meets a shard of average weight six times or more. */
const WALK_SHIFT = 4;

/**
 * The failover order past a slot's holders: the owners of other slots, reached by double hashing.
 * Shards turn up in proportion to their weight. The walk may repeat a shard, and may miss a light one.
 */
export function* probe(table: Table, slot: number): Generator<number> {
  const mask = (1 << table.slotBits) - 1;
  const stride = strideOf(slot);
  for (let at = slot, steps = (mask + 1) >>> WALK_SHIFT; steps > 0; steps--) {
    at = (at + stride) & mask;
    yield table.cells[at]!;
  }
}

/** Odd, so a walk never meets a slot twice. */
export function strideOf(slot: number): number {
  return avalanche(slot + 1) | 1;
}
