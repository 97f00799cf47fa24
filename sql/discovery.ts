// Finds the keys of rows that came in without passing the fence: before the setup, or with a new table.
import { conflict } from "../origin/refusal.ts";
import type { Tables } from "./database.ts";
import type { TableShard } from "./shard.ts";
import { atMost, oneAtATime } from "./waiting.ts";

export class Discovery {
  readonly #shard: TableShard;

  constructor(shard: TableShard) {
    this.#shard = shard;
  }

  readonly run = oneAtATime(async () => {
    const { catalog, database, state } = this.#shard;
    const tables = await catalog.current();
    if (this.#unscanned(tables).length === 0) return;
    await database.withWriters(1_000, async () => {
      await this.#shard.claim.catchUp();
      const unscanned = this.#unscanned(tables);
      let cursor: string | undefined;
      do {
        const { counts, next } = await tables.scan(unscanned, cursor);
        // No move took these rows along, so no sweep may delete them.
        await database.keys.changeAll(
          { states: ["left", "leftover", "spare"], keys: [...counts.keys()] },
          "stray",
        );
        cursor = next;
      } while (cursor !== undefined);
      await state.note(() => [["scanned", tables.fences]]);
    });
  });

  /** The tables, once it is sure that a move or a sweep would miss no row. */
  async requireKnown(waitMs = 2_000): Promise<Tables> {
    const { id, catalog, claim } = this.#shard;
    await atMost(waitMs, this.run());
    const { tables } = catalog;
    const [refusal] = tables.schema.refusals;
    if (refusal !== undefined) throw conflict("unsafe_schema", `at shard ${id}, ${refusal}`);
    if (this.#unscanned(tables).length > 0) await claim.catchUp();
    const [unscanned] = this.#unscanned(tables);
    if (unscanned !== undefined)
      throw conflict("scanning", `shard ${id} is still reading the keys of ${unscanned}`);
    return tables;
  }

  #unscanned({ fences }: Tables): string[] {
    const scanned = new Map(Object.entries(this.#shard.entry("scanned") ?? {}));
    return Object.keys(fences).filter((name) => fences[name] !== scanned.get(name));
  }
}
