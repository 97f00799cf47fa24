// docs/resharding.md, followed on workerd.
import { once } from "node:events";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import WebSocket from "ws";
import { type RunningShard, runShard } from "../../examples/kv-shard/run.ts";
import { shardToken } from "../../ring/digest.ts";
import { ringway, scratch } from "../cli/run.ts";
import { type Stack, startStack, TOKEN, until } from "../support/stack.ts";
import { RING, RING_PATH, SECRET, STORE } from "../support/store/admin.ts";
import { History } from "../support/store/history.ts";

const KEYS = Array.from({ length: 24 }, (_, i) => `k${i}`);
const { dir } = scratch();
const shards: Record<string, RunningShard> = {};
let stack: Stack;

async function start(id: string, port = 0, main?: URL) {
  shards[id] = await runShard({
    ring: RING,
    id,
    token: await shardToken(SECRET, RING, id),
    port,
    data: join(dir, id),
    main,
  });
  return { id, url: shards[id].url };
}

const send = (path: string, init?: RequestInit) => fetch(stack.routerUrl + path, init);
const command = (args: string) =>
  ringway(args, { env: { RINGWAY_URL: stack.adminUrl, RINGWAY_TOKEN: TOKEN } });
const owners = async () => {
  const { placements } = await stack.client.call("POST /v1/rings/{ring}/locate", {
    params: { ring: RING },
    body: { keys: KEYS },
  });
  return placements.map(({ target }) => target);
};

beforeAll(async () => {
  const starting = Promise.all([..."abcd"].map((id) => start(id)));
  stack = await startStack({ secret: SECRET });
  await stack.admin("PUT", RING_PATH, { ...STORE, seed: 1, shards: (await starting).slice(0, 3) });
  await until(
    "the router has the ring",
    async () => (await send("/kv/k", { method: "DELETE" })).status === 204,
  );
});

afterAll(() => Promise.all([stack, ...Object.values(shards)].map((running) => running.stop())));

test("its storage conforms", async () => {
  const { url } = await start("checked", 0, new URL("conformance-worker.ts", import.meta.url));
  expect(await (await fetch(url)).text()).toBe("conforms");
});

test("it stores any bytes under any key, up to its limit", async () => {
  const bytes = Uint8Array.from({ length: 256 }, (_, i) => i);
  for (const [path, body] of [
    ["/kv/%F0%9F%98%80%2F%22", bytes],
    ["/kv/empty", new Uint8Array(0)],
  ] as const) {
    expect((await send(path, { method: "PUT", body })).status).toBe(204);
    const response = await send(path);
    expect([response.status, new Uint8Array(await response.arrayBuffer())]).toEqual([200, body]);
    await send(path, { method: "DELETE" });
    expect((await send(path)).status).toBe(404);
  }
  expect((await send("/kv/large", { method: "PUT", body: new Uint8Array(1024 * 1024 + 1) })).status).toBe(
    413,
  );
});

test("a client cannot make a control call, through the router or past it", async () => {
  const init = { method: "POST", body: "{}", headers: { "ringway-call": "hello" } };
  const routed = await send("/.ringway/hello", init);
  expect([routed.status, routed.headers.has("ringway-call")]).toEqual([404, false]);
  expect((await fetch(`${shards.a!.url}/.ringway/hello`, init)).status).toBe(401);
});

test("three shards become four under live writes, and only the sockets of moved keys are closed", async () => {
  const sockets = KEYS.map((key) => new WebSocket(`${stack.routerUrl}/kv/${key}`));
  const closes = new Map<string, number>();
  for (const [i, socket] of sockets.entries()) socket.on("close", (code) => closes.set(KEYS[i]!, code));
  await Promise.all(sockets.map((socket) => once(socket, "open")));

  const history = new History(() => performance.now());
  for (const key of KEYS) await history.write(send, key, key);
  let isOver = false;
  const clients = [0, 1].map(async (client) => {
    for (let n = client; !isOver; n += 2) {
      await history.write(send, KEYS[n % KEYS.length]!, n % 7 === 0 ? null : `${n}`);
      await history.read(send, KEYS[(n * 5) % KEYS.length]!);
    }
  });
  expect((await stack.admin("PUT", `${RING_PATH}/shards/d`, { url: shards.d!.url })).status).toBe(202);
  await until(
    "the handoff has ended",
    async () => (await stack.admin("GET", `${RING_PATH}/status`)).body.handoff === null,
  );
  isOver = true;
  await Promise.all(clients);

  const after = await owners();
  const moved = KEYS.filter((_, i) => after[i] === "d");
  await until("the moved keys' sockets are closed", () => closes.size >= moved.length);
  expect(moved.length).toBeGreaterThan(0);
  expect(closes).toEqual(new Map(moved.map((key) => [key, 1012])));
  const stayed = after.findIndex((id) => id !== "d");
  const [[message]] = await Promise.all([
    once(sockets[stayed]!, "message"),
    history.write(send, KEYS[stayed]!, "heard"),
  ]);
  expect(["PUT", "DELETE"]).toContain(String(message));
  for (const socket of sockets) socket.terminate();

  const { port } = new URL(shards.d!.url);
  await shards.d!.stop();
  await start("d", Number(port));
  for (const key of KEYS) await history.read(send, key, true);
  expect([history.errors, history.faults()]).toEqual([[], []]);
});

test("ringway verify passes a sound ring, and fails one that it cannot read all of", async () => {
  expect(await command(`verify ${RING}`)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Read \d+ records and found 0 faults/),
  });
  await shards.a!.stop();
  delete shards.a;
  expect(await command(`verify ${RING} --repair`)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("Shard a was not fully checked"),
  });
});
