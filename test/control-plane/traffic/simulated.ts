import assert from "node:assert/strict";
import { RUNTIME } from "../../../worker/platform.ts";
import { Sampler } from "../../../worker/report/index.ts";
import { Snapshots } from "../../../worker/snapshots.ts";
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
  const created = await call("PUT", "", spec);
  assert.equal(created.status, 201, created.body.detail);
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

/** Notes every report on its way to the control plane. */
export function overhear(sim: Sim) {
  const heard: { at: number; body: string }[] = [];
  const binding = sim.control.env.RINGWAY_CONTROL;
  const stub = binding.getByName("") as { fetch(input: unknown, init?: RequestInit): Promise<Response> };
  binding.getByName = () => ({
    fetch(input: unknown, init?: RequestInit) {
      if (init) heard.push({ at: sim.clock.now(), body: String(init.body) });
      return stub.fetch(input, init);
    },
  });
  return heard;
}

/** An isolate's sampler with no router around it, which is quick enough for millions of requests. */
export function bareIsolate(sim: Sim, env: object = { RINGWAY_CONTROL: sim.control.env.RINGWAY_CONTROL }) {
  const { now, setTimeout, clearTimeout } = sim.clock;
  const platform = { ...RUNTIME, now, setTimeout, clearTimeout, random: sim.dice.fraction, warn() {} };
  const sampler = new Sampler(platform, new Snapshots(platform));
  return (ring: string, shard = "s0", hash = 1) => {
    const weight = sampler.weigh(ring, now());
    if (weight > 0)
      sampler.record([ring, 1, shard, hash, 1, 200, 10, weight], env as never, { waitUntil() {} });
    return weight;
  };
}

/** Isolates start together, on a control plane that has seen none, and each gets a request every 2 s. */
export async function stampede(sim: Sim, isolateCount: number, seconds: number) {
  const heard = overhear(sim);
  const ring = await simRing(sim, "r", 1);
  const isolates = Array.from({ length: isolateCount }, () => bareIsolate(sim));
  const startedAt = sim.clock.now();
  for (let second = 0; second < seconds; second += 2) {
    for (const request of isolates) request("r");
    await sim.clock.sleep(2_000);
  }
  const bySecond: number[] = Array(seconds + 1).fill(0);
  for (const { at } of heard) bySecond[Math.floor((at - startedAt) / 1_000)]!++;
  return {
    peakPerSecond: Math.max(...bySecond),
    settledPerSecond: bySecond.slice(-61).reduce((sum, count) => sum + count) / 60,
    /** The request rate in `status` over the true one. */
    estimate: (await ring.status()).traffic!.requestsPerSecond / (isolateCount / 2),
  };
}
