// Three replicas: quorums with a shard dead or its disk lost, repair, and reads past a slow holder.
import { rm } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../support/stack.ts";
import { QUORUMS, RING, verifyAll } from "../../support/store/admin.ts";
import type { Send } from "../../support/store/history.ts";
import { withCluster } from "./cluster.ts";
import { atMost, faultFigures, none, say } from "./report.ts";
import { KEYS, readBack, underTraffic } from "./traffic.ts";

const SLOW_MS = 200;
const READS = 600;
const READERS = 3;

export function drillQuorums() {
  return withCluster({ members: "abcd", spares: "e", rules: QUORUMS }, async (cluster) => {
    const { shards, change } = cluster;
    const history = await underTraffic(cluster, async () => {
      for (const id of "abcd") {
        say(`quorums with ${id} dead`);
        await shards[id]!.kill();
        await sleep(2_000);
        await shards[id]!.start();
        // A request that met this one dead must not also meet the next.
        await sleep(1_000);
      }
      say("grow with a dead");
      await shards.a!.kill();
      await change("PUT", "/shards/e", { url: shards.e!.spec.url });
      await cluster.settled();
      await shards.a!.start();
      // Until it has been told what it missed, it refuses the new holders and so still counts as dead.
      await until("a has caught up", async () => (await cluster.status()).kitErrors.length === 0);
      say("remove b while it is dead, then let it come back");
      await shards.b!.kill();
      await change("DELETE", "/shards/b");
      await cluster.settled();
      await shards.b!.start();
      await sleep(2_000);
    });
    if (history.errors.length > 0) say(`first error: ${history.errors[0]}`);
    const mended = await verifyAll(cluster.client(), true);
    await readBack(cluster, history);
    const { found, unreachable } = await verifyAll(cluster.client());
    say(`${history.requests} requests; repair mended ${mended.found} records`);
    return [
      ...faultFigures(history, ", with 3 replicas"),
      none("Client errors with any one shard dead", history.errors.length),
      none("Copies that differ after repair", found + unreachable.length),
    ];
  });
}

export function drillLostDisk() {
  return withCluster({ members: "abc", rules: QUORUMS }, async (cluster) => {
    const { a, b, c } = cluster.shards;
    const history = await underTraffic(cluster, async () => {
      // What is written while c is dead has no copy but on a and b, so an a that answered from nothing would hide it.
      await c!.kill();
      await sleep(3_000);
      await c!.start();
      say("a loses its disk");
      await a!.kill();
      await rm(a!.data, { recursive: true });
      await a!.start();
      await sleep(3_000);
    });
    await verifyAll(cluster.client(), true);
    const { found, unreachable } = await verifyAll(cluster.client());
    say("read with b dead, which needs the new disk of a");
    await b!.kill();
    await readBack(cluster, history);
    return [
      ...faultFigures(history, ", with a lost disk"),
      none("Copies that differ after a lost disk is refilled", found + unreachable.length),
    ];
  });
}

export function drillSlowHolder() {
  const rules = { replicas: 3, writes: "all", reads: "primary" };
  return withCluster({ members: "abc", rules }, async ({ shards, routers: [router], client, change }) => {
    shards.a!.delayMs = SLOW_MS;
    const primaryMs = await p99(router!);
    const { spec } = await client().call("GET /v1/rings/{ring}", { params: { ring: RING } });
    await change("PUT", "", { ...spec, reads: "any" });
    await sleep(3_000);
    const anyMs = await p99(router!);
    say(
      `p99 with one holder ${SLOW_MS} ms slow: ${primaryMs.toFixed(0)} ms from the primary, ${anyMs.toFixed(0)} ms from any`,
    );
    return [atMost('p99 of reads: "any" over "primary"', Number((anyMs / primaryMs).toFixed(2)), 0.25)];
  });
}

async function p99(router: Send) {
  const timesMs: number[] = [];
  let next = 0;
  const read = async () => {
    while (next < READS) {
      const start = performance.now();
      const response = await router(`/kv/${KEYS[next++ % KEYS.length]}`);
      await response.arrayBuffer();
      if (response.status !== 404) throw new Error(`a read got ${response.status}`);
      timesMs.push(performance.now() - start);
    }
  };
  await Promise.all(Array.from({ length: READERS }, read));
  return timesMs.sort((a, b) => a - b)[Math.floor(0.99 * READS)]!;
}
