// What an isolate pays once: from the snapshot's bytes to its first routed request. Needs Linux.
import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { Routes } from "../ring/route.ts";
import { openRing, openSnapshot } from "../ring/snapshot/read.ts";
import { type RingInput, snapshotOf } from "../test/worker/snapshot.ts";
import { Ring } from "../worker/ring.ts";
import { bundle, startWorkerd, worker } from "./request/workerd.ts";
import { median } from "./support/figures.ts";

const ISOLATES = 15;
const HOST = "site0.example.com";

function rings(count: number, shardCount: number, rules: Partial<RingInput> = {}): Record<string, RingInput> {
  const shards = Array.from({ length: shardCount }, (_, i) => ({
    id: `s${i}`,
    url: `https://s${i}.example.net`,
  }));
  return Object.fromEntries(
    Array.from({ length: count }, (_, i) => [
      `r${i}`,
      { mode: "cache", routes: [`site${i}.example.com/*`], shards, ...rules },
    ]),
  );
}

const CASES = {
  "3 shards": () => rings(1, 3),
  "1,000 shards": () => rings(1, 1000),
  "10,000 shards": () => rings(1, 10_000),
  "10,000 shards, 3 replicas": () => rings(1, 10_000, { replicas: 3 }),
  "100 rings of 100 shards": () => rings(100, 100),
  "100,000 pins": () =>
    rings(1, 6, {
      pins: Object.fromEntries(Array.from({ length: 100_000 }, (_, i) => [`tenant-${i}`, `s${i % 6}`])),
    }),
};

async function bytesToLookupMs(snapshot: ArrayBuffer): Promise<number> {
  const startedAt = performance.now();
  const { rings } = await openSnapshot(snapshot);
  const routes = new Routes(rings.flatMap((ring) => ring.routes.map((route) => [route, ring] as const)));
  const ring = new Ring(await openRing(routes.match({ scheme: "https", host: HOST, path: "/" })!));
  ring.target(ring.lookup.owner("/key"));
  return performance.now() - startedAt;
}

/** In fresh isolates, so that compiling the router's code on first use counts too. */
async function firstRequestMs(script: string, snapshot: ArrayBuffer): Promise<number> {
  const modules = [
    { type: "ESModule", path: "index.js", contents: script },
    { type: "Data", path: "snapshot.bin", contents: new Uint8Array(snapshot) },
  ];
  const names = Array.from({ length: ISOLATES }, (_, i) => `w${i}`);
  const { miniflare, cpuMs } = await startWorkerd(names.map((name) => worker(name, script, { modules })));
  try {
    const timesMs: number[] = [];
    for (const name of names) {
      const url = await miniflare.unsafeGetDirectURL(name);
      const costMs = async (path: string): Promise<number> => {
        const beforeMs = cpuMs();
        const [response] = await once(get(new URL(path, url), { headers: { host: HOST } }), "response");
        if ((await text(response)) !== "ok") throw new Error(`${path} was not routed`);
        return cpuMs() - beforeMs;
      };
      await costMs("/idle");
      timesMs.push(await costMs("/key"));
    }
    return median(timesMs);
  } finally {
    await miniflare.dispose();
  }
}

export default async function benchColdStart(): Promise<void> {
  const script = await bundle("bench/request/cold.ts");
  console.log(
    "| Snapshot | KiB | Bytes to first lookup in Node, ms | A fresh isolate's first request, ms of CPU |",
  );
  console.log("| --- | --- | --- | --- |");
  for (const [title, specs] of Object.entries(CASES)) {
    const snapshot = await snapshotOf(specs());
    const timesMs: number[] = [];
    for (let i = 0; i < ISOLATES; i++) timesMs.push(await bytesToLookupMs(snapshot));
    const cells = [median(timesMs), await firstRequestMs(script, snapshot)].map((ms) => ms.toFixed(2));
    console.log(`| ${title} | ${Math.ceil(snapshot.byteLength / 1024)} | ${cells.join(" | ")} |`);
  }
}
