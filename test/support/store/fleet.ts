// The example's application on the origin kit, as shards on the simulated platform.
import { app } from "../../../examples/kv-shard/app.ts";
import { MemoryStorage, OriginKit, type Place, type Storage } from "../../../origin/index.ts";
import { shardToken } from "../../../ring/digest.ts";
import { never } from "../sim/clock.ts";
import { type Sim, simulate } from "../sim/index.ts";
import { RING, RING_PATH, SECRET, STORE } from "./admin.ts";

type SimShard = Awaited<ReturnType<typeof startShard>>;
export type Fleet = ReturnType<typeof createFleet>;

async function startShard(sim: Sim, id: string) {
  const token = await shardToken(SECRET, RING, id);
  let process: { kit: OriginKit; storage: Storage; open: Set<(error: Error) => void> } | undefined;

  async function handle(request: Request) {
    const { kit, storage, open } = process!;
    const call = request.headers.get("ringway-call");
    shard.log.push(call ?? `${request.method} ${new URL(request.url).pathname}`);
    return new Promise<Response>((resolve, reject) => {
      open.add(reject);
      const answer = async () => {
        if (call) await shard.beforeCall?.(call);
        const response = await kit.handle(request, (request, access) => {
          const url = request.url.replace(shard.url, new URL(shard.url).origin);
          shard.served.push(request);
          return app.fetch(url === request.url ? request : new Request(url, request), { storage, access });
        });
        if (call) await shard.afterCall?.(call);
        return response;
      };
      answer()
        .then(resolve, reject)
        .finally(() => open.delete(reject));
    });
  }

  const shard = {
    id,
    token,
    url: `http://${id}.test`,
    host: sim.network.serve(id, handle),
    disk: new MemoryStorage(),
    /** The most that its storage takes, before and after each operation. */
    diskMs: 0,
    /** Calls by name, and requests by method and path. */
    log: [] as string[],
    served: [] as Request[],
    beforeCall: undefined as ((name: string) => unknown) | undefined,
    afterCall: undefined as ((name: string) => unknown) | undefined,
    onMoved: undefined as ((hasMoved: (place: Place) => boolean) => void) | undefined,
    get kit() {
      return process!.kit;
    },
    get spec() {
      return { id, url: shard.url };
    },
    keys: () => shard.disk.records.map(({ key }) => key),

    start() {
      const isAlive = () => process === mine;
      const pause = async () => {
        if (shard.diskMs > 0 && sim.dice.chance(0.05))
          await sim.clock.sleep(sim.dice.between(0, shard.diskMs));
        if (!isAlive()) await never();
      };
      const storage = new Proxy(shard.disk, {
        get:
          (disk, name: keyof Storage) =>
          async (...values: never[]) => {
            await pause();
            const result = (disk[name] as (...values: never[]) => unknown)(...values);
            await pause();
            return result;
          },
      });
      const fetch = (request: Request) => (isAlive() ? sim.network.fetch(request) : never());
      const kit = new OriginKit({
        shard: id,
        token,
        storage,
        fetch,
        onMoved: (hasMoved) => shard.onMoved?.(hasMoved),
      });
      const mine: typeof process = { kit, storage, open: new Set() };
      process = mine;
      shard.host.state = "up";
    },

    kill() {
      for (const fail of process?.open ?? []) fail(new Error("Network connection lost."));
      process = undefined;
      shard.host.state = "refusing";
    },

    /** Gives it another host and base path. The old address stops answering. */
    relocate(name: string) {
      shard.host.state = "refusing";
      shard.host = sim.network.serve(name, handle);
      shard.url = `${shard.host.url}/base`;
    },
  };
  shard.start();
  return shard;
}

function createFleet(sim: Sim) {
  const shards: Record<string, SimShard> = {};
  const start = async (id: string) => {
    shards[id] ??= await startShard(sim, id);
    return shards[id];
  };
  const status = async () => (await sim.admin("GET", `${RING_PATH}/status`)).body;
  const isIdle = ({ handoff, pinMoves }: { handoff: unknown; pinMoves: unknown[] }) =>
    handoff === null && pinMoves.length === 0;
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
