// Both Workers on workerd, as `ringway dev` runs them.
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { startWorkers, type WorkersOptions } from "../../cli/dev/workers.ts";
import { createClient } from "../../client/index.ts";
import { adminCalls } from "./admin-calls.ts";

export const TOKEN = "test-root-token";

export type Stack = Awaited<ReturnType<typeof startStack>>;

/** Polls until `check` gives something truthy, and returns that. */
export async function until<T>(what: string, check: () => T | Promise<T>, timeoutMs = 30_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(20)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`timed out waiting until ${what}`);
}

/** Tests fail requests on purpose, so the router's lines about those are left out. */
export function handleRuntimeStdio(...streams: Readable[]) {
  for (const input of streams)
    createInterface({ input }).on("line", (line) => line.includes('"requestId"') || console.error(line));
}

export async function startStack(options: Partial<WorkersOptions> = {}) {
  const workers = await startWorkers({ token: TOKEN, handleRuntimeStdio, ...options });
  const client = createClient({ url: workers.adminUrl, token: TOKEN });

  const admin = adminCalls(workers.adminUrl, TOKEN, (url, init) => fetch(url, init));

  /** Waits until KV has every change. Writes to KV are a second apart, so make changes in groups. */
  const published = () =>
    until("KV is current", async () => (await admin("GET", "/v1/rings")).body.publishing.state === "current");

  /** Waits until the router sends `path` to a test shard by the ring's present version. */
  async function routed(ring: string, path: string, init?: RequestInit) {
    const { version } = (await admin("GET", `/v1/rings/${ring}`)).body;
    await until(`the router has version ${version} of ${ring}`, async () => {
      const response = await fetch(workers.routerUrl + path, init);
      await response.arrayBuffer();
      const seen = /^ring="(.*?)", version=(\d+)/.exec(response.headers.get("x-route") ?? "");
      return seen?.[1] === ring && Number(seen[2]) >= version;
    });
  }

  return {
    ...workers,
    client,
    admin,
    published,
    routed,
    kv: () => workers.miniflare.getKVNamespace("RINGWAY_KV", "ringway"),
  };
}
