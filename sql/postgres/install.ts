// What `agent check`, `setup` and `remove` find and do. An agent also uses it, to fence a table that is new.
import type { ClientBase } from "pg";
import { isNamed, looseReferences, type Rules, type Schema, sortTables, weaknessesOf } from "../schema.ts";
import { type Catalog, type LooseSequence, type MovedTable, type PgTable, readCatalog } from "./catalog.ts";
import {
  identifier,
  literal,
  type Queryable,
  rowsOf,
  scalarOf,
  scalarsOf,
  withBriefLock,
} from "./connection.ts";
import { FORMAT, fenceFunction, fenceName, fenceTriggers, SCHEMA, TRIGGERS } from "./fence.ts";
import { blocksOf, isSet, lastValuesOf, setBlock, whyUnfit } from "./id-blocks.ts";
import { crossing, describeCrossing } from "./references.ts";

const VERSION_MIN = 14;

export interface Installed {
  readonly id: string;
  readonly rules: Rules;
  readonly idBlock: number | undefined;
}

/** One transaction. It blocks the writers of its `locks`, so it is short. */
export interface Step {
  readonly statements: readonly string[];
  readonly locks: readonly string[];
}

/** The application's tables, and the loose sequences that are not shared. */
export interface Inventory {
  readonly schema: Schema<PgTable>;
  readonly loose: readonly LooseSequence[];
}

export interface Findings extends Inventory {
  readonly refusals: readonly string[];
  readonly warnings: readonly string[];
}

export async function readInstalled(client: Queryable): Promise<Installed | undefined> {
  if (!(await scalarOf<boolean>(client, "select to_regclass('ringway.shard') is not null"))) return undefined;
  const [row] = await rowsOf(client, "select * from ringway.shard");
  if (row && row.format !== FORMAT) throw new Error("this database was set up by a later release of Ringway");
  return row && { id: row.id, rules: row.rules, idBlock: row.id_block ?? undefined };
}

export function inventoryOf({ tables, sequences }: Catalog, rules: Rules): Inventory {
  const loose = sequences.filter(({ aliases }) => !aliases.some((alias) => rules.shared.includes(alias)));
  return { schema: sortTables(tables, rules), loose };
}

/** Changes nothing. */
export async function check(client: ClientBase, rules: Rules): Promise<Findings> {
  const [server] = await rowsOf(
    client,
    `select current_setting('server_version_num')::int / 10000 as version, quote_ident(current_user) as role,
      quote_ident(current_database()) as name, pg_is_in_recovery() as is_standby,
      has_database_privilege(current_database(), 'temporary') as may_stage,
      coalesce((select pg_has_role(nspowner, 'usage') from pg_namespace where nspname = 'ringway'),
        has_database_privilege(current_database(), 'create')) as may_create`,
  );
  if (!server || server.version < VERSION_MIN)
    throw new Error(`the agent needs PostgreSQL ${VERSION_MIN} or later`);
  const catalog = await readCatalog(client);
  const { tables, sequences } = catalog;
  const { schema, loose } = inventoryOf(catalog, rules);
  const sharedTables = rules.shared.filter(
    (given) => !sequences.some(({ aliases }) => aliases.includes(given)),
  );
  const grant = (privilege: string): string =>
    `the role ${server.role} lacks the privilege ${privilege}. Run: GRANT ${privilege} ON DATABASE ${server.name} TO ${server.role}`;
  const refusals = [
    ...[...Object.keys(rules.keyColumns), ...sharedTables].flatMap(
      (given) => whyUnknown(tables, given) ?? [],
    ),
    ...Object.keys(rules.keyColumns)
      .filter((given) =>
        tables.some((table) => isNamed(table, given) && rules.shared.some((other) => isNamed(table, other))),
      )
      .map((given) => `table ${given} is in both --table and --shared`),
    ...schema.refusals,
    ...(schema.moved.length + schema.refusals.length === 0
      ? [`no table has the column ${rules.keyColumn}. Run the application's migrations first`]
      : []),
    ...(server.is_standby ? ["this server is a standby. Connect to the primary"] : []),
    ...(server.may_create ? [] : [grant("CREATE")]),
    ...(server.may_stage ? [] : [grant("TEMPORARY")]),
    ...[...schema.moved.flatMap((table) => table.sequences), ...loose]
      .filter(({ isOwned }) => !isOwned)
      .map(({ sql }) => `sequence ${sql} belongs to another role. Give it to ${server.role}`),
  ];
  const warnings = [
    ...weaknessesOf(schema),
    ...schema.moved.flatMap(({ name, unchecked }) =>
      unchecked.map(
        (constraint) =>
          `constraint ${constraint} of ${name} is NOT VALID. An old row that breaks it will stop its tenant's move`,
      ),
    ),
  ];
  if (refusals.length > 0) return { schema, loose, refusals, warnings };

  for (const reference of looseReferences(schema)) {
    const query = crossing(reference, "true");
    const [found] = query ? await scalarsOf<string[]>(client, query) : [];
    if (found) refusals.push(describeCrossing(found));
  }
  for (const { name, sql, key } of schema.moved) {
    if (
      key.isNullable &&
      (await scalarOf<boolean>(
        client,
        `select exists (select from ${sql} where ${identifier(key.name)} is null)`,
      ))
    )
      warnings.push(
        `table ${name} has rows whose ${key.name} is null. They belong to no tenant, and never move`,
      );
  }
  return { schema, loose, refusals, warnings };
}

