import type pg from "pg";
import type { PoolClient } from "pg";
import { conflict } from "../../origin/refusal.ts";
import type { Database, Tables, Writer, Writers } from "../database.ts";
import { atMost } from "../waiting.ts";
import { expireArchive, removeRows } from "./archive.ts";
import { openPool, scalarOf, withClient } from "./connection.ts";
import { TRIGGERS } from "./fence.ts";
import { perform } from "./install.ts";
import { PgKeys } from "./keys.ts";
import { LOCKS, LockHolders } from "./locks.ts";
import { writeChanges } from "./merging.ts";
import { explain, prepareSession, Session } from "./session.ts";
import { PgStore } from "./store.ts";
import { PgTables } from "./tables.ts";
import { skipTakenIds, writeRows } from "./writing.ts";

const WRITERS = 2;
const TURN_WAIT_MS = 4_000;
const FENCING_WAIT_MS = 1_000;

export class PostgresDatabase implements Database {
  readonly store: PgStore;
  readonly keys: PgKeys;
  readonly #log: (line: string) => void;
  /** Apart, so that long reads keep neither a request nor a pause waiting. */
  readonly #pools: Readonly<Record<"keys" | "rows" | "turn" | "writers", pg.Pool>>;
  readonly #turn: LockHolders;
  readonly #writers: LockHolders;
  #fencing: Promise<void> | undefined;

  constructor(url: string, log: (line: string) => void) {
    this.#log = log;
    this.#pools = {
      keys: openPool(url, { max: 3 }),
      rows: openPool(url, { max: WRITERS + 2 }),
      turn: openPool(url, { max: 1 }),
      writers: openPool(url, { max: WRITERS, onConnect: prepareSession }),
    };
    this.store = new PgStore(url);
    this.keys = new PgKeys(this.#pools.keys);
    this.#turn = new LockHolders(this.#pools.turn, [LOCKS.turn]);
    this.#writers = new LockHolders(
      this.#pools.writers,
      Array.from({ length: WRITERS }, (_, i) => LOCKS.writer + i),
    );
    this.store.listen();
  }

  async tables(): Promise<Tables> {
    const { rows } = this.#pools;
    const tables = await PgTables.read(rows);
    if (tables.steps.length === 0) return tables;
    this.#fencing ??= withClient(rows, (client) => perform(client, tables.steps))
      .catch((error: Error) => this.#log(`a new table or sequence could not be set up yet: ${error.message}`))
      .finally(() => {
        this.#fencing = undefined;
      });
    await atMost(FENCING_WAIT_MS, this.#fencing);
    return PgTables.read(rows);
  }

  async inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const results: Result[] = [];
    await this.#turn.hold(TURN_WAIT_MS, async () => void results.push(await work()));
    if (results.length === 0)
      throw conflict("busy", "another agent of this shard is still at an earlier call");
    return results[0] as Result;
  }

  withWriters(waitMs: number, work: (writers: Writers) => Promise<void>): Promise<boolean> {
    return this.#writers
      .hold(waitMs, (clients) => work(clients.map(writerOn) as [Writer]))
      .catch((error: unknown) => {
        throw explain(error);
      });
  }

  async expire(): Promise<void> {
    await this.store.expire();
    await expireArchive(this.#pools.rows);
  }

  countWrites(): Promise<string> {
    return scalarOf(
      this.#pools.keys,
      `select sum(pg_stat_get_tuples_inserted(tgrelid) + pg_stat_get_tuples_updated(tgrelid) + pg_stat_get_tuples_deleted(tgrelid))
      from pg_trigger where tgname = '${TRIGGERS.origin}'`,
    );
  }

  async close(): Promise<void> {
    await Promise.all([this.store.close(), ...Object.values(this.#pools).map((pool) => pool.end())]);
  }
}

/** The engine hands back only the tables that this dialect gave it. */
function writerOn(client: PoolClient): Writer {
  const session = new Session(client);
  return {
    async writeRows(tables: PgTables, keys, parts): Promise<number> {
      const records = await writeRows(session, tables.schema, keys, parts);
      await skipTakenIds(session, tables.blocks, keys);
      return records;
    },
    writeChanges: (tables: PgTables, parts) => writeChanges(session, tables.schema, parts),
    remove: (tables: PgTables, keys, terms) => removeRows(session, tables.schema, keys, terms),
  };
}
