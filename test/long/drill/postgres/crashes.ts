// Reshards the shop calmly, and then with a kill in every phase of a move.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../../support/stack.ts";
import { isIdle, verifyAll } from "../../../support/store/admin.ts";
import { type Cluster, withCluster } from "../cluster.ts";
import { type Figure, none, say } from "../report.ts";
import { Orders } from "./orders.ts";
import { type Contents, createTableShard, type TableShard } from "./shard.ts";

const TENANTS = Array.from({ length: 100 }, (_, i) => `${i + 1}`);
const CALLS = [
  "begin",
  "keys",
  "rows",
  "freeze",
  "changes",
  "prepare",
  "commit",
  "sweep",
  "guests",
  "decide",
];
const VICTIMS = ["one agent", "both agents", "database", "control plane"] as const;

const SHOP: Contents = {
  rules: "--key-column tenant_id --table tenants=id --shared plans,schema_migrations",
  async fill({ rows }, id) {
    await rows(readFileSync("examples/postgres-shop/schema.sql", "utf8"));
    if (id === "a")
      await rows(`insert into tenants (name) select n from generate_series(1, ${TENANTS.length}) n`);
  },
};

export function withTables<T>(
  contents: Contents,
  work: (cluster: Cluster, shards: TableShard[]) => Promise<T>,
) {
  const { shards: _, ...rules } = JSON.parse(readFileSync("examples/postgres-shop/ring.json", "utf8"));
  const create = (id, _data, hooks) => createTableShard(id, hooks, contents) as never;
  return withCluster({ members: "a", spares: "bc", rules, create }, (cluster) =>
    work(cluster, Object.values(cluster.shards) as never),
  );
}

export async function atRest(cluster: Cluster, shards: readonly TableShard[]) {
  await cluster.settled();
  const busy =
    "select string_agg(key || ' ' || state, ', ') from ringway.keys where state not in ('held', 'left')";
  const look = () => Promise.all(shards.map(({ database }) => database.value(busy)));
  await until("the shards are at rest", async () => !(await look()).some(Boolean), 90_000).catch(
    async (error) => {
      throw new Error(
        `${error.message}: ${await look()}\n${shards.flatMap(({ agents }) => agents.map(({ log }) => log.slice(-600))).join("\n")}`,
      );
    },
  );
}

export function drillPostgres(): Promise<Figure[]> {
  return withTables(SHOP, async (cluster, shards) => {
    const orders = new Orders(cluster.routers, shards, TENANTS);
    await orders.during(async () => {
      for (const { id, spec } of shards.slice(1)) {
        await cluster.change("PUT", `/shards/${id}?force=true`, { url: spec.url });
        await cluster.settled();
      }
      for (const weight of [3, 1])
        await cluster.change("PATCH", "/shards/b?force=true", { weight }).then(cluster.settled);
    });
    const calm = orders.errors.splice(0);
    say(
      `calm: ${orders.requests} requests, longest write ${Math.round(orders.longestWriteMs)} ms ${calm[0] ?? ""}`,
    );

    let kills = 0;
    await orders.during(async () => {
      for (const [i, call] of CALLS.entries()) {
        for (const [j, victim] of VICTIMS.entries()) {
          // The second of a kind is the source's, where both sides get the call.
          for (const moment of ["before", "after"] as const)
            await killAt(cluster, shards, call, moment, (i + j) % 2, victim, ++kills);
          say(`${call}, ${victim}: ${orders.faults.length} faults`);
        }
      }
    });
    await atRest(cluster, shards);
    const { placements } = await cluster.change("POST", "/locate", { keys: [...orders.tenants.keys()] });
    await orders.checkDatabases(
      new Map([...orders.tenants.keys()].map((key, i) => [key, placements[i].shards[0]])),
    );
    const { found, unreachable, unmended } = await verifyAll(cluster.client());
    say(
      `${kills} kills, ${orders.requests} requests, ${orders.jobWrites} writes by the job, ${orders.tenants.size - TENANTS.length} sign-ups ${orders.faults.slice(0, 5)}`,
    );
    return [
      none("PostgreSQL: request errors with no crash", calm.length),
      none("PostgreSQL: rows lost, changed, doubled or read stale", orders.faults.length),
      none("PostgreSQL: faults that `verify` finds afterwards", found + unreachable.length + unmended.length),
    ];
  });
}

async function killAt(
  cluster: Cluster,
  shards: TableShard[],
  call: string,
  moment: string,
  skips: number,
  victim: (typeof VICTIMS)[number],
  round: number,
) {
  let revive: (() => Promise<unknown>) | undefined;
  cluster.hooks.watch = async (id, name, when) => {
    if (name !== call || when !== moment || skips-- > 0) return;
    cluster.hooks.watch = undefined;
    const shard = shards.find((one) => one.id === id)!;
    if (victim === "control plane") revive = await cluster.killControl().then(() => async () => {});
    else if (victim === "database") revive = await shard.killDatabase();
    else revive = await shard.killAgents(victim === "one agent" ? [shard.last] : shard.agents);
  };
  // A small move may make the call too seldom.
  for (let tries = 0; !revive; tries++) {
    if (tries === 20) throw new Error(`twenty moves made no call of ${call}`);
    // A kill of the control plane may take the answer with it.
    await cluster
      .change("PATCH", "/shards/b?force=true", { weight: (round + tries) % 2 === 0 ? 1 : 1.4 })
      .catch(() => {});
    const isOver = () => cluster.status().then((status) => status && isIdle(status));
    await until(
      "a kill, or the end of the move",
      async () => revive ?? (await sleep(200).then(isOver)),
      90_000,
    );
    if (!cluster.hooks.watch) await until("the victim is dead", () => revive);
  }
  await sleep(300);
  await revive();
  await cluster.settled();
}
