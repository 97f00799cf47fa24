// Applies the rows that have changed since they were copied. Each is matched by its key as well as its primary
// key, so that no other tenant's row can be touched.
import type { Merge, Parts } from "../database.ts";
import { textOf } from "../frames.ts";
import { childrenOf, type Schema } from "../schema.ts";
import type { MovedTable, PgTable } from "./catalog.ts";
import { codeOf, identifier, scalarOf, scalarsOf } from "./connection.ts";
import { joinOf } from "./references.ts";
import { asOne, cellsOf, hasPrimaryKey, insertInto, keyTextOf, storedColumns } from "./rows.ts";
import { EVENTS, type Session } from "./session.ts";
import { refuseOrphans } from "./writing.ts";

const STAGE = "pg_temp.ringway_changes";

class Mismatch extends Error {}

export async function writeChanges(session: Session, schema: Schema<PgTable>, parts: Parts): Promise<Merge> {
  const { client } = session;
  let [moment, records]: [string | undefined, number] = [undefined, 0];
  for await (const part of parts) {
    if (moment === undefined) moment = await textOf(part);
    else records = await client.query(`truncate ${STAGE}`).then(() => session.copyIn(STAGE, part));
  }
  if (moment === undefined) throw new Error("the source sent no changes");
  if (records === 0) return { moment, records, unmerged: [] };

  const numbers = await scalarsOf<number>(client, `select distinct number from ${STAGE}`);
  const changed = schema.moved.filter((_, number) => numbers.includes(number));
  try {
    await merge(session, schema, changed);
  } catch (error) {
    // Two rows may have swapped a unique value. If it is a true collision, the copy will say so.
    if (!(error instanceof Mismatch || codeOf(error).startsWith("23"))) throw error;
    return { moment, records, unmerged: await scalarsOf(client, `select distinct key from ${STAGE}`) };
  }
  await refuseOrphans(session, schema, (table) =>
    changed.includes(table)
      ? `exists (select from ${STAGE} s where ${matches(schema, table, "c")})`
      : undefined,
  );
  return { moment, records, unmerged: [] };
}

function matches({ moved }: Schema<PgTable>, table: MovedTable, alias: string): string {
  // Another table's primary key must not be cast to this one's types.
  const rowKey = `(case s.number when ${moved.indexOf(table)} then s.row_key end)`;
  return `s.number = ${moved.indexOf(table)} and ${hasPrimaryKey(table, alias, rowKey)} and ${keyTextOf(table, alias)} = s.key`;
}

async function merge(
  session: Session,
  schema: Schema<PgTable>,
  changed: readonly MovedTable[],
): Promise<void> {
  const { client, isReplica } = session;
  const reachedFrom = (table: MovedTable): MovedTable[] => (isReplica ? [] : childrenOf(schema, [table]));
  // Deleting a row and inserting it again is simplest, unless that would cascade.
  const parents = changed.filter((table) => reachedFrom(table).length > 0);
  const values = (table: MovedTable): [string, string][] =>
    storedColumns(table).map(({ name, sqlType }, i) => [name, `s.cells[${i + 1}]::${sqlType}`]);

  const deletes = changed.map(
    (table) =>
      (after: string): string =>
        `delete from ${table.sql} t using ${STAGE} s where ${after} and ${matches(schema, table, "t")} and ${parents.includes(table) ? "s.cells is null" : "true"}`,
  );
  const updates = parents.flatMap((table) => {
    const isFixed = (name: string): boolean =>
      table.primaryKey.includes(name) ||
      table.columns.some((column) => column.name === name && column.isAlwaysIdentity);
    const sets = values(table).flatMap(([name, value]) =>
      isFixed(name) ? [] : `${identifier(name)} = ${value}`,
    );
    return sets.length === 0
      ? []
      : (after: string): string =>
          `update ${table.sql} t set ${sets} from ${STAGE} s where ${after} and ${matches(schema, table, "t")} and s.cells is not null`;
  });
  const inserts = changed.map((table) => (after: string): string => {
    const isNew = parents.includes(table)
      ? `not exists (select from ${table.sql} t where ${matches(schema, table, "t")})`
      : "true";
    const select = `select ${values(table).map(([, value]) => value)} from ${STAGE} s
      where ${after} and s.number = ${schema.moved.indexOf(table)} and s.cells is not null and ${isNew}`;
    return insertInto(table, select);
  });
  const differs = changed.map(
    (table) => `exists (select from ${STAGE} s where s.number = ${schema.moved.indexOf(table)}
      and s.cells is distinct from (select ${cellsOf(table, "t")} from ${table.sql} t where ${matches(schema, table, "t")}))`,
  );

  const cascades = parents.flatMap((parent) =>
    reachedFrom(parent).flatMap((child) => cascadesTo(schema, parent, child)),
  );

  const reached = new Set([...changed, ...parents.flatMap(reachedFrom)]);
  await session.without(
    session.triggersOf([...reached], EVENTS.insert | EVENTS.update | EVENTS.delete),
    async () => {
      if (cascades.length > 0 && (await scalarOf<boolean>(client, `select ${cascades.join(" or ")}`)))
        throw new Mismatch();
      await client.query(asOne([...deletes, ...updates, ...inserts]));
      if (parents.length > 0 && (await scalarOf<boolean>(client, `select ${differs.join(" or ")}`)))
        throw new Mismatch();
    },
  );
}

/**
 * Whether the merge would delete or rekey the parent of a child that has not changed. At the source another row
 * has then taken the parent's place, and here a cascade would reach the child.
 */
function cascadesTo(schema: Schema<PgTable>, parent: MovedTable, child: MovedTable): string[] {
  const stored = storedColumns(parent);
  const keys = child.foreignKeys.filter((key) => key.parent === parent.name);
  return keys.map((key) => {
    const isRekeyed = key.parentColumns
      .filter((name) => !parent.primaryKey.includes(name))
      .map((name) => {
        const at = stored.findIndex((column) => column.name === name);
        const cell = `(case s.number when ${schema.moved.indexOf(parent)} then s.cells[${at + 1}] end)`;
        return at < 0 ? "true" : `p.${identifier(name)} is distinct from ${cell}::${stored[at]?.sqlType}`;
      });
    return `exists (select from ${STAGE} s join ${parent.sql} p on ${matches(schema, parent, "p")} join ${child.sql} c on ${joinOf(key)}
      where (${["s.cells is null", ...isRekeyed].join(" or ")})
        and not exists (select from ${STAGE} s where ${matches(schema, child, "c")}))`;
  });
}
