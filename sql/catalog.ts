import { conflict } from "../origin/refusal.ts";
import type { Database, Tables } from "./database.ts";
import { oneAtATime } from "./waiting.ts";

/** One process's knowledge of the application's tables, which a migration may outdate at any time. */
export class Catalog {
  /** As they were last seen. */
  tables: Tables;
  readonly #refresh: () => Promise<void>;

  constructor(database: Database, tables: Tables) {
    this.tables = tables;
    this.#refresh = oneAtATime(async () => {
      if (!(await this.tables.isCurrent())) this.tables = await database.tables();
    });
  }

  async current(): Promise<Tables> {
    await this.#refresh();
    return this.tables;
  }

  /** The tables with which a move began. With `isChecked`, it makes sure that they are still so. */
  async at(stamp: string, isChecked = false): Promise<Tables> {
    const tables = this.tables.stamp === stamp && !isChecked ? this.tables : await this.current();
    if (tables.stamp === stamp) return tables;
    throw conflict("schema_changed", "the schema changed during the move, as by a migration or a TRUNCATE");
  }
}
