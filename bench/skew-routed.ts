// Skewed traffic through the real router, counted at the shards. The rebalance knows only what the router reported.
import { hasher } from "../ring/hash/index.ts";
import { Traffic } from "../test/support/placement/traffic.ts";
import { startShard } from "../test/support/shards.ts";
import { startStack, until } from "../test/support/stack.ts";
import { sendLoad } from "./request/load.ts";
import { printTable } from "./support/figures.ts";

const SHARDS = 100;
const KEYS = 1_000_000;
const EXPONENT = 0.99;
const REQUESTS = 240_000;
const REBALANCES = 3;

/** Fresh requests' keys, in an order that spreads each key's requests over the whole run. */
function drawKeys(traffic: Traffic, keyByHash: ReadonlyMap<number, string>): string[] {
  return traffic
    .draw(REQUESTS)
    .flatMap(([hash, count]) =>
      Array.from({ length: count }, () => ({ key: keyByHash.get(hash)!, at: Math.random() })),
    )
    .sort((a, b) => a.at - b.at)
    .map(({ key }) => key);
}

export default async function benchSkewRouted(): Promise<void> {
  const hash = hasher("murmur3", 0);
  const keyByHash = new Map(
    Array.from({ length: KEYS }, (_, rank) => [hash(`key:${rank}`) >>> 0, `key:${rank}`]),
  );
  const traffic = new Traffic("key", KEYS, EXPONENT);
  const served = new Array<number>(SHARDS).fill(0);
  // One server plays every shard, each under a base path of its own.
  const origin = await startShard("origin", (request, response) => {
    served[Number(request.url!.split("/")[1])]!++;
    response.end("ok");
  });
  const stack = await startStack();
  const params = { ring: "skewed" };
  const status = () => stack.client.call("GET /v1/rings/{ring}/status", { params });

  async function peakOfFreshTraffic(): Promise<string> {
    await stack.routed(params.ring, "/");
    const keys = drawKeys(traffic, keyByHash);
    served.fill(0);
    await sendLoad(
      new URL(stack.routerUrl),
      REQUESTS,
      () => `GET /${keys.pop()} HTTP/1.1\r\nhost: router\r\n\r\n`,
    );
    return ((Math.max(...served) * SHARDS) / REQUESTS).toFixed(2);
  }

  try {
    const shards = served.map((_, i) => ({ id: `s${i}`, url: `${origin.url}/${i}` }));
    await stack.client.call("PUT /v1/rings/{ring}", {
      params,
      body: { mode: "cache", key: ["{segment:1}"], seed: 0, shards },
    });
    const rows = [["Even slots", await peakOfFreshTraffic(), "", ""]];
    for (let round = 1; round <= REBALANCES; round++) {
      await until("the last report is in", async () => (await status()).traffic!.ageMs > 1_000);
      const { plan, balance } = await stack.client.call("POST /v1/rings/{ring}/rebalance", { params });
      const moved = `${(plan.moved * 100).toFixed(1)}%`;
      rows.push([`After rebalance ${round}`, await peakOfFreshTraffic(), moved, `${balance.spread.length}`]);
    }
    console.log(
      `${SHARDS} shards, a million keys, Zipf ${EXPONENT}, ${REQUESTS.toLocaleString("en")} fresh requests a row.\n`,
    );
    printTable(["Table", "Busiest shard ÷ mean, counted at the shards", "Slots moved", "Keys spread"], rows);
  } finally {
    await Promise.all([stack.stop(), origin.stop()]);
  }
}
