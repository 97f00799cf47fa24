// Two shards on two servers, each with an agent process and the example shop.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { ringway } from "../../test/support/command.ts";
import { startAgent, startShop } from "../../test/support/postgres/processes.ts";
import type { PostgresServer, TestDatabase } from "../../test/support/postgres/server.ts";
import { type Stack, until } from "../../test/support/stack.ts";
import { isIdle } from "../../test/support/store/admin.ts";

export interface Bench {
  readonly source: PostgresServer;
  readonly receiver: PostgresServer;
  readonly stack: Stack;
}

/** With `orders` it has three indexes and a foreign key. */
export const SCHEMA = `${readFileSync("examples/postgres-shop/schema.sql", "utf8")}; create index on orders (created_at);`;

/** Rows of about 300 bytes, with the tenants' rows mixed as they would be. */
export function rowsFor(tenants: number, orders: number): string {
  return `insert into tenants (name) select n from generate_series(1, ${tenants}) n;
    insert into orders (tenant_id, item, created_at)
    select 1 + n % ${tenants}, repeat(md5(n::text), 8), '2026-01-01'::timestamptz + n * interval '1 s' from generate_series(1, ${orders}) n`;
}

export async function setUp({ url }: TestDatabase, idBlock: number): Promise<void> {
  const args = `agent setup --key-column tenant_id --table tenants=id --shared plans,schema_migrations --id-block ${idBlock} --yes`;
  const { code, stdout, stderr } = await ringway(args, { env: { DATABASE_URL: url } });
  if (code !== 0) throw new Error(stdout + stderr);
}

let rings = 0;

export async function startPair(stack: Stack, databases: readonly TestDatabase[]) {
  const name = `shop${rings++}`;
  const path = `/v1/rings/${name}`;
  const shards = await Promise.all(
    databases.map(async (database, i) => {
      await setUp(database, i);
      const shop = await startShop(database.url);
      return { shop, agent: await startAgent(name, "ab"[i]!, database.url, shop.url) };
    }),
  );
  const call = async (method: string, suffix: string, body?: unknown) => {
    const answer = await stack.admin(method, path + suffix, body);
    if (answer.status >= 300) throw new Error(JSON.stringify(answer.body));
    return answer.body;
  };
  const spec = JSON.parse(readFileSync("examples/postgres-shop/ring.json", "utf8"));
  await call("PUT", "?force=true", {
    ...spec,
    seed: 1,
    shards: [{ id: "a", url: shards[0]!.agent.url, weight: 3 }],
  });
  await until("it serves", async () => (await fetch(`${stack.routerUrl}/tenants/0/orders`)).ok);
  const atRest =
    "select not exists (select from ringway.keys where state not in ('held', 'left')) and exists (select from ringway.state where name = 'scanned')";
  const rested = () =>
    until(
      "both are at rest",
      async () => (await Promise.all(databases.map(({ value }) => value(atRest)))).every(Boolean),
      600_000,
    );
  await rested();
  return {
    name,
    shards,
    call,
    rested,
    /** Gives the time of the last version. It looks seldom, since looking takes the CPU that is being measured. */
    async settled(): Promise<number> {
      while (!isIdle(await call("GET", "/status"))) await sleep(500);
      return Date.parse((await call("GET", "/versions")).versions[0].at);
    },
    /** The most that either agent has used, in MiB. */
    memory: () =>
      Math.max(
        ...shards.map(
          ({ agent }) =>
            Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${agent.pid}/status`, "utf8"))![1]) / 1024,
        ),
      ),
    async stop() {
      await call("DELETE", `?force=true&abandon=${["a", "b"].slice(0, shards.length)}`);
      for (const { shop, agent } of shards) await Promise.all([shop.kill(), agent.kill()]);
    },
  };
}
