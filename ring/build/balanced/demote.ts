import { slotCount, type Table } from "../../table.ts";
import type { Layout } from "../layout.ts";

/** Gives each slot that a shard owns to another of its holders. A slot with no usable one stays as it is. */
export function demote({ spec, table }: Layout, shardId: string, unusable: ReadonlySet<string>): Table {
  const { shards } = spec;
  const demoted = shards.findIndex(({ id }) => id === shardId);
  const cells = table.cells.slice();
  const slots = slotCount(table);
  const owned = new Int32Array(shards.length);
  for (const owner of cells.subarray(0, slots)) owned[owner]!++;

  const fullness = (cell: number): number => (owned[cells[cell]!]! + 1) / shards[cells[cell]!]!.weight;
  for (
    let slot = cells.indexOf(demoted);
    slot !== -1 && slot < slots;
    slot = cells.indexOf(demoted, slot + 1)
  ) {
    let heir = slot;
    for (let cell = slot + slots; cell < cells.length; cell += slots) {
      if (cells[cell] === demoted || unusable.has(shards[cells[cell]!]!.id)) continue;
      if (heir === slot || fullness(cell) < fullness(heir)) heir = cell;
    }
    cells[slot] = cells[heir]!;
    cells[heir] = demoted;
    owned[cells[slot]!]!++;
  }
  return { ...table, cells };
}
