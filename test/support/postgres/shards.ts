// Rings whose shards are databases, with agents in this process.
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { Agent } from "../../../cli/agent/agent.ts";
import { shardToken } from "../../../ring/digest.ts";
import { PostgresDatabase } from "../../../sql/postgres/index.ts";
import { ringway } from "../command.ts";
import { startShard } from "../shards.ts";
import { type Stack, startStack, TOKEN, until } from "../stack.ts";
import { isIdle, SECRET, verifyAll } from "../store/admin.ts";
import { type PostgresServer, startPostgres, type TestDatabase } from "./server.ts";

export const SHOP = `
create table plans (id int primary key, name text);
insert into plans values (1, 'free'), (2, 'paid');
create table tenants (id bigserial primary key, plan_id int references plans default 1, name text);
create table orders (id bigserial primary key, tenant_id bigint not null references tenants on delete cascade, total int not null default 0);
create index on orders (tenant_id);
create table items (id bigint generated always as identity primary key, tenant_id bigint not null,
  order_id bigint not null references orders on delete cascade, note text);
create index on items (tenant_id);
create index on items (order_id);`;

export const SHOP_RULES = ["--key-column", "tenant_id", "--table", "tenants=id", "--shared", "plans"];

export const shopRows = (tenants: number) => `
insert into tenants (name) select 'tenant ' || n from generate_series(1, ${tenants}) n;
insert into orders (tenant_id, total) select id, n from tenants, generate_series(1, 3) n;
insert into items (tenant_id, order_id, note) select tenant_id, id, 'item ' || n from orders, generate_series(1, 2) n;`;

export const agentCommand = (database: Pick<TestDatabase, "url">, ...args: string[]) =>
  ringway(["agent", ...args], { env: { DATABASE_URL: database.url } });

export interface RingOptions {
  schema?: string;
  /** For the first shard, before its setup. */
  rows?: string;
  rules?: string[];
  role?: "owner" | "trusted";
  agents?: number;
  settleMs?: number;
  /** Before a shard's agents start. */
  onSetUp?(database: TestDatabase): Promise<unknown>;
}

export type TableRing = Awaited<ReturnType<typeof startRing>>;

/** One server and one control plane for a file's tests. */
export function useRings() {
  let [server, stack]: [PostgresServer?, Stack?] = [];
  let made = 0;
  beforeAll(async () => {
    [server, stack] = await Promise.all([startPostgres({ fsync: "off" }), startStack({ secret: SECRET })]);
  });
  afterAll(() => Promise.all([stack?.stop(), server?.stop()]));
  return (options: RingOptions = {}) => startRing(server!, stack!, `r${made++}`, options);
}

/** The application runs whatever statement a request brings, so that each test can be its own. */
function startApplication(id: string, database: TestDatabase) {
  return startShard(id, async (request, response) => {
    const given = new URL(request.url!, "http://application").searchParams.get("sql");
    const { sql, values } = (given ? { sql: given } : await json(request)) as {
      sql: string;
      values?: unknown[];
    };
    const answer = await database.rows(sql, values).catch((error) => {
      response.statusCode = 500;
      return { error: error.message };
    });
    response.end(JSON.stringify(answer));
  });
}

