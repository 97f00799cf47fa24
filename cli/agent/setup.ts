// `ringway agent check`, `setup`, `remove` and `recover`.
import { findArchived, restore } from "../../sql/postgres/archive.ts";
import { readCatalog } from "../../sql/postgres/catalog.ts";
import * as install from "../../sql/postgres/install.ts";
import { explain, prepareSession, Session } from "../../sql/postgres/session.ts";
import { isNamed, type Rules, sortTables } from "../../sql/schema.ts";
import { requireYes } from "../change.ts";
import { Failure } from "../failure.ts";
import { count, table } from "../output/format.ts";
import type { Line, Terminal } from "../output/terminal.ts";
import { requireInstalled, withDatabase } from "./database.ts";

const ID_BLOCK_MAX = 899;

interface RulesInput {
  readonly keyColumn?: string;
  readonly table?: readonly string[];
  readonly shared?: readonly string[];
}

interface Asking {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
}

export function check(input: RulesInput, terminal: Terminal): Promise<void> {
  return withDatabase(terminal, async (client, installed) => {
    const rules = rulesOf(input, installed?.rules);
    const findings = await install.check(client, rules);
    terminal.result(dataOf(findings, rules), () => [
      ...linesOf(findings, rules),
      ...(findings.refusals.length > 0 ? [] : ["These tables are safe to move."]),
    ]);
    if (findings.refusals.length > 0) terminal.exitCode = 1;
  });
}

export function setup(
  input: RulesInput & Asking & { readonly idBlock?: number },
  terminal: Terminal,
): Promise<void> {
  return withDatabase(terminal, async (client, installed) => {
    const rules = rulesOf(input, installed?.rules);
    const idBlock = input.idBlock ?? installed?.idBlock;
    if (idBlock !== undefined && idBlock > ID_BLOCK_MAX)
      throw new Failure(`--id-block must be from 0 to ${ID_BLOCK_MAX}.`);
    const checked = await install.check(client, rules);
    const fences = await install.planFences(client, checked, idBlock);
    const findings = { ...checked, refusals: [...checked.refusals, ...fences.refusals] };
    const steps = [install.planSchema(rules, idBlock), ...fences.steps];
    if (findings.refusals.length > 0) {
      terminal.exitCode = 1;
      return terminal.result(dataOf(findings, rules), () => [
        ...linesOf(findings, rules),
        "Nothing was changed.",
      ]);
    }
    terminal.say([...sqlOf(steps), ...linesOf(findings, rules)]);
    if (!input.dryRun) await requireYes(input.yes, terminal).then(() => install.perform(client, steps));
    const result = {
      ...dataOf(findings, rules),
      idBlock,
      sql: steps.flatMap(({ statements }) => statements),
    };
    terminal.result(result, () => [
      input.dryRun
        ? "Nothing was changed."
        : 'The database is set up. Start an agent with "ringway agent run".',
    ]);
  });
}

export function remove(
  { yes, dryRun, force }: Asking & { readonly force?: boolean },
  terminal: Terminal,
): Promise<void> {
  return withDatabase(terminal, async (client, installed) => {
    if (!installed) return terminal.result({ sql: [] }, () => ["This database has nothing of Ringway's."]);
    const use = force ? undefined : await install.whyInUse(client);
    if (use !== undefined) {
      throw new Failure(
        `Nothing was changed, since ${use}.`,
        "Let any move end, and stop this shard's agents. If the ring is gone, add --force.",
      );
    }
    const steps = await install.planRemoval(client);
    terminal.say([
      ...sqlOf(steps),
      "This also drops the archive, and the fence that keeps out tenants that have left.",
    ]);
    if (!dryRun) await requireYes(yes, terminal).then(() => install.perform(client, steps));
    const result = { sql: steps.flatMap(({ statements }) => statements) };
    terminal.result(result, () => [dryRun ? "Nothing was changed." : "Ringway is out of this database."]);
  });
}

