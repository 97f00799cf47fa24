import { Miniflare } from "miniflare";
import { sendLoad } from "../../../bench/request/load.ts";
import { CONTROL_CONFIG, ROUTER_CONFIG, workerOptions } from "../../../cli/dev/workers.ts";
import { createClient } from "../../../client/index.ts";
import { liveBytes } from "../../support/heap.ts";
import { startShards } from "../../support/shards.ts";
import { TOKEN, until } from "../../support/stack.ts";
import type { Figure } from "./load.ts";

const ROUNDS = 10;
const ROUND_REQUESTS = 100_000;
/** Under a byte a request, so that nothing can be kept for each key. */
const GROWTH_BYTES_MAX = 512 * 1024;

export async function sendDistinctKeys(): Promise<Figure[]> {
  const shards = await startShards([..."abcdefghij"], (_, response) => response.end("ok"));
  const local = { RINGWAY_LOCAL: "true" };
  const router = await workerOptions(ROUTER_CONFIG, local);
  const control = await workerOptions(CONTROL_CONFIG, { ...local, RINGWAY_TOKEN: TOKEN });
  const miniflare = new Miniflare({
    cf: false,
    host: "127.0.0.1",
    inspectorPort: 0,
    workers: [router, control],
  });
  try {
    const client = createClient({
      url: (await miniflare.unsafeGetDirectURL(control.name)).href,
      token: TOKEN,
    });
    const body = { mode: "cache" as const, shards: shards.map(({ spec }) => spec) };
    await client.call("PUT /v1/rings/{ring}", { params: { ring: "r" }, body });
    const url = await miniflare.unsafeGetDirectURL(router.name);
    await until("the router serves", async () => (await fetch(url, { method: "HEAD" })).ok);

    const sizes: number[] = [];
    let count = 0;
    for (let round = 0; round < ROUNDS; round++) {
      await sendLoad(url, ROUND_REQUESTS, () => `GET /key-${count++} HTTP/1.1\r\nHost: example.com\r\n\r\n`);
      for (const shard of shards) shard.requests.length = 0;
      sizes.push(await liveBytes(miniflare, router.name));
    }
    const kib = (bytes: number) => `${Math.round(bytes / 1024).toLocaleString("en")} KiB`;
    return [
      {
        what: `${(ROUNDS * ROUND_REQUESTS).toLocaleString("en")} distinct keys: the isolate's live heap`,
        measured: `${kib(sizes[0]!)} after the first tenth, ${kib(sizes.at(-1)!)} at the end`,
        target: `Grows by under ${kib(GROWTH_BYTES_MAX)}`,
        isMet: Math.max(...sizes) - sizes[0]! < GROWTH_BYTES_MAX,
      },
    ];
  } finally {
    await Promise.all([miniflare.dispose(), ...shards.map((shard) => shard.stop())]);
  }
}