async function startRing(server: PostgresServer, stack: Stack, name: string, options: RingOptions) {
  const { schema = SHOP, rules = SHOP_RULES, role, agents: count = 1, settleMs = 0, onSetUp } = options;
  const path = `/v1/rings/${name}`;
  const shards: Record<string, Awaited<ReturnType<typeof prepare>>> = {};
  const log: string[] = [];
  const stops: (() => unknown)[] = [];
  onTestFinished(async () => {
    await stack.admin("DELETE", `${path}?force=true&abandon=${Object.keys(shards)}`);
    await Promise.allSettled(stops.map((stop) => stop()));
  });
  let blocks = 0;

  /** A shard that is ready to be added. Its address leads to each of its agents in turn. */
  async function prepare(id: string, { before = "", idBlock = blocks++ } = {}) {
    const database = await server.createDatabase(schema + before, role);
    const { code, stdout, stderr } = await agentCommand(
      database,
      "setup",
      ...rules,
      "--id-block",
      `${idBlock}`,
      "--yes",
    );
    if (code !== 0) throw new Error(stdout + stderr);
    await onSetUp?.(database);
    const application = await startApplication(id, database);
    const token = await shardToken(SECRET, name, id);
    const say = (line: string) => void log.push(`${id}: ${line}`);
    const agents: Agent[] = [];
    for (let i = 0; i < count; i++) {
      const own = new PostgresDatabase(database.url, say);
      const agent = new Agent({
        shard: id,
        token,
        database: own,
        upstream: new URL(application.url),
        settleMs,
        log: say,
      });
      await agent.kit.start();
      agents.push(agent);
      stops.push(() => agent.stop(0).finally(() => void own.close()));
    }
    const front = agents[0]!.server;
    const listeners = agents.map(({ server }) => server.listeners("request")[0]!);
    let turn = 0;
    front.removeAllListeners("request").on("request", (...args) => listeners[turn++ % count]!(...args));
    await once(front.listen(0, "127.0.0.1"), "listening");
    const url = `http://127.0.0.1:${(front.address() as AddressInfo).port}`;
    stops.push(application.stop, () => void database.pool.end());
    const stop = () => Promise.all(agents.map((agent) => agent.stop(0)));
    const shard = { stop, ...database, id, application, agents, token, spec: { id, url } };
    shards[id] = shard;
    return shard;
  }

  const admin = (method: string, suffix: string, body?: unknown) => stack.admin(method, path + suffix, body);
  const status = async () => (await admin("GET", "/status")).body;
  async function change(method: string, suffix: string, body?: unknown) {
    const answer = await admin(method, suffix, body);
    if (answer.status >= 300) throw new Error(`${method} ${suffix}: ${JSON.stringify(answer.body)}`);
    return answer.body;
  }
  const explained = async (error: Error) => {
    const { handoff, kitErrors, warnings } = await status();
    throw new Error(`${error.message}: ${JSON.stringify({ handoff, kitErrors, warnings, log })}`);
  };
  const settled = () => until("the handoff has ended", async () => isIdle(await status())).catch(explained);

  async function send(suffix: string, sql: string, values?: unknown[]) {
    const init = { method: "POST", body: JSON.stringify({ sql, values }) };
    const response = await fetch(`${stack.routerUrl}/${name}${suffix}`, init);
    return {
      status: response.status,
      shard: response.headers.get("x-shard"),
      body: (await response.json()) as never,
    };
  }
  const routed = () => stack.routed(name, `/${name}/signup?sql=select`).catch(explained);

  const ring = {
    name,
    stack,
    server,
    shards,
    log,
    url: `${stack.routerUrl}/${name}`,
    prepare,
    admin,
    change,
    status,
    settled,
    routed,
    async create(...ids: string[]) {
      const spec = {
        mode: "store",
        handoff: "auto",
        routes: [`*/${name}/t/*`],
        keyless: [`*/${name}/signup`],
        key: ["{segment:3}"],
      };
      await change("PUT", "", { ...spec, shards: ids.map((id) => shards[id]!.spec) });
      await routed();
    },
    /** Resolves once the change is accepted. */
    async add(id: string) {
      await change("PUT", `/shards/${id}?force=true`, { url: (shards[id] ?? (await prepare(id))).spec.url });
    },
    pin: (key: unknown, shard: string) => change("PUT", `/pins/${encodeURIComponent(`${key}`)}`, { shard }),
    /** What keeps the pending change from going on, once that matches. */
    async obstacle(pattern: RegExp) {
      const find = async () => (await status()).kitErrors.find(({ error }) => pattern.test(error))?.error;
      return until(`the status has ${pattern}`, find).catch(explained);
    },
    async ownerOf(keys: unknown[]) {
      const { placements } = await change("POST", "/locate", { keys: keys.map(String) });
      return placements.map(({ target }) => target) as string[];
    },
    /** A statement, through the router, for a tenant or with no key. */
    ask: (key: unknown, sql: string, values?: unknown[]) =>
      send(`/t/${encodeURIComponent(`${key}`)}`, sql, values),
    signUp: (sql: string, values?: unknown[]) => send("/signup", sql, values),
    verify: (repair = false, consents = {}) => verifyAll(stack.client, repair, name, consents),
    command: (...args: string[]) =>
      ringway(args, { env: { RINGWAY_URL: stack.adminUrl, RINGWAY_TOKEN: TOKEN } }),
    /** Until no shard has a tenant on its way, or an old copy. */
    async atRest() {
      await settled();
      const busy = "select exists (select from ringway.keys where state not in ('held', 'left', 'stray'))";
      const isQuiet = async () =>
        !(await Promise.all(Object.values(shards).map(({ value }) => value(busy)))).includes(true as never);
      await until("the shards are at rest", isQuiet).catch(explained);
    },
    /** The rows of all shards, as text and in order. */
    async rowsOf(...tables: string[]) {
      const query = tables.map((table) => `select t::text from ${table} t`).join(" union all ");
      return (await Promise.all(Object.values(shards).map(({ column }) => column(query))))
        .flat()
        .sort() as string[];
    },
  };
  await prepare("a", { before: options.rows ?? (schema === SHOP ? shopRows(40) : "") });
  return ring;
}
