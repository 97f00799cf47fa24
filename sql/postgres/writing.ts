// Writes whole keys at the receiver.
import type { Parts } from "../database.ts";
import { type Group, looseReferences, type Schema } from "../schema.ts";
import type { MovedTable, PgTable } from "./catalog.ts";
import { identifier, literal, scalarOf, scalarsOf, withBriefLock } from "./connection.ts";
import type { Block } from "./id-blocks.ts";
import { orphan } from "./references.ts";
import { asOne, columnList, copyFormatOf, hasKeyIn, insertInto, keyTextOf } from "./rows.ts";
import { EVENTS, type Session } from "./session.ts";

/** In one transaction that blocks a table's writers. */
export const LOCKED_ROWS = 1_000;

export async function writeRows(
  session: Session,
  schema: Schema<PgTable>,
  keys: readonly string[],
  parts: Parts,
): Promise<number> {
  const iterator = parts[Symbol.asyncIterator]();
  const nextPart = async (): Promise<AsyncIterable<Uint8Array>> => {
    const { done, value } = await iterator.next();
    if (done) throw new Error("the source sent too few tables");
    return value;
  };
  let records = 0;
  try {
    for (const group of schema.groups) {
      const isDirect =
        session.triggersOf(group.tables, EVENTS.insert).length === 0 &&
        (session.isReplica || group.tables.length === 1);
      if (!isDirect) records += await writeStaged(session, group, nextPart);
      else
        for (const table of group.tables)
          records += await session.copyIn(
            `${table.sql} (${columnList(table)})`,
            await nextPart(),
            copyFormatOf(table),
          );
    }
    // The source checks its foreign keys last.
    if (!(await iterator.next()).done) throw new Error("the source sent too many tables");
  } finally {
    await iterator.return?.();
  }
  await refuseOrphans(session, schema, (table) => hasKeyIn(table, "c", keys));
  return records;
}

/** Takes all rows in first, so that no lock is held while they are on their way. */
async function writeStaged(
  session: Session,
  { tables, isCircular }: Group<PgTable>,
  nextPart: () => Promise<AsyncIterable<Uint8Array>>,
): Promise<number> {
  const { client } = session;
  const stages = tables.map((_, i) => `pg_temp.ringway_stage${i}`);
  let records = 0;
  for (const [i, table] of tables.entries()) {
    await client.query(
      `drop table if exists ${stages[i]}; create table ${stages[i]} as select ${columnList(table)} from ${table.sql} with no data`,
    );
    records += await session.copyIn(`${stages[i]}`, await nextPart(), copyFormatOf(table));
  }
  const triggers = session.triggersOf(tables, EVENTS.insert);
  const isWhole = triggers.length === 0 || records <= LOCKED_ROWS;
  // Rows that refer to each other must go in together, and they are all one tenant's.
  const cut = isCircular && (!session.isReplica || tables.length > 1) ? byKeys : byPages;
  const portions =
    records === 0 ? [] : isWhole ? [() => "true"] : await cut(session, tables, stages, records);
  for (const portion of portions) {
    const inserts = tables.map(
      (table, i) => (): string => insertInto(table, `select * from ${stages[i]} t where ${portion(table)}`),
    );
    await session.without(triggers, () => client.query(asOne(inserts)));
  }
  await client.query(`drop table ${stages}`);
  return records;
}

type Portion = (table: MovedTable) => string;

async function byPages(
  { client }: Session,
  _: readonly MovedTable[],
  [stage = ""]: readonly string[],
  records: number,
): Promise<Portion[]> {
  const pages = await scalarOf<number>(
    client,
    `select (pg_relation_size(${literal(stage)}) / current_setting('block_size')::int)::int`,
  );
  const step = Math.ceil((pages * LOCKED_ROWS) / records);
  return Array.from(
    { length: Math.ceil(pages / step) },
    (_, i) => () => `ctid >= '(${i * step},0)' and ctid < '(${(i + 1) * step},0)'`,
  );
}

async function byKeys(
  { client }: Session,
  tables: readonly MovedTable[],
  stages: readonly string[],
): Promise<Portion[]> {
  await client.query(
    tables.map(({ key }, i) => `create index on ${stages[i]} (${identifier(key.name)})`).join(";"),
  );
  const rows = tables.map((table, i) => `select ${keyTextOf(table, "t")} as key from ${stages[i]} t`);
  const portions = await scalarsOf<string[]>(
    client,
    `select array_agg(key) from (select key, sum(count(*)) over (order by key)::bigint / ${LOCKED_ROWS} as portion
      from (${rows.join(" union all ")}) r group by key) k group by portion`,
  );
  return portions.map((keys) => (table) => hasKeyIn(table, "t", keys));
}

/** A parent that is no tenant's does not come with the move. `isNew` picks the rows `c` of a table, if it has any. */
export async function refuseOrphans(
  { client, isReplica }: Session,
  schema: Schema<PgTable>,
  isNew: (table: MovedTable) => string | undefined,
): Promise<void> {
  for (const reference of isReplica ? looseReferences(schema) : []) {
    const { name, child, movedParent } = reference;
    const parent: PgTable | undefined =
      movedParent ?? schema.unmoved.find((table) => table.name === reference.parent);
    const condition = isNew(child);
    if (!parent || !condition || (movedParent && !movedParent.key.isNullable)) continue;
    const [missing] = await scalarsOf(client, orphan(reference, parent, condition));
    if (missing !== undefined)
      throw new Error(
        `foreign key ${name} of ${child.name} needs the row (${missing}) in ${parent.name}, which this shard lacks. Keep shared rows alike on every shard`,
      );
  }
}

/** Rows from before the id blocks, or with ids given by hand, may lie ahead of this shard's own sequences. */
export async function skipTakenIds(
  { client }: Session,
  blocks: readonly Block[],
  keys: readonly string[],
): Promise<void> {
  const counted = blocks
    .flatMap((block) => block.uses.map((use) => ({ ...block, ...use })))
    .filter(({ table, column }) =>
      table.columns.some(({ name, keyType }) => name === column && keyType?.kind === "integer"),
    );
  if (counted.length === 0) return;
  const highest = counted.map(({ sequence, table, column, last }) => {
    const [id, next] = [
      `t.${identifier(column)}`,
      `(select last_value + is_called::int from ${sequence.sql})`,
    ];
    return `(select max(${id})::text from ${table.sql} t where ${id} between ${next} and ${last} and ${hasKeyIn(table, "t", keys)})`;
  });
  for (const [i, id] of (await scalarOf<(string | null)[]>(client, `select array[${highest}]`)).entries()) {
    const sql = counted[i]?.sequence.sql;
    if (id === null || sql === undefined) continue;
    // Altering it keeps `nextval` out, so that it cannot be set back.
    const statements = [
      `alter sequence ${sql} no cycle`,
      `select setval(${literal(sql)}, greatest(last_value, ${id})) from ${sql}`,
    ];
    await withBriefLock(client, [], statements, async () => {});
  }
}
