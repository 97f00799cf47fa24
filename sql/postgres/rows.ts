// Pieces of SQL about the application's rows. Names are always quoted, and values always literals.
import { fits } from "../key-types.ts";
import type { MovedTable, PgColumn } from "./catalog.ts";
import { identifier, textArray } from "./connection.ts";

/** The columns that a copy carries. */
export function storedColumns({ columns }: MovedTable): PgColumn[] {
  return columns.filter(({ isGenerated }) => !isGenerated);
}

/** Their binary form is part of the wire protocol, and the same in every version. An enum's is its label. */
const PORTABLE_TYPE =
  /^(boolean|smallint|integer|bigint|numeric|real|double precision|text|character varying|bpchar|bytea|uuid|date|interval|time(stamp)? with(out)? time zone|jsonb?|inet)(\[\])?$/;

/** Binary costs less at both ends. Text is exact for any type. */
export function copyFormatOf(table: MovedTable): "binary" | "text" {
  const isPortable = storedColumns(table).every(
    ({ baseType, keyType }) => PORTABLE_TYPE.test(baseType) || keyType?.kind === "enum",
  );
  return isPortable ? "binary" : "text";
}

export function columnList(table: MovedTable): string {
  return storedColumns(table)
    .map(({ name }) => identifier(name))
    .join();
}

export function keyOf({ key }: MovedTable, alias: string): string {
  return `${alias}.${identifier(key.name)}`;
}

/** The key as `ringway.keys` has it. */
export function keyTextOf(table: MovedTable, alias: string): string {
  return `${keyOf(table, alias)}::text collate "C"`;
}

/** An array in the key column's own type, so that an index serves. COPY takes no parameters. */
export function keyArray({ key }: MovedTable, keys: readonly string[]): string {
  return textArray(
    keys.filter((one) => fits(key.keyType, one)),
    key.baseType,
  );
}

export function hasKeyIn(table: MovedTable, alias: string, keys: readonly string[]): string {
  return `${keyOf(table, alias)} = any (${keyArray(table, keys)})`;
}

/** A row as an array of text, each value as its type writes it. A cast to text need not be exact. */
export function cellsOf(table: MovedTable, alias: string): string {
  const cells = storedColumns(table)
    .map(({ name }) => `${alias}.${identifier(name)}`)
    .map((cell) => `case num_nulls(${cell}) when 0 then format('%s', ${cell}) end`);
  return `array[${cells}]`;
}

/** Compares a row's primary key with one that the change log has as text. */
export function hasPrimaryKey({ primaryKey, columns }: MovedTable, alias: string, rowKey: string): string {
  return primaryKey
    .map(
      (name, i) =>
        `${alias}.${identifier(name)} = ${rowKey}[${i + 1}]::${columns.find((column) => column.name === name)?.sqlType}`,
    )
    .join(" and ");
}

export function insertInto(table: MovedTable, select: string, columns = columnList(table)): string {
  return `insert into ${table.sql} (${columns}) overriding system value ${select}`;
}

/** As one statement, in order. Foreign keys are checked only at its end, so rows may refer to each other. */
export function asOne(statements: readonly ((after: string) => string)[]): string {
  const steps = statements.map(
    (statement, i) =>
      `step${i} as (${statement(i === 0 ? "true" : `(select count(*) from step${i - 1}) >= 0`)} returning 1)`,
  );
  return `with ${steps} select ${statements.map((_, i) => `(select count(*) from step${i})`).join(" + ")}`;
}
