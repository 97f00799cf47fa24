// Foreign keys that a move would break. PostgreSQL checks none across shards, and none at all in the replica role.
import type { ForeignKey, Reference } from "../schema.ts";
import type { PgTable } from "./catalog.ts";
import { identifier, literal } from "./connection.ts";
import { keyOf, keyTextOf } from "./rows.ts";

/** Of a child `c` and its parent `p`. */
export function joinOf({ columns, parentColumns }: ForeignKey): string {
  return columns
    .map((column, i) => `c.${identifier(column)} = p.${identifier(parentColumns[i] ?? "")}`)
    .join(" and ");
}

/**
 * Finds a child `c` whose parent `p` is another tenant's, among those that meet `condition`.
 * Undefined if the parent is shared. `parents` stands in for the parent's table.
 */
export function crossing(
  reference: Reference<PgTable>,
  condition: string,
  parents?: string,
): string | undefined {
  const { child, movedParent: parent } = reference;
  if (!parent) return undefined;
  const [from, to] = [keyTextOf(child, "c"), keyTextOf(parent, "p")];
  return `select array[${literal(reference.name)}, ${literal(child.name)}, ${from}, ${to}]
    from ${child.sql} c join ${parents ?? parent.sql} p on ${joinOf(reference)}
    where ${condition} and ${keyOf(parent, "p")} is not null and ${from} is distinct from ${to} limit 1`;
}

export function describeCrossing([name, table, from, to]: readonly (string | null)[]): string {
  return `foreign key ${name} leads from a row of ${table} with the key ${JSON.stringify(from)} to one of tenant ${JSON.stringify(to)}, so they cannot be parted. Mend the row, or drop the constraint`;
}

/** Finds a child `c` that meets `condition` and has no parent. */
export function orphan(reference: Reference<PgTable>, parent: PgTable, condition: string): string {
  const isSet = reference.columns.map((column) => `num_nulls(c.${identifier(column)}) = 0`).join(" and ");
  const values = reference.columns.map((column) => `c.${identifier(column)}`);
  return `select concat_ws(', ', ${values}) from ${reference.child.sql} c
    where ${condition} and ${isSet} and not exists (select from ${parent.sql} p where ${joinOf(reference)}) limit 1`;
}