export function recover(
  { key, yes, dryRun, force }: Asking & { readonly key: string; readonly force?: boolean },
  terminal: Terminal,
): Promise<void> {
  const work: Parameters<typeof withDatabase<void>>[1] = async (client, installed) => {
    const schema = sortTables((await readCatalog(client)).tables, requireInstalled(installed).rules);
    const session = new Session(client);
    const archived = await findArchived(session, key);
    const [first] = archived;
    if (!first)
      throw new Failure(
        `The archive has nothing of tenant ${JSON.stringify(key)}.`,
        "It keeps a tenant for a day after it has left.",
      );
    terminal.say([
      `Tenant ${JSON.stringify(key)} left at ${first.leftAt}, with:`,
      ...table(
        ["table", "rows"],
        archived.map((one) => [one.table, count(one.rows)]),
      ),
    ]);
    const gone = archived.flatMap(({ table: name, columns }) => {
      const now = schema.moved.find((one) => one.name === name)?.columns ?? [];
      return columns
        .filter((column) => !now.some((one) => one.name === column))
        .map((column) => `${name}.${column}`);
    });
    if (gone.length > 0 && !force) {
      throw new Failure(
        `The archive has ${gone.join(", ")}, which the tables no longer have. Nothing was changed.`,
        "Rename them in ringway.archive, or add --force to leave them out.",
      );
    }
    if (!dryRun) {
      await requireYes(yes, terminal);
      await restore(session, schema, key, archived).catch((error: unknown) => Promise.reject(explain(error)));
    }
    const done =
      "Its rows are back. If its holder has none, the agents move them there. Otherwise they stay here as misplaced rows.";
    terminal.result({ key, archived }, () => [dryRun ? "Nothing was changed." : done]);
  };
  return withDatabase(terminal, work, prepareSession);
}

/** An option that is left out stays as it was set up. */
function rulesOf({ keyColumn, table, shared }: RulesInput, stored: Rules | undefined): Rules {
  const column = keyColumn ?? stored?.keyColumn;
  if (!column) throw new Failure("Name the column that holds the tenant, with --key-column.");
  const pairs = table?.map((pair) => {
    const [, name, own] = /^(.+?)\s*=\s*(.+)$/s.exec(pair) ?? [];
    if (!name || !own)
      throw new Failure(`--table takes TABLE=COLUMN, such as tenants=id, not ${JSON.stringify(pair)}.`);
    return [name, own] as const;
  });
  return {
    keyColumn: column,
    keyColumns: pairs ? Object.fromEntries(pairs) : (stored?.keyColumns ?? {}),
    shared: shared ?? stored?.shared ?? [],
  };
}

interface Summary extends Pick<install.Findings, "refusals" | "warnings"> {
  readonly moved: readonly { readonly table: string; readonly keyColumn: string }[];
  readonly shared: readonly string[];
  /** Those that belong to no column, and get the id block too. */
  readonly sequences: readonly string[];
}

function dataOf({ schema, loose, refusals, warnings }: install.Findings, rules: Rules): Summary {
  const moved = schema.moved.map(({ name, key }) => ({ table: name, keyColumn: key.name }));
  const shared = schema.unmoved
    .filter((one) => rules.shared.some((given) => isNamed(one, given)))
    .map(({ name }) => name);
  return { moved, shared, sequences: loose.map(({ sql }) => sql), refusals, warnings };
}

function linesOf(findings: install.Findings, rules: Rules): Line[] {
  const { moved, shared, sequences, refusals, warnings } = dataOf(findings, rules);
  const rows = [
    ...moved.map((one) => [one.table, "moved", one.keyColumn]),
    ...shared.map((name) => [name, "shared"]),
  ];
  return [
    ...table(["table", "is", "by"], rows),
    "",
    ...sequences.map(
      (name) =>
        `The sequence ${name} belongs to no column. It gets the id block too, unless it is in --shared.`,
    ),
    ...warnings.map((warning): Line => [`Warning: ${sentence(warning)}`, "yellow"]),
    ...refusals.map((refusal): Line => [`Refused: ${sentence(refusal)}`, "red"]),
  ];
}

function sentence(text: string): string {
  return text.endsWith("?") ? text : `${text}.`;
}

function sqlOf(steps: readonly install.Step[]): string[] {
  return steps.flatMap(({ statements }) => statements).map((statement) => `${statement};\n`);
}
