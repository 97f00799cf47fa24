import pg, { type ClientBase, type PoolClient, type QueryResult, type QueryResultRow } from "pg";
import { sleep } from "../waiting.ts";

export const { escapeIdentifier: identifier, escapeLiteral: literal } = pg;

export type Queryable = Pick<ClientBase, "query">;

/** A value's text must mean the same in every session, whatever the role or the server has set. */
export const TEXT_SETTINGS = {
  datestyle: "'ISO, YMD'",
  intervalstyle: "postgres",
  timezone: "'UTC'",
  extra_float_digits: "3",
  bytea_output: "hex",
  lc_monetary: "'C'",
};

const SETTINGS = {
  ...TEXT_SETTINGS,
  client_encoding: "utf8",
  standard_conforming_strings: "on",
  array_nulls: "on",
  xmloption: "content",
  // An error, rather than some of the rows.
  row_security: "off",
  jit: "off",
  default_transaction_isolation: "'read committed'",
  statement_timeout: "0",
  lock_timeout: "0",
  idle_in_transaction_session_timeout: "0",
  // The locks of an agent whose host has died must not outlive it for long.
  tcp_keepalives_idle: "10",
  tcp_keepalives_interval: "3",
  tcp_keepalives_count: "3",
};

const PREPARE = `${Object.entries(SETTINGS)
  .map(([name, value]) => `set ${name} = ${value};`)
  .join("")}
  select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'`;

const CONNECT_MS = 10_000;

export const LOCK_NOT_AVAILABLE = "55P03";
/** How long a statement that blocks the application may itself wait, and for how long it is tried again. */
const BRIEF_LOCK = { waitMs: 30, gapMs: 100, giveUpMs: 20_000 };

/** An array literal. PostgreSQL has no text with a NUL, so such an item could match nothing. */
export function textArray(items: readonly string[], type = "text"): string {
  const quoted = items
    .filter((item) => !item.includes("\0"))
    .map((item) => `"${item.replace(/["\\]/g, "\\$&")}"`);
  return `${literal(`{${quoted}}`)}::${type}[]`;
}

export function codeOf(error: unknown): string {
  return error instanceof pg.DatabaseError ? (error.code ?? "") : "";
}

export interface PoolTerms {
  readonly max: number;
  readonly timeoutMs?: number;
  onConnect?(client: ClientBase): Promise<void>;
}

export function openPool(url: string, { max, timeoutMs, onConnect }: PoolTerms): pg.Pool {
  const pool = new pg.Pool({
    connectionString: url,
    application_name: "ringway",
    max,
    idleTimeoutMillis: 60_000,
    connectionTimeoutMillis: CONNECT_MS,
    query_timeout: timeoutMs,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    async onConnect(client: ClientBase): Promise<void> {
      // Whoever uses the connection next gets the error.
      client.on("error", () => {});
      await client.query(PREPARE);
      await onConnect?.(client);
    },
  });
  return pool.on("error", () => {});
}

/** A pooler that shares sessions would pass Ringway's settings and locks on to the application. */
export async function checkOwnSessions(url: string): Promise<void> {
  const clients = [0, 1].map(
    () => new pg.Client({ connectionString: url, connectionTimeoutMillis: CONNECT_MS }),
  );
  try {
    await Promise.all(clients.map((client) => client.on("error", () => {}).connect()));
    const pids: number[] = [];
    for (const client of [...clients, ...clients.toReversed()])
      pids.push(await scalarOf<number>(client, "select pg_backend_pid()"));
    const [one, other, otherAgain, oneAgain] = pids;
    if (one === other || one !== oneAgain || other !== otherAgain)
      throw new Error(
        "its connections share sessions, as behind PgBouncer in transaction mode, and the agent needs its own",
      );
  } finally {
    await Promise.allSettled(clients.map((client) => client.end()));
  }
}

/** A connection that has failed is closed, which also ends its transaction and frees its locks. */
export async function withClient<Result>(
  pool: pg.Pool,
  work: (client: PoolClient) => Promise<Result>,
): Promise<Result> {
  const client = await pool.connect();
  let hasFailed = true;
  try {
    const result = await work(client);
    hasFailed = false;
    return result;
  } finally {
    client.release(hasFailed);
  }
}

/** `opening` runs first, in the same round trip as the begin. */
export async function inTransaction<Result>(
  client: ClientBase,
  opening: string,
  work: () => Promise<Result>,
): Promise<Result> {
  try {
    await client.query(`begin; ${opening}`);
    const result = await work();
    await client.query("commit");
    return result;
  } catch (error) {
    await client.query("rollback").catch(() => {});
    throw error;
  }
}

/**
 * A transaction that opens with statements that block the tables' writers. While they wait for a lock, all new
 * writes queue behind them, so they wait only briefly, and try again.
 */
export async function withBriefLock<Result>(
  client: ClientBase,
  tables: readonly string[],
  statements: readonly string[],
  work: () => Promise<Result>,
): Promise<Result> {
  // This lock blocks no writer, and waiting for it makes autovacuum step aside.
  const first =
    tables.length > 0
      ? `set local lock_timeout = 5000; lock table ${tables} in share update exclusive mode;`
      : "";
  const opening = `${first} set local lock_timeout = ${BRIEF_LOCK.waitMs}; ${statements.join(";")}; set local lock_timeout = 0`;
  for (const deadline = Date.now() + BRIEF_LOCK.giveUpMs; ; await sleep(BRIEF_LOCK.gapMs)) {
    try {
      return await inTransaction(client, opening, work);
    } catch (cause) {
      if (codeOf(cause) !== LOCK_NOT_AVAILABLE) throw cause;
      if (Date.now() > deadline)
        throw new Error(
          `long transactions have kept ${tables.join(", ") || "a sequence"} locked for ${BRIEF_LOCK.giveUpMs / 1000} s`,
          { cause },
        );
    }
  }
}

export async function rowsOf<Row extends QueryResultRow>(
  client: Queryable,
  text: string,
  values?: unknown[],
): Promise<Row[]> {
  const results: QueryResult<Row>[] = [await client.query<Row>(text, values)].flat();
  // Of several statements, the last that gives rows.
  return results.findLast(({ fields }) => fields.length > 0)?.rows ?? [];
}

/** The first column. */
export async function scalarsOf<Value = string>(
  client: Queryable,
  text: string,
  values?: unknown[],
): Promise<Value[]> {
  return (await rowsOf(client, text, values)).map((row) => Object.values(row)[0]);
}

export async function scalarOf<Value = string>(
  client: Queryable,
  text: string,
  values?: unknown[],
): Promise<Value> {
  return (await scalarsOf<Value>(client, text, values))[0] as Value;
}
