// A PostgreSQL server of its own, from the programs on this machine.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, realpathSync } from "node:fs";
import { chown, mkdtemp, rm } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { globSync } from "tinyglobby";
import { until } from "../stack.ts";

const exec = promisify(execFile);

export type PostgresServer = Awaited<ReturnType<typeof startPostgres>>;
export type TestDatabase = Awaited<ReturnType<PostgresServer["createDatabase"]>>;

/** Debian keeps them off the PATH. */
export function postgresProgram(name: string) {
  const debian = globSync("/usr/lib/postgresql/*/bin", {
    onlyDirectories: true,
    absolute: true,
    expandDirectories: false,
  });
  const dirs = [...(process.env.PATH ?? "").split(delimiter), ...debian.sort().reverse()];
  const dir = dirs.find((one) => existsSync(join(one, "initdb")));
  if (!dir)
    throw new Error("These tests need PostgreSQL 14 or later: install it, or put its initdb on the PATH.");
  return join(dirname(realpathSync(join(dir, "initdb"))), name);
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** PostgreSQL refuses to run as root. */
async function runAs() {
  if (process.getuid?.() !== 0) return {};
  const [uid, gid] = await Promise.all(
    ["-u", "-g"].map(async (flag) => Number((await exec("id", [flag, "nobody"])).stdout)),
  );
  return { uid, gid };
}

export async function startPostgres(settings: Record<string, string | number> = {}) {
  const user = await runAs();
  const dir = await mkdtemp(join(tmpdir(), "ringway-postgres-"));
  if (user.uid) await chown(dir, user.uid, user.gid!);
  const options = { ...user, cwd: dir };
  await exec(
    postgresProgram("initdb"),
    ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"],
    options,
  );
  const port = await freePort();
  const all = {
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: "",
    max_connections: 300,
    ...settings,
  };
  const args = ["-D", "data", ...Object.entries(all).flatMap(([name, value]) => ["-c", `${name}=${value}`])];
  const urlOf = (role: string, name: string) => `postgres://${role}@127.0.0.1:${port}/${name}`;
  const pools: pg.Pool[] = [];
  const open = (url: string) => {
    const pool = new pg.Pool({ connectionString: url })
      .on("error", () => {})
      .on("connect", (client) => client.on("error", () => {}));
    pools.push(pool);
    return pool;
  };
  const admin = open(urlOf("postgres", "postgres"));

  let child: ReturnType<typeof spawn>;
  const start = async () => {
    child = spawn(postgresProgram("postgres"), args, { ...options, stdio: "ignore" });
    await until("PostgreSQL answers", () => admin.query("select").catch(() => false));
  };
  /** SIGQUIT ends it with no checkpoint, so that the next start is a crash recovery. */
  const kill = async () => {
    if (child.exitCode === null && child.kill("SIGQUIT")) await once(child, "exit");
  };
  process.on("exit", () => child.kill("SIGQUIT"));
  await start();
  const major = Number((await admin.query("show server_version_num")).rows[0].server_version_num.slice(0, 2));
  await admin.query("create role owner login; create role trusted login");
  // Before version 15 only a superuser may take the replica role.
  await admin.query(
    major < 15
      ? "alter role trusted superuser"
      : "grant set on parameter session_replication_role to trusted",
  );

  let made = 0;
  return {
    dir,
    port,
    major,
    admin,
    start,
    kill,
    /** `owner` has no more rights than on a managed server. `trusted` may also set `session_replication_role`. */
    async createDatabase(schema = "", role: "owner" | "trusted" = "owner") {
      const name = `db${made++}`;
      await admin.query(`create database ${name} owner ${role}`);
      const url = urlOf(role, name);
      const pool = open(url);
      await pool.query(schema);
      const rows = async (text: string, values?: unknown[]) =>
        [await pool.query(text, values)].flat().at(-1)!.rows;
      const column = async (text: string, values?: unknown[]) =>
        (await rows(text, values)).map((row) => Object.values(row)[0]) as never[];
      const value = async (text: string, values?: unknown[]) => (await column(text, values))[0];
      return { name, url, adminUrl: urlOf("postgres", name), pool, rows, column, value };
    },
    async stop() {
      await kill();
      for (const pool of pools) void pool.end().catch(() => {});
      await rm(dir, { recursive: true, force: true });
    },
  };
}
