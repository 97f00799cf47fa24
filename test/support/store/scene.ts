import { expect } from "vitest";
import { createRouter } from "../../../worker/router.ts";
import type { Sim, SimRouter } from "../sim/index.ts";
import { type Consents, RING, RING_PATH, SECRET, verifyAll } from "./admin.ts";
import { type Fleet, simulateFleet } from "./fleet.ts";

export const KEYS = Array.from({ length: 40 }, (_, i) => `k${i}`);
export const FEW_KEYS = KEYS.slice(0, 12);
/** The same placement in every test. */
export const SEEDED = { seed: 1 };

export type Scene = ReturnType<typeof sceneOf>;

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

/** Writes nothing, for a ring that has its keys already. */
export function sceneOf(fleet: Fleet, sim: Sim, keys: string[]) {
  const stale = staleRouter(sim);
  const ask = async (key: string, init?: RequestInit, router: SimRouter = sim.router()) => {
    const response = await router.fetch(`/kv/${key}`, init);
    return response.status === 200 ? response.text() : response.status;
  };
  /** The different answers that the keys give. A value that is its own key reads as "first". */
  const askAll = async (some: string[], init: RequestInit, router: SimRouter = sim.router()) => {
    const answers = await Promise.all(some.map((key) => ask(key, init, router)));
    return [...new Set(answers.map((answer, i) => (answer === some[i] ? "first" : answer)))];
  };
  const admin = (method: string, path: string, body?: unknown) => sim.admin(method, RING_PATH + path, body);
  const spec = async () => (await admin("GET", "")).body.spec;
  async function ownedBy(id: string) {
    const { placements } = (await admin("POST", "/locate", { keys })).body;
    const owned = keys.filter((_, i) => placements[i].shards[0] === id);
    if (owned.length === 0) throw new Error(`${id} owns none of the keys`);
    return owned;
  }
  return {
    ...fleet,
    sim,
    keys,
    stale,
    ask,
    admin,
    spec,
    ownedBy,
    sleep: (ms: number) => sim.clock.sleep(ms),
    put: (key: string, body: string, router = stale) => ask(key, { method: "PUT", body }, router),
    readAll: (some = keys, router?: SimRouter) => askAll(some, {}, router),
    /** `null` deletes. */
    writeAll: (body: string | null, some = keys, router?: SimRouter) =>
      askAll(some, { method: body === null ? "DELETE" : "PUT", body }, router),
    change: async (rules: object, query = "") => admin("PUT", query, { ...(await spec()), ...rules }),
    verify: (repair = false, consents?: Consents) => verifyAll(sim.control.client, repair, RING, consents),
    keyHeldBy: async (id: string) => (await ownedBy(id))[0]!,
    troubleOf: async (id: string) =>
      (await fleet.status()).kitErrors.find(({ shard }) => shard === id)?.error,
    backup: async () => (await sim.admin("GET", "/v1/backup")).body,
    /** Also waits for the shards to be asked what they hold. */
    async restore(backup: unknown, query = "?force=true") {
      expect(await sim.admin("POST", `/v1/restore${query}`, backup)).toMatchObject({ status: 200 });
      await sim.clock.sleep(5_000);
    },
    /** Every key has its first value, through a fresh router and the stale one, and no copy is out of place. */
    async expectIntact() {
      await fleet.settled();
      for (const router of [sim.router(), stale]) {
        expect(await Promise.all(keys.map((key) => ask(key, {}, router)))).toEqual(keys);
      }
      expect(await verifyAll(sim.control.client)).toMatchObject({ findings: [], unreachable: [] });
    },
  };
}

/** A simulated ring of the shards `ids`, in which each of `keys` has itself as its value. */
export function onRing(ids: string, rules: object, play: (scene: Scene) => Promise<void>, keys = KEYS) {
  return simulateFleet(1, async (fleet, sim) => {
    await fleet.create(ids, rules);
    const scene = sceneOf(fleet, sim, keys);
    for (const key of keys) expect(await scene.put(key, key)).toBe(204);
    await play(scene);
  });
}

/** The same at less cost, once every copy of a write has landed and the witnesses have heard of it. */
export function onSmallRing(ids: string, rules: object, play: (scene: Scene) => Promise<void>) {
  return onRing(
    ids,
    { ...SEEDED, ...rules },
    (scene) => scene.sleep(1_500).then(() => play(scene)),
    FEW_KEYS,
  );
}
