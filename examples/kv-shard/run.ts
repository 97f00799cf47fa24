import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { Miniflare } from "miniflare";

export interface ShardOptions {
  readonly ring: string;
  readonly id: string;
  readonly token: string;
  readonly port: number;
  /** The directory for its SQLite database. */
  readonly data: string;
  /** Another Worker to run in its place, as `bundle` makes it. */
  readonly script?: string;
}

export interface RunningShard {
  readonly url: string;
  stop(): Promise<void>;
}

export async function bundle(entry = new URL("worker.ts", import.meta.url)): Promise<string> {
  const entryPoints = [fileURLToPath(entry)];
  const { outputFiles } = await build({ entryPoints, bundle: true, format: "esm", write: false });
  return outputFiles[0]!.text;
}

/** Runs the shard on workerd, on loopback. */
export async function runShard({ ring, id, token, port, data, script }: ShardOptions): Promise<RunningShard> {
  const runtime = new Miniflare({
    modules: [{ type: "ESModule", path: "shard.js", contents: script ?? (await bundle()) }],
    compatibilityDate: "2026-04-01",
    cf: false,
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
