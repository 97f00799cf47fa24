// What two shards' tables must have in common for a row to mean the same in both.
import * as z from "zod/mini";
import { list } from "../protocol/handoff.ts";
import type { Schema } from "./schema.ts";

export const shape = z.object({
  /** The database's name and major version. Two of them may write one expression differently. */
  dialect: z.string(),
  facts: list(z.string()),
  expressions: list(z.string()),
});
export type Shape = z.infer<typeof shape>;

export function shapeOf({ moved }: Schema, dialect: string): Shape {
  const facts = moved.flatMap(({ name, key, columns, primaryKey, foreignKeys, indexes }) => [
    `table ${name} with its key in ${key.name}`,
    ...columns.map(
      (column) => `column ${name}.${column.name} ${column.type}${column.isGenerated ? " generated" : ""}`,
    ),
    `primary key ${name} (${primaryKey})`,
    ...foreignKeys.map((to) => `foreign key ${name} (${to.columns}) to ${to.parent} (${to.parentColumns})`),
    ...indexes.filter(({ isUnique }) => isUnique).map((index) => `unique index ${name} (${index.columns})`),
  ]);
  const expressions = moved.flatMap(({ name, expressions }) =>
    expressions.map((text) => `${text} on ${name}`),
  );
  return { dialect, facts, expressions };
}

/** The first thing that `one` has and `other` lacks. */
export function onlyIn(one: Shape, other: Shape): string | undefined {
  const all = (own: Shape): string[] => [
    ...own.facts,
    ...(one.dialect === other.dialect ? own.expressions : []),
  ];
  const theirs = new Set(all(other));
  return all(one).find((fact) => !theirs.has(fact));
}
