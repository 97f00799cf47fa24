import { fileURLToPath } from "node:url";
import { Miniflare } from "miniflare";
import { bundleWorker } from "../../cli/dev/workers.ts";

interface ShardOptions {
  readonly ring: string;
  readonly id: string;
  readonly token: string;
  readonly port: number;
  /** The directory for its SQLite database. */
  readonly data: string;
  /** Another Worker to run in its place. */
  readonly main?: URL;
}

export interface RunningShard {
  readonly url: string;
  stop(): Promise<void>;
}

/** Runs the shard on workerd, on loopback. */
export async function runShard({
  ring,
  id,
  token,
  port,
  data,
  main = new URL("worker.ts", import.meta.url),
}: ShardOptions): Promise<RunningShard> {
  const runtime = new Miniflare({
    modules: [{ type: "ESModule", path: "shard.js", contents: await bundleWorker(fileURLToPath(main)) }],
    compatibilityDate: "2026-04-01",
    cf: false,
    stripCfConnectingIp: false,
    bindings: { RINGWAY_RING: ring, RINGWAY_SHARD: id, RINGWAY_SHARD_TOKEN: token },
    durableObjects: { SHARD: { className: "KvShard", useSQLite: true } },
    durableObjectsPersist: data,
    // Miniflare's main port would put a Worker of its own in front, which rewrites headers.
    unsafeDirectSockets: [{ host: "127.0.0.1", port }],
  });
  try {
    return { url: (await runtime.unsafeGetDirectURL()).origin, stop: () => runtime.dispose() };
  } catch (error) {
    await runtime.dispose().catch(() => {});
    throw error;
  }
}
