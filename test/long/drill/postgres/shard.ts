// A shard with a server of its own, two copies of the shop, and an agent in front of each, behind a balancer.
import { buffer } from "node:stream/consumers";
import { ringway } from "../../../support/command.ts";
import { type Program, startAgent, startShop } from "../../../support/postgres/processes.ts";
import { startPostgres, type TestDatabase } from "../../../support/postgres/server.ts";
import { startShard } from "../../../support/shards.ts";
import { RING } from "../../../support/store/admin.ts";
import { relay } from "../relay.ts";
import type { Hooks } from "../shard-process.ts";

export type TableShard = Awaited<ReturnType<typeof createTableShard>>;

export interface Contents {
  readonly rules: string;
  fill(database: TestDatabase, id: string): Promise<unknown>;
}

/** Every second shard's role may not set `session_replication_role`. */
export async function createTableShard(id: string, hooks: Hooks, { rules, fill }: Contents) {
  const idBlock = id.charCodeAt(0) - "a".charCodeAt(0);
  const server = await startPostgres();
  const database = await server.createDatabase("", idBlock % 2 === 0 ? "owner" : "trusted");
  await fill(database, id);
  const { code, stdout, stderr } = await ringway(`agent setup ${rules} --id-block ${idBlock} --yes`, {
    env: { DATABASE_URL: database.url },
  });
  if (code !== 0) throw new Error(stdout + stderr);
  const shops = [await startShop(database.url), await startShop(database.url)];
  const agents: Program[] = [];
  for (const shop of shops)
    agents.push(await startAgent(RING, id, database.url, shop.url, "--settle", "500ms"));

  let turn = 0;
  const dead = new Set<Program>();
  const balancer = await startShard(id, async (request, response) => {
    const call = request.headers["ringway-call"] as string | undefined;
    try {
      const body = await buffer(request);
      if (call) await hooks.watch?.(id, call, "before");
      const alive = agents.filter((agent) => !dead.has(agent));
      const agent = alive[turn++ % alive.length]!;
      shard.last = agent;
      const answer = await relay(request, body, agent.url);
      if (call) await hooks.watch?.(id, call, "after");
      response.writeHead(answer.status, answer.headers).end(answer.body);
    } catch {
      response.destroy();
    }
  });

  const shard = {
    id,
    spec: balancer.spec,
    database,
    agents,
    last: agents[0]!,
    start: async () => {},
    /** Each resolves once its victim is dead, and gives the way to start it again. */
    async killAgents(victims: readonly Program[]) {
      for (const agent of victims) dead.add(agent);
      await Promise.all(victims.map((agent) => agent.kill()));
      return () => Promise.all(victims.map((agent) => agent.start().then(() => dead.delete(agent))));
    },
    killDatabase: () => server.kill().then(() => server.start),
    stop: () =>
      Promise.all([
        balancer.stop(),
        server.stop(),
        ...[...shops, ...agents].map((program) => program.kill()),
      ]),
  };
  return shard;
}
