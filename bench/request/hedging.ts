import { SNAPSHOT_KEY } from "../../protocol/names.ts";
import { startShard } from "../../test/support/shards.ts";
import { snapshotOf } from "../../test/worker/snapshot.ts";
import { bundle, startWorkerd, worker } from "./workerd.ts";

const SLOW_MS = 200;
const CLIENTS = 8;
const READS_PER_CLIENT = 50;

async function latenciesMs(url: URL, client: number): Promise<number[]> {
  const timesMs: number[] = [];
  for (let i = 0; i < READS_PER_CLIENT; i++) {
    const startedAt = performance.now();
    if ((await (await fetch(new URL(`${client}-${i}`, url))).text()) !== "ok")
      throw new Error("a read failed");
    timesMs.push(performance.now() - startedAt);
  }
  return timesMs;
}

export async function benchHedging(): Promise<void> {
  const shards = await Promise.all(
    [SLOW_MS, 0, 0].map((delayMs, i) =>
      startShard(`s${i}`, (_, response) => setTimeout(() => response.end("ok"), delayMs)),
    ),
  );
  const script = await bundle("worker/index.ts");
  const policies = ["primary", "any"] as const;
  const { miniflare } = await startWorkerd(
    policies.map((name) => worker(name, script, { kvNamespaces: { RINGWAY_KV: name } })),
  );
  try {
    console.log(
      `\n| \`reads\`, with one of 3 holders ${SLOW_MS} ms slow | Median, ms | p99, ms |\n| --- | --- | --- |`,
    );
    for (const reads of policies) {
      const ring = { key: ["{path}"], replicas: 3, reads, shards: shards.map(({ spec }) => spec) };
      const kv = await miniflare.getKVNamespace("RINGWAY_KV", reads);
      await kv.put(SNAPSHOT_KEY, await snapshotOf({ r: { mode: "store", writes: "all", ...ring } }));
      const url = await miniflare.unsafeGetDirectURL(reads);
      await (await fetch(url)).text();
      const clients = Array.from({ length: CLIENTS }, (_, client) => latenciesMs(url, client));
      const sorted = (await Promise.all(clients)).flat().sort((left, right) => left - right);
      const cells = [0.5, 0.99].map((share) => sorted[Math.floor(share * sorted.length)]!.toFixed(0));
      console.log(`| \`${reads}\` | ${cells.join(" | ")} |`);
    }
  } finally {
    await miniflare.dispose();
    await Promise.all(shards.map((shard) => shard.stop()));
  }
}
