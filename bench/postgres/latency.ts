import { Client } from "undici";
import { shardToken } from "../../ring/digest.ts";
import { hasher } from "../../ring/hash/index.ts";
import { SECRET } from "../../test/support/store/admin.ts";
import { median, printTable } from "../support/figures.ts";
import { type Bench, rowsFor, SCHEMA, startPair } from "./pair.ts";

const WARM_UP = 3_000;
const REQUESTS = 3_000;

/** One client, asking the shop and its agent in turns. */
export async function benchLatency({ source, stack }: Bench): Promise<void> {
  const pair = await startPair(stack, [await source.createDatabase(SCHEMA + rowsFor(10, 50))]);
  const { shop, agent } = pair.shards[0]!;
  const { hash, seed } = await pair.call("GET", "/table");
  const headers = {
    "ringway-token": await shardToken(SECRET, pair.name, "a"),
    "ringway-route": `ring="${pair.name}", version=1, hash=${hasher(hash, seed)("2") >>> 0}, slot=1, shard="a", key="2", auto`,
  };
  const clients = [new Client(shop.url), new Client(agent.url)];
  const rows = [];
  for (const request of [
    { method: "GET", path: "/tenants/2/orders" },
    { method: "PUT", path: "/tenants/2/orders/1", body: '{"quantity":2}' },
  ] as const) {
    const times: number[][] = [[], []];
    for (let n = 0; n < 2 * (WARM_UP + REQUESTS); n++) {
      const startedAt = performance.now();
      const { statusCode, body } = await clients[n % 2]!.request({ ...request, headers });
      const text = await body.text();
      if (statusCode !== 200) throw new Error(text);
      if (n >= 2 * WARM_UP) times[n % 2]!.push(performance.now() - startedAt);
    }
    const [direct = 0, through = 0] = times.map(median);
    rows.push([request.method, ...[direct, through, through - direct].map((ms) => ms.toFixed(2))]);
  }
  printTable(["Median, ms", "The application", "Through its agent", "Added"], rows);
  await Promise.all(clients.map((client) => client.close()));
  await pair.stop();
}