function whyUnknown(tables: readonly PgTable[], given: string): string | undefined {
  const named = tables.filter((table) => isNamed(table, given));
  if (named.length > 1)
    return `several tables are called ${given}. Write ${named.map(({ aliases }) => aliases.at(-1)).join(" or ")}`;
  const alike = tables.find(({ aliases }) =>
    aliases.some((alias) => alias.toLowerCase() === given.toLowerCase()),
  );
  return named.length === 1
    ? undefined
    : `there is no table ${given}${alike ? `. Did you mean ${alike.name}?` : ""}`;
}

/** What the tables still lack. `refusals` are the sequences that cannot be given the block. */
export async function planFences(
  client: Queryable,
  { schema, loose }: Inventory,
  idBlock: number | undefined,
): Promise<{ steps: Step[]; refusals: string[] }> {
  const unfenced = schema.moved.filter((table) => !isFenced(table) && table.obstacles.length === 0);
  const functions = new Set(unfenced.map(({ key }) => fenceFunction(key)));
  const steps: Step[] = [
    // On a table that has lost its key column, the fence would fail every write.
    ...planUnfencing(schema.unmoved),
    ...Array.from(functions, (statement) => ({ statements: [statement], locks: [] })),
    ...unfenced.map(({ sql, key }) => ({ statements: fenceTriggers(sql, key), locks: [sql] })),
  ];
  const blocks = blocksOf(schema, loose, idBlock ?? 0);
  const first = blocks[0]?.sequence.sql;
  if (idBlock === undefined && first !== undefined) {
    const refusal = `sequence ${first} would give out the same ids on every shard. Run "ringway agent setup" with --id-block: 0 on the first shard, 1 on the next, and so on`;
    return { steps, refusals: [refusal] };
  }
  const unset = blocks.filter((block) => !isSet(block) && block.sequence.isOwned);
  const lastValues = await lastValuesOf(client, unset);
  const refusals = unset.flatMap((block, i) => {
    const refusal = whyUnfit(block, lastValues[i] ?? 0n);
    if (refusal === undefined) steps.push({ statements: setBlock(block, lastValues[i] ?? 0n), locks: [] });
    return refusal ?? [];
  });
  return { steps, refusals };
}

export function isFenced({ hasTrigger, leaves, key }: MovedTable): boolean {
  return hasTrigger && leaves.every(({ fence }) => fence?.function === fenceName(key));
}

export function planSchema(rules: Rules, idBlock: number | undefined): Step {
  const values = `${FORMAT}, ${literal(JSON.stringify(rules)).trim()}, ${idBlock ?? "null"}`;
  const save = `insert into ringway.shard (format, rules, id_block) values (${values})
on conflict (is_only) do update set rules = excluded.rules, id_block = excluded.id_block`;
  return { statements: [...SCHEMA, save], locks: [] };
}

/** Sequences go on from where they are, with their old limits. */
export async function planRemoval(client: ClientBase): Promise<Step[]> {
  const sequences = await rowsOf(
    client,
    "select to_regclass(name)::text as sql, settings from ringway.sequences where to_regclass(name) is not null",
  );
  return [
    ...planUnfencing((await readCatalog(client)).tables),
    ...sequences.map(({ sql, settings }) => ({
      statements: [`alter sequence ${sql} ${settings}`.trim()],
      locks: [],
    })),
    { statements: ["drop schema ringway cascade"], locks: [] },
  ];
}

function planUnfencing(tables: readonly PgTable[]): Step[] {
  return tables
    .filter(({ hasTrigger }) => hasTrigger)
    .map(({ sql }) => ({
      statements: Object.values(TRIGGERS).map((name) => `drop trigger if exists "${name}" on ${sql}`),
      locks: [sql],
    }));
}

export async function perform(client: ClientBase, steps: readonly Step[]): Promise<void> {
  for (const { locks, statements } of steps) await withBriefLock(client, locks, statements, async () => {});
}

/** Why the database is not at rest, if it is not. */
export async function whyInUse(client: ClientBase): Promise<string | undefined> {
  const [use] = await rowsOf(
    client,
    `select exists (select from ringway.agents where seen_at > clock_timestamp() - interval '3 s') as has_agents,
        (select min(key) from ringway.keys where state in ('leaving', 'arriving', 'guest', 'leftover', 'spare', 'copied')) as key`,
  );
  if (use?.has_agents) return "an agent is running on this database";
  return use?.key === null
    ? undefined
    : `tenant ${JSON.stringify(use?.key)} is on its way between shards, or its old rows are still here`;
}
