import { expect } from "vitest";
import type { Sim } from "../../support/sim/index.ts";

/** A ring at `NAME.router.test`, whose shards are hosts on the simulated network. */
export async function simRing(sim: Sim, name: string, shardCount: number, rules: object = {}) {
  const ids = Array.from(
    { length: shardCount },
    (_, i) => `s${String(i).padStart(String(shardCount - 1).length, "0")}`,
  );
  const calls: { shard: string; path: string; at: number }[] = [];
  const hosts = ids.map((id) =>
    sim.network.serve(`${id}.${name}`, (request) => {
      calls.push({ shard: id, path: new URL(request.url).pathname, at: sim.clock.now() });
      return new Response(id);
    }),
  );
  const shards = ids.map((id, i) => ({ id, url: hosts[i]!.url }));
  const spec = { mode: "cache", routes: [`${name}.router.test/*`], seed: 0, shards, ...rules };
  const call = (method: string, path = "", body?: unknown, headers?: Record<string, string>) =>
    sim.admin(method, `/v1/rings/${name}${path}`, body, headers);
  expect(await call("PUT", "", spec)).toMatchObject({ status: 201 });
  await sim.control.published();
  const status = () => sim.control.client.call("GET /v1/rings/{ring}/status", { params: { ring: name } });
  const avoided = async () =>
    (await status()).shards.filter((shard) => shard.avoided).map((shard) => shard.id);
  return {
    spec,
    hosts,
    calls,
    call,
    status,
    avoided,
    url: (path: string) => `http://${name}.router.test${path}`,
  };
}
