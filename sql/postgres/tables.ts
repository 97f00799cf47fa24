import type pg from "pg";
import type { Cursor, Parts, Scanned, Size, Tables } from "../database.ts";
import type { Schema } from "../schema.ts";
import { type Shape, shapeOf } from "../shape.ts";
import { sleep } from "../waiting.ts";
import { type PgTable, readCatalogIn, STAMP } from "./catalog.ts";
import {
  codeOf,
  identifier,
  inTransaction,
  LOCK_NOT_AVAILABLE,
  literal,
  rowsOf,
  scalarOf,
  scalarsOf,
  textArray,
  withClient,
} from "./connection.ts";
import { type Block, blocksOf, earlyIdWarnings, lastValuesOf, whyNearlyFull } from "./id-blocks.ts";
import {
  type Installed,
  type Inventory,
  inventoryOf,
  isFenced,
  planFences,
  readInstalled,
  type Step,
} from "./install.ts";
import { readChanges, readRows } from "./reading.ts";
import { hasKeyIn, keyArray, keyOf, keyTextOf } from "./rows.ts";

/** 16 MB with the usual page size. */
const SCAN_PAGES = 2_000;
const LIST_WAIT_MS = 10;
const LIST_GAP_MS = 100;
const MEASURE_MS = 3_000;

interface Found extends Installed, Inventory {
  readonly stamp: string;
  readonly version: string;
  readonly steps: readonly Step[];
}

export class PgTables implements Tables {
  readonly schema: Schema<PgTable>;
  readonly shape: Shape;
  readonly stamp: string;
  readonly fences: Readonly<Record<string, string>>;
  readonly database: string;
  readonly idBlock: number | undefined;
  readonly blocks: readonly Block[];
  /** What tables that are new still lack. */
  readonly steps: readonly Step[];
  readonly #pool: pg.Pool;

  private constructor(pool: pg.Pool, { id, idBlock, schema, loose, stamp, version, steps }: Found) {
    this.#pool = pool;
    this.schema = schema;
    this.shape = shapeOf(schema, `PostgreSQL ${version}`);
    this.stamp = stamp;
    this.fences = Object.fromEntries(
      schema.moved
        .flatMap(({ leaves }) => leaves)
        .flatMap(({ name, fence }) => (fence ? [[name, fence.version]] : [])),
    );
    this.database = id;
    this.idBlock = idBlock;
    this.blocks = idBlock === undefined ? [] : blocksOf(schema, loose, idBlock);
    this.steps = steps;
  }

  static async read(pool: pg.Pool): Promise<PgTables> {
    const found = await withClient(pool, (client) =>
      inTransaction(client, "set transaction isolation level repeatable read", async (): Promise<Found> => {
        const installed = await readInstalled(client);
        if (!installed) throw new Error('this database is not set up. Run "ringway agent setup" first');
        const stamp = await scalarOf(client, STAMP);
        const version = await scalarOf(client, "select current_setting('server_version_num')::int / 10000");
        const { schema, loose } = inventoryOf(await readCatalogIn(client), installed.rules);
        const { steps, refusals } = await planFences(client, { schema, loose }, installed.idBlock);
        const unfenced = schema.moved
          .filter((table) => !isFenced(table))
          .map(({ name }) => `table ${name} has no fence yet`);
        return {
          ...installed,
          loose,
          stamp,
          version,
          steps,
          schema: { ...schema, refusals: [...schema.refusals, ...refusals, ...unfenced] },
        };
      }),
    );
    return new PgTables(pool, found);
  }

