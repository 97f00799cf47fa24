// A store ring of simulated shards.
import { type Sim, simulate } from "../sim/index.ts";
import { isIdle, RING_PATH, SECRET, STORE } from "./admin.ts";
import { type SimShard, startShard } from "./shard.ts";

export type Fleet = ReturnType<typeof createFleet>;

function createFleet(sim: Sim) {
  const shards: Record<string, SimShard> = {};
  const start = async (id: string) => {
    shards[id] ??= await startShard(sim, id);
    return shards[id];
  };
  const status = async () => (await sim.admin("GET", `${RING_PATH}/status`)).body;
  const settled = async () => {
    await sim.clock.until("the handoff has ended", async () => isIdle(await status()), 600_000, 100);
    await sim.control.published();
  };
  return {
    shards,
    start,
    status,
    isIdle,
    settled,
    async create(ids: string, rules: object = {}) {
      for (const id of ids) await start(id);
      const spec = { ...STORE, shards: [...ids].map((id) => shards[id]!.spec), ...rules };
      const { status, body } = await sim.admin("PUT", RING_PATH, spec);
      if (status !== 201) throw new Error(JSON.stringify(body));
      await sim.clock.until(
        "the ring is published",
        async () => (await this.status()).publishedVersion,
        60_000,
        100,
      );
    },
    async add(id: string, fields: object = {}) {
      return sim.admin("PUT", `${RING_PATH}/shards/${id}`, { url: (await start(id)).url, ...fields });
    },
    async holders(key: string): Promise<string[]> {
      return (await sim.admin("POST", `${RING_PATH}/locate`, { keys: [key] })).body.placements[0].shards;
    },
  };
}

export function simulateFleet<T>(seed: number, scenario: (fleet: Fleet, sim: Sim) => Promise<T>) {
  return simulate(seed, (sim) => scenario(createFleet(sim), sim), { RINGWAY_SECRET: SECRET });
}
