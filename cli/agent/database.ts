import type { PoolClient } from "pg";
import { checkOwnSessions, openPool, type PoolTerms } from "../../sql/postgres/connection.ts";
import { type Installed, readInstalled } from "../../sql/postgres/install.ts";
import { Failure } from "../failure.ts";
import type { Terminal } from "../output/terminal.ts";

export function databaseUrl({ io }: Terminal): string {
  const url = io.env.DATABASE_URL?.trim() ?? "";
  if (/^postgres(ql)?:\/\//.test(url)) return url;
  throw new Failure(
    "DATABASE_URL must name a PostgreSQL database.",
    "For example: postgres://user:password@host:5432/name",
  );
}

export async function withDatabase<Result>(
  terminal: Terminal,
  work: (client: PoolClient, installed: Installed | undefined) => Promise<Result>,
  onConnect?: PoolTerms["onConnect"],
): Promise<Result> {
  const url = databaseUrl(terminal);
  await checkOwnSessions(url).catch((error: NodeJS.ErrnoException) => {
    throw new Failure(`The database cannot be used: ${error.message || error.code}.`, "Check DATABASE_URL.");
  });
  const pool = openPool(url, { max: 1, onConnect });
  try {
    const client = await pool.connect();
    return await readInstalled(client)
      .then((installed) => work(client, installed))
      .finally(() => client.release());
  } finally {
    await pool.end();
  }
}

export function requireInstalled(installed: Installed | undefined): Installed {
  if (installed) return installed;
  throw new Failure(
    "This database is not set up for Ringway.",
    'Run "ringway agent setup" first, or check DATABASE_URL.',
  );
}
