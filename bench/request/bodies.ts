import { once } from "node:events";
import { createServer, type IncomingMessage, request } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { SNAPSHOT_KEY } from "../../protocol/names.ts";
import { snapshotOf } from "../../test/worker/snapshot.ts";
import { median } from "../support/figures.ts";
import { bundle, startWorkerd, worker } from "./workerd.ts";

const MEGABYTE = Buffer.alloc(1e6);
const MEGABYTES = 100;
const ROUNDS = 9;

const TRANSFERS = {
  Download: { method: "GET" },
  Upload: { method: "PUT", headers: { "content-length": MEGABYTES * 1e6 } },
  "Upload, chunked": { method: "PUT" },
};

function body(): Readable {
  return Readable.from(Array.from({ length: MEGABYTES }, () => MEGABYTE));
}

async function bytesIn(message: IncomingMessage): Promise<number> {
  let bytes = 0;
  message.on("data", (chunk) => (bytes += chunk.length));
  await once(message, "end");
  return bytes;
}

async function megabytesPerSecond(url: URL, options: { method: string }): Promise<number> {
  const startedAt = performance.now();
  const call = request(url, options);
  if (options.method === "GET") call.end();
  else body().pipe(call);
  const [response] = await once(call, "response");
  const bytes = (await bytesIn(response)) + Number(response.headers["x-received"] ?? 0);
  if (bytes !== MEGABYTES * 1e6) throw new Error(`${bytes} bytes arrived`);
  return (1000 * MEGABYTES) / (performance.now() - startedAt);
}

export async function benchBodies(): Promise<void> {
  const server = createServer(async (incoming, response) => {
    if (incoming.method === "GET") body().pipe(response);
    else response.setHeader("x-received", await bytesIn(incoming)).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { miniflare, peakMiB } = await startWorkerd([
    worker("bare", await bundle("bench/request/bare.ts"), { bindings: { ORIGIN: url } }),
    worker("router", await bundle("worker/index.ts"), { kvNamespaces: ["RINGWAY_KV"] }),
  ]);
  try {
    const kv = await miniflare.getKVNamespace("RINGWAY_KV", "router");
    await kv.put(SNAPSHOT_KEY, await snapshotOf({ r: { mode: "cache", shards: [{ id: "a", url }] } }));
    const [bare, router] = await Promise.all(
      ["bare", "router"].map((name) => miniflare.unsafeGetDirectURL(name)),
    );
    console.log(
      `\n| ${MEGABYTES} MB body | Bare proxy, MB/s | Ringway, MB/s | ÷ bare | Growth of peak memory, MiB |`,
    );
    console.log("| --- | --- | --- | --- | --- |");
    for (const [title, options] of Object.entries(TRANSFERS)) {
      const peakBefore = peakMiB();
      const rounds: [number, number][] = [];
      for (let round = 0; round < ROUNDS; round++) {
        rounds.push([await megabytesPerSecond(bare!, options), await megabytesPerSecond(router!, options)]);
      }
      const rates = [0, 1].map((side) => median(rounds.map((round) => round[side]!)).toFixed(0));
      const ratio = median(rounds.map(([theirs, ours]) => ours / theirs)).toFixed(2);
      console.log(`| ${title} | ${rates.join(" | ")} | ${ratio} | ${(peakMiB() - peakBefore).toFixed(0)} |`);
    }
  } finally {
    await miniflare.dispose();
    server.close();
  }
}
