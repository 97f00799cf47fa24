// The example's application on the origin kit, as a shard on the simulated platform.
import { app } from "../../../examples/kv-shard/app.ts";
import {
  type Access,
  MemoryStorage,
  OriginKit,
  type Place,
  type Storage,
  type StoredRecord,
} from "../../../origin/index.ts";
import { shardToken } from "../../../ring/digest.ts";
import { never } from "../sim/clock.ts";
import type { Sim } from "../sim/index.ts";
import { RING, SECRET } from "./admin.ts";

export type SimShard = Awaited<ReturnType<typeof startShard>>;

export type Application = (
  request: Request,
  env: { storage: Storage; access: Access | undefined },
) => Response | Promise<Response>;

interface Process {
  readonly kit: OriginKit;
  readonly storage: Storage;
  /** Fails each request that is running. */
  readonly open: Set<(error: Error) => void>;
}

export const recordsOn = (disk: MemoryStorage) => disk.scan(0, 2 ** 32 - 1, undefined, Infinity);

export function imageOf(disk: MemoryStorage) {
  const image = new MemoryStorage();
  image.put(recordsOn(disk));
  image.saveState(new Map(disk.loadState()));
  return image;
}

/** `name` is its host's, which differs from `id` where one shard has several hosts. */
export async function startShard(sim: Sim, id: string, name = id) {
  const token = await shardToken(SECRET, RING, id);
  let processes: Process[] = [];

  async function handle(request: Request) {
    const { kit, storage, open } = processes.length > 1 ? sim.dice.pick(processes) : processes[0]!;
    const call = request.headers.get("ringway-call");
    shard.log.push(call ?? `${request.method} ${new URL(request.url).pathname}`);
    return new Promise<Response>((resolve, reject) => {
      open.add(reject);
      const answer = async () => {
        if (call) await shard.beforeCall?.(call);
        const response = await kit.handle(request, (request, access) => {
          const url = request.url.replace(shard.url, new URL(shard.url).origin);
          shard.served.push(request);
          return shard.application(url === request.url ? request : new Request(url, request), {
            storage,
            access,
          });
        });
        if (call) await shard.afterCall?.(call);
        return response;
      };
      answer()
        .then(resolve, reject)
        .finally(() => open.delete(reject));
    });
  }

  function spawn() {
    const isAlive = () => processes.includes(process);
    const pause = async () => {
      if (shard.diskMs > 0 && sim.dice.chance(0.05)) await sim.clock.sleep(sim.dice.between(0, shard.diskMs));
      if (!isAlive()) await never();
    };
    const storage = new Proxy(shard.disk, {
      get(disk, name) {
        const member = Reflect.get(disk, name);
        if (typeof member !== "function") return member;
        return async (...values: unknown[]) => {
          await pause();
          const result = Reflect.get(disk, name).apply(disk, values);
          if (name === "put") shard.onPut?.(values[0] as StoredRecord[]);
          await pause();
          return result;
        };
      },
    });
    const kit = new OriginKit({
      shard: id,
      token,
      storage,
      fetch: (request) => (isAlive() ? sim.network.send(shard.host.name, request) : never()),
      onMoved: (hasMoved) => shard.onMoved?.(hasMoved),
    });
    const process: Process = { kit, storage, open: new Set() };
    return process;
  }

  const shard = {
    id,
    token,
    url: `http://${name}.test`,
    host: sim.network.serve(name, handle),
    disk: new MemoryStorage(),
    /** The most that its storage takes, before and after each operation. */
    diskMs: 0,
    /** Calls by name, and requests by method and path. */
    log: [] as string[],
    served: [] as Request[],
    application: app.fetch as Application,
    beforeCall: undefined as ((name: string) => unknown) | undefined,
    afterCall: undefined as ((name: string) => unknown) | undefined,
    onPut: undefined as ((records: readonly StoredRecord[]) => void) | undefined,
    onMoved: undefined as ((hasMoved: (place: Place) => boolean) => void) | undefined,
    get kit() {
      return processes[0]!.kit;
    },
    get spec() {
      return { id, url: shard.url };
    },
    stored: (key: string, id = "") => {
      const record = shard.disk.records.find((one) => one.key === key && one.id === id);
      return record?.value && new TextDecoder().decode(record.value);
    },
    keys: () => shard.disk.records.map(({ key }) => key),

    start() {
      processes = [spawn()];
      shard.host.state = "up";
    },

    /** Starts one more process on the same disk. Each request goes to any of them. */
    startAnother() {
      processes.push(spawn());
    },

    kill() {
      for (const { open } of processes) for (const fail of open) fail(new Error("Network connection lost."));
      processes = [];
      shard.host.state = "refusing";
    },

    restartOn(disk: MemoryStorage) {
      shard.kill();
      shard.disk = disk;
      shard.start();
    },

    /** Runs `hook` at the first call of this name, before the kit sees it or before its answer leaves. */
    once(when: "beforeCall" | "afterCall", call: string, hook: () => unknown = () => {}) {
      return new Promise<void>((resolve) => {
        shard[when] = async (name) => {
          if (name !== call) return;
          shard[when] = undefined;
          try {
            await hook();
          } finally {
            resolve();
          }
        };
      });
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
