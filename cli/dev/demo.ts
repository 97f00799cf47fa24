// A ring to play with: echoing shards, and a trickle of requests so that the dashboard has something to show.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../client/index.ts";
import { ROUTE_HEADER } from "../../protocol/names.ts";
import type { SpecInput } from "../../ring/index.ts";

const RING = "demo";
const TOKEN_NAME = "ringway dev --demo";
const DEMO_URL = /^http:\/\/127\.0\.0\.1:\d+(?=\/demo-shard\/)/;
const READY_MS_MAX = 10_000;
const TRAFFIC_GAP_MS = 40;
const TRAFFIC_KEYS = 5_000;

export interface Demo {
  /** Any id works: one server plays every shard, each under a base path of its own. */
  urlOf(id: string): string;
  stop(): void;
}

export async function startDemo(client: Client, routerUrl: string): Promise<Demo> {
  const server = createServer((request, response) => {
    const [, shard, path] = /^\/demo-shard\/([^/]+)(.*)/.exec(request.url!) ?? [];
    response.setHeader("content-type", "application/json");
    response.end(
      `${JSON.stringify({ shard, method: request.method, path, route: request.headers[ROUTE_HEADER] })}\n`,
    );
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const urlOf = (id: string): string => `${origin}/demo-shard/${id}`;

  const stopping = new AbortController();
  const stop = (): void => {
    stopping.abort();
    server.close();
    server.closeAllConnections();
  };
  try {
    await waitUntilRouted(routerUrl, await applyRing(client, origin, urlOf));
  } catch (error) {
    stop();
    throw error;
  }
  void sendTraffic(routerUrl, stopping.signal);
  return { urlOf, stop };
}

/** A token that can be printed, for the link that opens the dashboard signed in. It replaces the last run's. */
export async function demoToken(client: Client): Promise<string | undefined> {
  const { tokens } = await client.call("GET /v1/tokens");
  for (const { id, name } of tokens) {
    if (name === TOKEN_NAME) await client.call("DELETE /v1/tokens/{id}", { params: { id } });
  }
  return (await client.call("POST /v1/tokens", { body: { name: TOKEN_NAME, scope: "admin" } })).token;
}

/** A ring from an earlier run keeps its shards and its keys' places. Only the server's port is new. */
async function applyRing(client: Client, origin: string, urlOf: (id: string) => string): Promise<number> {
  const params = { ring: RING };
  const { rings } = await client.call("GET /v1/rings");
  const spec = rings.some(({ name }) => name === RING)
    ? (await client.call("GET /v1/rings/{ring}", { params })).spec
    : {
        mode: "cache",
        exposeShard: true,
        health: { path: "/health", intervalMs: 2_000 },
        shards: ["a", "b", "c"].map((id) => ({ id, url: urlOf(id) })),
      };
  const shards = spec.shards.map((shard) => ({ ...shard, url: shard.url.replace(DEMO_URL, origin) }));
  const body = { ...spec, shards } as SpecInput;
  return (await client.call("PUT /v1/rings/{ring}", { params, body, query: { reason: "the demo starts" } }))
    .version;
}

async function waitUntilRouted(routerUrl: string, version: number): Promise<void> {
  let answer = "";
  for (const deadline = Date.now() + READY_MS_MAX; Date.now() < deadline; await sleep(50)) {
    answer = await (await fetch(`${routerUrl}/users/1`)).text();
    if (Number(/version=(\d+)/.exec(answer)?.[1]) >= version) return;
  }
  console.error(`The demo's shards do not answer ${routerUrl}/users/1: ${answer}`);
}

async function sendTraffic(routerUrl: string, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    // Skewed, as real keys are.
    const user = Math.ceil(TRAFFIC_KEYS * Math.random() ** 3);
    await fetch(`${routerUrl}/users/${user}`)
      .then((response) => response.arrayBuffer())
      // The user may have broken the ring on purpose.
      .catch(() => {});
    await sleep(TRAFFIC_GAP_MS);
  }
}
