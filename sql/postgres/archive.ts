// Takes a tenant's rows out of the live tables, keeps them for a day, and brings them back.
import type pg from "pg";
import type { Removal } from "../database.ts";
import { childrenOf, looseReferences, type Schema } from "../schema.ts";
import type { MovedTable, PgTable } from "./catalog.ts";
import { identifier, literal, rowsOf, scalarOf, scalarsOf, textArray } from "./connection.ts";
import { crossing, describeCrossing } from "./references.ts";
import { asOne, cellsOf, hasKeyIn, insertInto, keyTextOf, storedColumns } from "./rows.ts";
import { EVENTS, type Session } from "./session.ts";
import { LOCKED_ROWS } from "./writing.ts";

const STEP_ROWS = 5_000;

interface Deletion {
  readonly table: MovedTable;
  readonly statement: string;
}

/** Children first, so that nothing is left for a cascade. */
export async function removeRows(
  session: Session,
  schema: Schema<PgTable>,
  keys: readonly string[],
  { archives, forMs = Infinity }: Removal,
): Promise<boolean> {
  const deadline = performance.now() + forMs;
  for (const { tables, isCircular } of schema.groups.toReversed()) {
    if (!(await hasRows(session, tables, keys))) continue;
    const children = childrenOf(schema, tables);
    // A cascade fires the statement triggers of a child, even for no rows.
    const cascades = session.triggersOf(session.isReplica ? [] : children, EVENTS.delete | EVENTS.update);
    const triggers = [...new Set([...session.triggersOf(tables, EVENTS.delete), ...cascades])];
    const remove = (deletions: readonly Deletion[]): Promise<number> =>
      session.without(triggers, () => deleteRows(session, schema, deletions, archives));

    if (isCircular && !session.isReplica) {
      for (const some of triggers.length > 0 ? keys.map((key) => [key]) : [keys])
        await remove(
          tables.map((table) => ({
            table,
            statement: `delete from ${table.sql} t where ${hasKeyIn(table, "t", some)}`,
          })),
        );
      continue;
    }
    const limit = triggers.length > 0 ? LOCKED_ROWS : STEP_ROWS;
    for (const table of tables) {
      for (const { sql } of table.leaves) {
        const some = `array(select ctid from only ${sql} t where ${hasKeyIn(table, "t", keys)} limit ${limit})`;
        while (
          (await remove([{ table, statement: `delete from only ${sql} t where ctid = any (${some})` }])) ===
          limit
        )
          if (performance.now() > deadline) return false;
      }
    }
  }
  return true;
}

function hasRows(
  { client }: Session,
  tables: readonly MovedTable[],
  keys: readonly string[],
): Promise<boolean> {
  const looks = tables.map(
    (table) => `exists (select from ${table.sql} t where ${hasKeyIn(table, "t", keys)})`,
  );
  return scalarOf<boolean>(client, `select ${looks.join(" or ")}`);
}

async function deleteRows(
  { client }: Session,
  schema: Schema<PgTable>,
  deletions: readonly Deletion[],
  archives: boolean,
): Promise<number> {
  const steps = deletions.flatMap(({ table, statement }, i) => {
    const names = textArray(storedColumns(table).map(({ name }) => name));
    const archive = `insert into ringway.archive (left_at, key, table_name, cells)
      select k.changed_at, k.key, ${literal(table.name)}, jsonb_object(${names}, ${cellsOf(table, "t")})
      from gone${i} t left join ringway.keys k on k.key = ${keyTextOf(table, "t")}`;
    return [`gone${i} as (${statement} returning t.*)`, ...(archives ? [`kept${i} as (${archive})`] : [])];
  });
  // The statement sees the children as they were before any cascade.
  const crossings = deletions.flatMap(({ table }, i) =>
    looseReferences(schema).flatMap((reference) =>
      reference.movedParent === table ? `(${crossing(reference, "true", `gone${i}`)})` : [],
    ),
  );
  const [result] = await rowsOf<{ count: number; crossing: string[] | null }>(
    client,
    // Either scan would pass over all the rows that earlier steps have deleted.
    `set local enable_seqscan = off; set local enable_bitmapscan = off; with ${steps}
    select (${deletions.map((_, i) => `(select count(*) from gone${i})`).join(" + ")})::int as count, coalesce(${[...crossings, "null::text[]"]}) as crossing`,
  );
  if (result?.crossing) throw new Error(describeCrossing(result.crossing));
  return result?.count ?? 0;
}

export async function expireArchive(pool: pg.Pool): Promise<void> {
  const old = `select ctid from ringway.archive where left_at < now() - interval '25 hours' limit ${STEP_ROWS}`;
  while ((await pool.query(`delete from ringway.archive where ctid = any (array(${old}))`)).rowCount);
}

export interface Archived {
  readonly leftAt: string;
  readonly table: string;
  readonly rows: number;
  readonly columns: readonly string[];
}

/** What was archived when the key last left. */
export function findArchived({ client }: Session, key: string): Promise<Archived[]> {
  return rowsOf<Archived>(
    client,
    `select left_at::text as "leftAt", table_name as table, count(*)::int as rows,
      array(select jsonb_object_keys(cells) from ringway.archive one where one.left_at = a.left_at and one.id = min(a.id)) as columns
    from ringway.archive a where key = $1 and left_at = (select max(left_at) from ringway.archive where key = $1)
    group by left_at, table_name order by table_name`,
    [key],
  );
}

/** The key is then new here, so the agents take it to its home if that lacks it, and otherwise report it. */
export async function restore(
  session: Session,
  schema: Schema<PgTable>,
  key: string,
  archived: readonly Archived[],
): Promise<void> {
  const { client } = session;
  const inserts = archived.map(({ table: name, leftAt, columns }) => {
    const table = schema.moved.find((one) => one.name === name);
    if (!table) throw new Error(`the archive has rows of ${name}, which is no longer a table that moves`);
    const kept = storedColumns(table).filter((column) => columns.includes(column.name));
    const select = `select ${kept.map((column) => `(cells ->> ${literal(column.name)})::${column.sqlType}`)} from ringway.archive
      where left_at = ${literal(leftAt)} and key = ${literal(key)} and table_name = ${literal(name)}`;
    return (): string => insertInto(table, select, kept.map((column) => identifier(column.name)).join());
  });
  await session.without(session.triggersOf(schema.moved, EVENTS.insert), async () => {
    const [state = "left"] = await scalarsOf(
      client,
      "select state from ringway.keys where key = $1 for update",
      [key],
    );
    if (!["left", "held"].includes(state) || (await hasRows(session, schema.moved, [key])))
      throw new Error(`tenant ${JSON.stringify(key)} has rows in the live tables, or is being moved`);
    await client.query(asOne(inserts));
    await client.query("delete from ringway.keys where key = $1", [key]);
    await client.query("insert into ringway.keys (key) values ($1)", [key]);
  });
}
