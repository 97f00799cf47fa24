// The control plane, three routers and the shards, as separate processes.
import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Miniflare } from "miniflare";
import { ROUTER_CONFIG, workerOptions } from "../../../cli/dev/workers.ts";
import { SNAPSHOT_KEY } from "../../../protocol/names.ts";
import { startShard } from "../../support/shards.ts";
import { handleRuntimeStdio, startStack, until } from "../../support/stack.ts";
import { isIdle, RING_PATH, SECRET, STORE } from "../../support/store/admin.ts";
import type { Send } from "../../support/store/history.ts";
import { createShardProcess, type Hooks, type ShardProcess } from "./shard-process.ts";

/** How late each router sees KV. */
const LAGS_MS = [0, 5_000, 120_000];

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/** Runs `work` on a ring of the `members`, with the `spares` started too. */
export async function withCluster<T>(
  options: {
    members: string;
    spares?: string;
    rules?: object;
    main?: URL;
    create?: typeof createShardProcess;
  },
  work: (cluster: Cluster) => Promise<T>,
) {
  const stops: (() => unknown)[] = [];
  try {
    return await work(await startCluster(options, stops));
  } finally {
    for (const stop of stops.reverse()) await stop();
  }
}

async function startCluster(
  { members, spares = "", rules, main, create = createShardProcess }: Parameters<typeof withCluster>[0],
  stops: (() => unknown)[],
) {
  const dir = await mkdtemp(join(tmpdir(), "ringway-drill-"));
  stops.push(() => rm(dir, { recursive: true, force: true }));
  const startControl = () => startStack({ secret: SECRET, stateDir: join(dir, "control") });
  let control = await startControl();
  let restarted = Promise.resolve();
  stops.push(() => restarted.then(() => control.stop()));
  const admin = async (method: string, path: string, body?: unknown) => {
    await restarted;
    return control.admin(method, RING_PATH + path, body);
  };

  const hooks: Hooks = {};
  const shards: Record<string, ShardProcess> = {};
  const createHost = async (id: string, name: string) => {
    const host = await create(id, join(dir, name), hooks, main);
    stops.push(host.stop);
    return host;
  };
  for (const id of members + spares) {
    shards[id] = await createHost(id, id);
    await shards[id].start();
  }
  await admin("PUT", "", { ...STORE, shards: [...members].map((id) => shards[id]!.spec), ...rules });

  const status = async () => (await admin("GET", "/status").catch(() => undefined))?.body;
  const isPublished = async () => {
    const now = await status();
    return now && now.publishedVersion === now.version;
  };
  await until("the ring is published", isPublished);

  const snapshots: { at: number; bytes: Buffer }[] = [];
  const copyKv = async () => {
    const value = await restarted
      .then(async () => (await control.kv()).get(SNAPSHOT_KEY, "arrayBuffer"))
      .catch(() => null);
    if (value && !snapshots.at(-1)?.bytes.equals(Buffer.from(value)))
      snapshots.push({ at: Date.now(), bytes: Buffer.from(value) });
  };
  await copyKv();
  const poll = setInterval(copyKv, 500);
  const kv = await startShard("kv", (request, response) => {
    const seenUpTo = Date.now() - Number(request.url!.slice(1));
    response.end((snapshots.findLast(({ at }) => at <= seenUpTo) ?? snapshots[0]!).bytes);
  });
  stops.push(() => clearInterval(poll), kv.stop);
  const routers = await startRouters(kv.url, stops);

  return {
    shards,
    /** Freshest first. */
    routers,
    hooks,
    admin,
    status,
    client: () => control.client,
    /** Resolves once the change is accepted. */
    async change(method: string, path: string, body?: unknown) {
      const answer = await admin(method, path, body);
      if (answer.status >= 300) throw new Error(`${method} ${path}: ${JSON.stringify(answer.body)}`);
      return answer.body;
    },
    /** Starts a second host on a copy of the shard's disk. The first stops only for the copy. */
    async addHost(id: string) {
      const host = await createHost(id, `${id}-copy`);
      await shards[id]!.kill();
      await cp(shards[id]!.data, host.data, { recursive: true });
      await Promise.all([shards[id]!.start(), host.start()]);
      return host;
    },
    async settled() {
      const hasEnded = async () => {
        await sleep(100);
        const now = await status();
        return now && isIdle(now);
      };
      await until("the handoff has ended", hasEnded, 120_000).catch(async (error) => {
        const { handoff, addressMoves, kitErrors } = (await status()) ?? {};
        throw new Error(`${error.message}: ${JSON.stringify({ handoff, addressMoves, kitErrors })}`);
      });
    },
    /** Resolves once it is dead. It comes back by itself. */
    killControl() {
      const killed = control.stop();
      restarted = killed.then(async () => {
        control = await startControl();
      });
      return killed;
    },
  };
}

async function startRouters(kvUrl: string, stops: (() => unknown)[]) {
  const main = fileURLToPath(new URL("stale-router.ts", import.meta.url));
  const workers = [];
  for (const lagMs of LAGS_MS) {
    const bindings = { RINGWAY_SECRET: SECRET, RINGWAY_REFRESH_MS: "250", SNAPSHOT_URL: `${kvUrl}/${lagMs}` };
    const options = await workerOptions(ROUTER_CONFIG, bindings, 0, main);
    workers.push({ ...options, name: `router-${lagMs}`, durableObjects: {} });
  }
  const runtime = new Miniflare({ host: "127.0.0.1", cf: false, handleRuntimeStdio, workers });
  stops.push(() => runtime.dispose());
  const urls = await Promise.all(workers.map(({ name }) => runtime.unsafeGetDirectURL(name)));
  return urls.map(
    (url): Send =>
      (path, init) =>
        fetch(url.origin + path, init),
  );
}