  async warnings(): Promise<string[]> {
    const owned = this.blocks.filter(({ sequence }) => sequence.isOwned);
    const lastValues = owned.length > 0 ? await lastValuesOf(this.#pool, owned) : [];
    return [
      ...owned.flatMap((block, i) => whyNearlyFull(block, lastValues[i] ?? 0n) ?? []),
      ...(await earlyIdWarnings(this.#pool)),
    ];
  }

  async isCurrent(): Promise<boolean> {
    const { rows } = await this.#pool.query({ name: "stamp", text: STAMP });
    return rows[0].md5 === this.stamp && this.steps.length === 0;
  }

  async present(keys: readonly string[]): Promise<string[]> {
    const selects = this.schema.moved.map(
      (table) =>
        `select k::text collate "C" from unnest(${keyArray(table, keys)}) k where exists (select from ${table.sql} t where ${keyOf(table, "t")} = k)`,
    );
    return keys.length === 0 || selects.length === 0 ? [] : scalarsOf(this.#pool, selects.join(" union "));
  }

  async measure(keys: readonly string[], recordsMax: number): Promise<Size> {
    const total = { records: 0, bytes: 0, isSampled: false };
    for (const table of keys.length > 0 ? this.schema.moved : []) {
      const rows = `select * from ${table.sql} t where ${hasKeyIn(table, "t", keys)}`;
      // Column by column, so that no large value is fetched.
      const bytes = table.columns
        .map(({ name }) => `coalesce(pg_column_size(t.${identifier(name)}), 0)::bigint`)
        .join(" + ");
      const [read] = await rowsOf<{ records: number; bytes: number }>(
        this.#pool,
        `set local statement_timeout = ${MEASURE_MS};
        select count(*)::float8 as records, coalesce(sum(${bytes}), 0)::float8 as bytes from (${rows} limit ${recordsMax}) t`,
      );
      if (!read?.records) continue;
      const plan =
        read.records < recordsMax
          ? undefined
          : await scalarOf<[{ Plan: { "Plan Rows": number } }]>(this.#pool, `explain (format json) ${rows}`);
      const records = Math.max(read.records, plan?.[0].Plan["Plan Rows"] ?? 0);
      total.records += records;
      total.bytes += (read.bytes * records) / read.records;
      total.isSampled ||= plan !== undefined;
    }
    return total;
  }

  /** By pages, which needs no index. A row that is written meanwhile may be missed, but the fence has seen its key. */
  async scan(names: readonly string[], cursor?: string): Promise<Scanned> {
    const leaves = this.schema.moved
      .flatMap((table) => table.leaves.map((leaf) => ({ ...leaf, table })))
      .filter(({ name }) => names.includes(name))
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    const [from, page] = JSON.parse(cursor ?? '["", 0]') as [string, unknown];
    const [leaf, following] = leaves.filter(({ name }) => name >= from);
    if (!leaf) return { counts: new Map(), table: "" };
    const first = leaf.name === from && Number.isSafeInteger(page) ? Number(page) : 0;
    const [found] = await rowsOf<{ counts: [string, number][]; unlisted: string[]; is_last: boolean }>(
      this.#pool,
      `with found as (select ${keyTextOf(leaf.table, "t")} as key, count(*) from only ${leaf.sql} t
        where ctid >= '(${first},0)' and ctid < '(${first + SCAN_PAGES},0)' and ${keyOf(leaf.table, "t")} is not null group by 1)
      select array(select json_build_array(key, count) from found) as counts,
        array(select key from found f where not exists (select from ringway.keys k where k.key = f.key)) as unlisted,
        pg_relation_size(${literal(leaf.sql)}) / current_setting('block_size')::int <= ${first + SCAN_PAGES} as is_last`,
    );
    await this.#list(found?.unlisted ?? []);
    const next = found?.is_last ? following && [following.name, 0] : [leaf.name, first + SCAN_PAGES];
    return { counts: new Map(found?.counts), table: leaf.table.name, next: next && JSON.stringify(next) };
  }

  /** An open transaction may be adding one of them. While this waits for it, writers of the others wait too. */
  async #list(keys: readonly string[]): Promise<void> {
    while (keys.length > 0) {
      try {
        await this.#pool.query(
          `set local lock_timeout = ${LIST_WAIT_MS}; insert into ringway.keys (key) select unnest(${textArray(keys)}) on conflict do nothing`,
        );
        return;
      } catch (error) {
        if (codeOf(error) !== LOCK_NOT_AVAILABLE) throw error;
      }
      if (keys.length === 1) await sleep(LIST_GAP_MS);
      else {
        await this.#list(keys.slice(0, keys.length >> 1));
        keys = keys.slice(keys.length >> 1);
      }
    }
  }

  readRows(keys: readonly string[]): Parts {
    return readRows(this.#pool, this.schema, keys);
  }

  readChanges(cursor: Cursor): Parts {
    return readChanges(this.#pool, this.schema, cursor);
  }
}
