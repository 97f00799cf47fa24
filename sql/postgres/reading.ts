// Reads a move's rows at the source, with COPY.
import type pg from "pg";
import type { PoolClient } from "pg";
import { to as copyTo } from "pg-copy-streams";
import type { Cursor, Parts } from "../database.ts";
import { partOf } from "../frames.ts";
import { looseReferences, type Schema } from "../schema.ts";
import type { MovedTable, PgTable } from "./catalog.ts";
import { literal, rowsOf, scalarsOf } from "./connection.ts";
import { crossing, describeCrossing } from "./references.ts";
import { cellsOf, columnList, copyFormatOf, hasKeyIn, hasPrimaryKey, keyTextOf } from "./rows.ts";

const SNAPSHOT = "begin isolation level repeatable read read only";

/** One part for each table, parents first. */
export function readRows(pool: pg.Pool, schema: Schema<PgTable>, keys: readonly string[]): Parts {
  return inSnapshot(pool, async function* (client) {
    await client.query(SNAPSHOT);
    for (const table of schema.moved)
      yield copyOut(
        client,
        `select ${columnList(table)} from ${table.sql} t where ${hasKeyIn(table, "t", keys)}`,
        copyFormatOf(table),
      );
    for (const reference of looseReferences(schema)) {
      const { child, movedParent } = reference;
      if (!movedParent) continue;
      await refuseCrossing(client, crossing(reference, hasKeyIn(child, "c", keys)));
      await refuseCrossing(client, crossing(reference, hasKeyIn(movedParent, "p", keys)));
    }
  });
}

/** The moment, and then any changed rows: table, key, primary key, and cells, which are null for a row that is gone. */
export function readChanges(pool: pg.Pool, schema: Schema<PgTable>, { place, moment }: Cursor): Parts {
  const since = `${literal(moment)}::pg_snapshot`;
  const changes = `ringway.changes c where c.xid >= pg_snapshot_xmin(${since}) and not pg_visible_in_snapshot(c.xid, ${since})
    and (select state = 'leaving' and place <= ${place} from ringway.keys k where k.key = c.key)`;
  const changesOf = ({ oid }: MovedTable): string =>
    `(select distinct c.key, c.row_key from ${changes} and c.relation = ${oid})`;
  const isChanged = (table: MovedTable, alias: string): string =>
    `exists (select from ${changesOf(table)} d where ${hasPrimaryKey(table, alias, "d.row_key")})`;

  return inSnapshot(pool, async function* (client) {
    const [now] = await rowsOf<{ moment: string; tables: number[] }>(
      client,
      `${SNAPSHOT}; select pg_current_snapshot()::text as moment, array(select distinct c.relation from ${changes}) as tables`,
    );
    yield partOf(now?.moment ?? "");
    const changed = schema.moved.filter(({ oid }) => now?.tables.includes(oid));
    if (changed.length === 0) return;
    const selects = changed.map(
      (
        table,
      ) => `select ${schema.moved.indexOf(table)}, d.key, d.row_key, (select ${cellsOf(table, "t")} from ${table.sql} t
        where ${hasPrimaryKey(table, "t", "d.row_key")} and ${keyTextOf(table, "t")} = d.key) from ${changesOf(table)} d`,
    );
    yield copyOut(client, selects.join(" union all "));
    for (const reference of looseReferences(schema)) {
      const { child, movedParent } = reference;
      if (changed.includes(child)) await refuseCrossing(client, crossing(reference, isChanged(child, "c")));
      if (movedParent && changed.includes(movedParent))
        await refuseCrossing(client, crossing(reference, isChanged(movedParent, "p")));
    }
  });
}

async function* inSnapshot(pool: pg.Pool, read: (client: PoolClient) => Parts): Parts {
  const client = await pool.connect();
  let isWhole = false;
  try {
    yield* read(client);
    await client.query("commit");
    isWhole = true;
  } finally {
    client.release(!isWhole);
  }
}

function copyOut(client: PoolClient, select: string, format = "text"): AsyncIterable<Uint8Array> {
  // The connection reports its end to the stream, also after the reader has left.
  return client.query(copyTo(`copy (${select}) to stdout (format ${format})`)).on("error", () => {});
}

async function refuseCrossing(client: PoolClient, query: string | undefined): Promise<void> {
  const [found] = query ? await scalarsOf<string[]>(client, query) : [];
  if (found) throw new Error(describeCrossing(found));
}
