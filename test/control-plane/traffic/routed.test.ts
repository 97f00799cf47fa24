// Reports, probes and rebalancing with both Workers on workerd.
import { afterAll, beforeAll, expect, test } from "vitest";
import { shardToken } from "../../../ring/digest.ts";
import { startShards, type TestShard } from "../../support/shards.ts";
import { until } from "../../support/stack.ts";
import { createRing, useStack } from "../support.ts";

const secret = "a secret for tests";
const stack = useStack({ secret });
let shards: TestShard[];
const rings: Record<string, Awaited<ReturnType<typeof createRing>>> = {};

beforeAll(async () => {
  shards = await startShards([..."abcd"]);
  const specs = {
    counted: { key: ["{query:k}"] },
    hot: {},
    probed: {},
  };
  for (const [name, rules] of Object.entries(specs)) {
    const spec = {
      mode: "cache",
      routes: [`*/${name}/*`],
      seed: 0,
      shards: shards.map((shard) => shard.spec),
    };
    rings[name] = await createRing(stack, name, { ...spec, ...rules });
  }
  await stack.routed("probed", "/probed/");
});
afterAll(() => Promise.all(shards.map((shard) => shard.stop())));

async function servedBy(path: string) {
  const response = await fetch(stack.routerUrl + path);
  await response.arrayBuffer();
  return response.headers.get("x-shard")!;
}

test("status and metrics count what the shards got, and a limited token sees only its rings", async () => {
  const served: string[] = [];
  for (let i = 0; i < 40; i++) served.push(await servedBy(i < 33 ? `/counted/?k=${i}` : "/counted/"));
  const counts = shards.map(({ id }) => served.filter((each) => each === id).length);
  await until(
    "all are reported",
    async () => (await rings.counted!.read("/status")).traffic?.requests === 40,
  );
  expect(await rings.counted!.read("/status")).toMatchObject({
    traffic: { missingKey: 7, errors: 0, versionsSeen: [{ version: 1, share: 1 }] },
    shards: counts.map((requests) => ({ traffic: { requests } })),
  });

  const { token } = (
    await stack.admin("POST", "/v1/tokens", { name: "p", scope: "read", rings: ["counted"] })
  ).body;
  const { body, headers } = await stack.admin("GET", "/v1/metrics", undefined, {
    authorization: `Bearer ${token}`,
  });
  expect(headers.get("content-type")).toContain("text/plain; version=0.0.4");
  const series = body
    .trimEnd()
    .split("\n")
    .filter((line) => !/^# (HELP|TYPE) ringway_\w+ \S/.test(line));
  expect(series).toContain(`ringway_shard_requests_total{ring="counted",shard="a"} ${counts[0]}`);
  expect(series).toContain('ringway_ring_missing_key_total{ring="counted"} 7');
  for (const line of series) expect(line).toMatch(/^ringway_\w+\{ring="counted"(,\w+="\w+")*\} [\d.e+-]+$/);
  expect((await stack.admin("GET", "/v1/metrics")).body).toContain('ringway_ring_version{ring="probed"} 1');
});

test("a key that is half of all traffic is shared evenly by three shards, and no other key moves", async () => {
  const ring = rings.hot!;
  const cold = Array.from({ length: 3_000 }, (_, i) => `/hot/${i}`);
  const owners = await ring.owners(cold);
  await ring.call("POST", "/load", { keys: [["/hot/key", 3_000], ...cold.map((key) => [key, 1])] });
  const { body } = await ring.call("POST", "/rebalance?movedMax=0");
  const [{ shards: sharing }] = body.balance.spread;
  expect(sharing).toHaveLength(3);
  expect(await ring.owners(cold)).toEqual(owners);

  await stack.routed("hot", "/hot/0");
  const served = await Promise.all(Array.from({ length: 300 }, () => servedBy("/hot/key")));
  expect(new Set(served)).toEqual(new Set(sharing));
  // Six standard deviations.
  for (const id of sharing)
    expect(Math.abs(served.filter((each) => each === id).length - 100)).toBeLessThan(49);
});

test("a shard that fails only its probes gets no requests, then gets its own keys back", async () => {
  const ring = rings.probed!;
  const paths = Array.from({ length: 24 }, (_, i) => `/probed/${i}`);
  const routes = () => Promise.all(paths.map(servedBy));
  const before = await routes();
  expect(before).toContain("b");
  let [isSick, token] = [true, undefined as unknown];
  shards[1]!.handler = (request, response) => {
    if (request.url === "/health") token = request.headers["ringway-token"];
    response.writeHead(isSick && request.url === "/health" ? 500 : 200).end();
  };
  const health = { path: "/health", intervalMs: 50, timeoutMs: 20_000, fall: 2, rise: 1 };
  await ring.call("PUT", "", { ...(await ring.read()).spec, health });
  await until("the router avoids b", async () => !(await routes()).includes("b"));
  expect((await ring.read("/status")).shards[1]).toMatchObject({ health: "failing", reason: "answered 500" });
  expect(token).toBe(await shardToken(secret, "probed", "b"));

  isSick = false;
  await until("b is back", async () => (await routes()).includes("b"));
  expect(await routes()).toEqual(before);
  expect((await ring.read()).version).toBe(2);
});
