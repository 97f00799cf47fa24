import { expect } from "vitest";
import { createRouter } from "../../../worker/router.ts";
import type { Sim, SimRouter } from "../sim/index.ts";
import { RING_PATH, SECRET, verifyAll } from "./admin.ts";
import { type Fleet, simulateFleet } from "./fleet.ts";

export const KEYS = Array.from({ length: 40 }, (_, i) => `k${i}`);

type Scene = Awaited<ReturnType<typeof setScene>>;

/** A router that never sees a later snapshot than the present one. */
export function staleRouter(sim: Sim): SimRouter {
  const { value } = sim.kv;
  const router = createRouter({ platform: { fetch: sim.network.fetch } });
  const env = { RINGWAY_SECRET: SECRET, RINGWAY_KV: { get: async () => value } };
  return {
    fetch: (path, init) =>
      router.fetch(new Request(`http://router.test${path}`, init), env, { waitUntil() {} }),
  };
}

async function setScene(fleet: Fleet, sim: Sim) {
  const stale = staleRouter(sim);
  const ask = async (key: string, init?: RequestInit, router = sim.router()) => {
    const response = await router.fetch(`/kv/${key}`, init);
    return response.status === 200 ? response.text() : response.status;
  };
  const put = (key: string, body: string, router = stale) => ask(key, { method: "PUT", body }, router);
  for (const key of KEYS) expect(await put(key, key)).toBe(204);
  return {
    ...fleet,
    sim,
    stale,
    ask,
    put,
    admin: (method: string, path: string, body?: unknown) => sim.admin(method, RING_PATH + path, body),
    verify: (repair = false) => verifyAll(sim.control.client, repair),
    async keyHeldBy(id: string) {
      for (const key of KEYS) if ((await fleet.holders(key))[0] === id) return key;
      throw new Error(`${id} owns none of the keys`);
    },
    /** Every key has its first value, through a fresh router and the stale one, and no copy is out of place. */
    async expectIntact() {
      await fleet.settled();
      for (const router of [sim.router(), stale]) {
        expect(await Promise.all(KEYS.map((key) => ask(key, {}, router)))).toEqual(KEYS);
      }
      expect(await verifyAll(sim.control.client)).toMatchObject({ findings: [], unreachable: [] });
    },
  };
}

/** A simulated ring of the shards `ids`, in which each of `KEYS` has itself as its value. */
export function onRing(ids: string, rules: object, play: (scene: Scene) => Promise<void>) {
  return simulateFleet(1, async (fleet, sim) => {
    await fleet.create(ids, rules);
    await play(await setScene(fleet, sim));
  });
}
