// A connection that changes the application's rows without its triggers.
import { once } from "node:events";
import pg, { type ClientBase } from "pg";
import { from as copyFrom } from "pg-copy-streams";
import type { MovedTable, Trigger } from "./catalog.ts";
import { codeOf, identifier, inTransaction, withBriefLock } from "./connection.ts";
import { COPYING } from "./fence.ts";

/** The bits of `pg_trigger.tgtype`. */
export const EVENTS = { insert: 4, delete: 8, update: 16 };
const ENABLE = { O: "enable", R: "enable replica", A: "enable always" };
const NOT_PERMITTED = "42501";

const replicas = new WeakSet<ClientBase>();

/** The replica role turns triggers and foreign keys off at no cost, but the tables' owner may not have it. */
export async function prepareSession(client: ClientBase): Promise<void> {
  await client.query(
    `set ringway.passed = ${COPYING}; create temporary table ringway_changes (number integer, key text collate "C", row_key text[], cells text[])`,
  );
  try {
    await client.query("set session_replication_role = replica");
    replicas.add(client);
  } catch (error) {
    if (codeOf(error) !== NOT_PERMITTED) throw error;
  }
}

export class Session {
  readonly client: ClientBase;
  readonly isReplica: boolean;

  constructor(client: ClientBase) {
    this.client = client;
    this.isReplica = replicas.has(client);
  }

  /** Those that the events would fire. */
  triggersOf(tables: readonly MovedTable[], events: number): Trigger[] {
    const silent = this.isReplica ? "O" : "R";
    return tables
      .flatMap(({ triggers }) => triggers)
      .filter((trigger) => trigger.mode !== silent && trigger.events & events);
  }

  /** A transaction in which the triggers are off. If there are any, it blocks their tables' writers, and must be short. */
  without<Result>(triggers: readonly Trigger[], work: () => Promise<Result>): Promise<Result> {
    const { client } = this;
    // A table cannot be altered while checks of it are pending. A vote, which follows, waits for the disk.
    const opening = "set constraints all immediate; set local synchronous_commit = off";
    if (triggers.length === 0) return inTransaction(client, opening, work);
    const alter = (action: (trigger: Trigger) => string): string[] =>
      triggers.map(
        (trigger) =>
          `alter table only ${trigger.table} ${action(trigger)} trigger ${identifier(trigger.name)}`,
      );
    const tables = [...new Set(triggers.map(({ table }) => table))];
    return withBriefLock(client, tables, [opening, ...alter(() => "disable")], async () => {
      const result = await work();
      await client.query(alter(({ mode }) => ENABLE[mode]).join(";"));
      return result;
    });
  }

  /** Gives the number of rows. `target` is a table, with its columns. */
  async copyIn(target: string, part: AsyncIterable<Uint8Array>, format = "text"): Promise<number> {
    const chunks = part[Symbol.asyncIterator]();
    let chunk = await chunks.next();
    if (chunk.done) return 0;
    const stream = this.client.query(
      copyFrom(`copy ${target} from stdin (format ${format})`, { highWaterMark: 256 * 1024 }),
    );
    let failure: unknown;
    stream.on("error", (error) => {
      failure ??= error;
    });
    try {
      for (; !chunk.done && !failure; chunk = await chunks.next())
        if (!stream.write(chunk.value)) await once(stream, "drain");
      if (failure) throw failure;
      await once(stream.end(), "finish");
      return stream.rowCount;
    } catch (error) {
      // The server still waits for rows, and takes no other statement until it hears that there are none.
      if (!failure) stream.destroy();
      throw error;
    }
  }
}

/** PostgreSQL's message names the constraint. Its detail has the row's values, which a ring's status must not show. */
export function explain(error: unknown): unknown {
  if (!(error instanceof pg.DatabaseError) || !error.code?.startsWith("23")) return error;
  const isCollision = ["23505", "23P01"].includes(error.code);
  const advice = isCollision ? ": a moving row collides with another tenant's, and neither was changed" : "";
  return new Error(`${error.message}${error.table && isCollision ? ` of ${error.table}` : ""}${advice}`, {
    cause: error,
  });
}
