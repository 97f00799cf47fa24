// Gives each shard's sequences their own stretch of values, so that a row keeps its id wherever it moves.
import type { Schema } from "../schema.ts";
import { INTEGER_BITS, type MovedTable, type PgTable, type Sequence } from "./catalog.ts";
import { literal, type Queryable, rowsOf, scalarsOf } from "./connection.ts";

/** By the width of the column. The first 900 blocks of a bigint are exact in JavaScript too. */
const BLOCK_SIZES: Readonly<Record<number, bigint>> = {
  16: 1_500n,
  32: 100_000_000n,
  64: 10_000_000_000_000n,
};
const NEARLY_FULL_PERCENT = 80n;

export interface Block {
  readonly sequence: Sequence;
  /** The columns that are known to draw on it. */
  readonly uses: readonly { readonly table: MovedTable; readonly column: string }[];
  /** Of the narrowest column that its values go into. */
  readonly bits: number;
  readonly size: bigint;
  readonly first: bigint;
  readonly last: bigint;
}

export function blocksOf({ moved }: Schema<PgTable>, loose: readonly Sequence[], number: number): Block[] {
  const used = moved.flatMap((table) =>
    table.sequences.map((sequence) => ({ table, sequence, column: sequence.column })),
  );
  const sequences = new Map([...used.map(({ sequence }) => sequence), ...loose].map((one) => [one.sql, one]));
  return Array.from(sequences.values(), (sequence) => {
    const uses = used.filter((use) => use.sequence.sql === sequence.sql);
    const widths = uses.map(({ table, column }) => narrowest(moved, table, column));
    const bits = Math.min(sequence.bits, ...(uses.length > 0 ? widths : [narrowestUnfed(moved)]));
    const size = BLOCK_SIZES[bits] ?? 0n;
    return { sequence, uses, bits, size, first: BigInt(number) * size + 1n, last: BigInt(number + 1) * size };
  });
}

/** A loose sequence may fill any unique column that has no other source. */
function narrowestUnfed(moved: readonly MovedTable[]): number {
  const isUnfed = ({ sequences, foreignKeys, indexes, key }: MovedTable, name: string): boolean =>
    indexes.some(
      ({ isUnique, columns }) =>
        isUnique && columns.includes(name) && (name !== key.name || columns.length === 1),
    ) &&
    !sequences.some(({ column }) => column === name) &&
    !foreignKeys.some(({ columns }) => columns.includes(name));
  return moved.some((table) =>
    table.columns.some(({ name, baseType }) => baseType === "integer" && isUnfed(table, name)),
  )
    ? 32
    : 64;
}

function narrowest(moved: Schema<PgTable>["moved"], table: MovedTable, column: string): number {
  const bitsOf = ({ columns }: PgTable, name: string | undefined): number =>
    INTEGER_BITS[columns.find((one) => one.name === name)?.baseType ?? ""] ?? 64;
  const referring = moved.flatMap((child) => [
    ...child.foreignKeys
      .filter(({ parent }) => parent === table.name)
      .map(({ columns, parentColumns }) => bitsOf(child, columns[parentColumns.indexOf(column)])),
    ...(column === table.key.name ? [bitsOf(child, child.key.name)] : []),
  ]);
  return Math.min(bitsOf(table, column), ...referring);
}

export function isSet({ sequence, first, last }: Block): boolean {
  return BigInt(sequence.max) === last && (first === 1n || BigInt(sequence.min) === first);
}

/** The last value that each has given out, or 0. */
export async function lastValuesOf(client: Queryable, blocks: readonly Block[]): Promise<bigint[]> {
  const values = await scalarsOf(
    client,
    "select coalesce(pg_sequence_last_value(name::regclass), 0) from unnest($1::text[]) with ordinality u(name, place) order by place",
    [blocks.map(({ sequence }) => sequence.sql)],
  );
  return values.map(BigInt);
}

export function whyUnfit({ sequence, bits, size, last }: Block, lastValue: bigint): string | undefined {
  const blocks = 2n ** BigInt(bits - 1) / size;
  if (!sequence.rises) return `sequence ${sequence.sql} counts down, so it cannot keep to an id block`;
  if (last > blocks * size)
    return `sequence ${sequence.sql} fills a column of ${bits} bits, which has only the id blocks 0 to ${blocks - 1n}. Use one of those, or make it bigint`;
  if (lastValue >= last) {
    const reached = lastValue / size;
    return `sequence ${sequence.sql} has reached ${lastValue}, which is in id block ${reached}. Give this shard that block or a higher one, and no shard a lower one`;
  }
  return undefined;
}

export function setBlock({ sequence, first, last }: Block, lastValue: bigint): string[] {
  const low = first === 1n && BigInt(sequence.min) < 1n ? "" : ` minvalue ${first} start ${first}`;
  return [
    `insert into ringway.sequences values (${literal(sequence.sql)}, ${literal(sequence.settings)}, ${lastValue < first ? lastValue : 0}) on conflict do nothing`,
    `alter sequence ${sequence.sql}${low} maxvalue ${last} no cycle${lastValue < first && !(first === 1n && BigInt(sequence.min) <= 1n) ? ` restart ${first}` : ""}`,
  ];
}

export function whyNearlyFull({ sequence, first, size }: Block, lastValue: bigint): string | undefined {
  const percent = (100n * (lastValue - first)) / size;
  return percent < NEARLY_FULL_PERCENT
    ? undefined
    : `sequence ${sequence.sql} has used ${percent}% of its id block; run "ringway agent setup --id-block N" with a higher block that no shard has had`;
}

/** Ids that a sequence gave out below its block are another shard's too. Nothing can be done but to say so. */
export async function earlyIdWarnings(client: Queryable): Promise<string[]> {
  const early = await rowsOf(
    client,
    "select name, early from ringway.sequences where early > 0 and set_at > now() - interval '1 day'",
  );
  return early.map(
    ({ name, early }) =>
      `sequence ${name} gave out ids up to ${early} before it had its id block. If another shard has the same ones, those rows cannot move there until you renumber them`,
  );
}
