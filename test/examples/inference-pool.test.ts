import type { ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startShards } from "../support/shards.ts";
import { until } from "../support/stack.ts";
import { followGuide, type Guide } from "./guide.ts";

const CHAT = "https://llm.example.com/v1/chat";
const SESSIONS = Array.from({ length: 80 }, (_, i) => `s-${i}`);

const busy = new Set<unknown>();
let stream: ServerResponse;
const gpus = await startShards(["gpu-1", "gpu-2", "gpu-3", "gpu-4"], async (request, response) => {
  const body = await text(request);
  if (busy.has(response.getHeader("x-shard"))) response.writeHead(429).end();
  else if (request.url !== "/stream") response.end(body);
  else {
    stream = response;
    response.write("first ");
  }
});

let guide: Guide;
let REGISTER_TOKEN: string;
const renewing = new Set<string>();
const renewals: Promise<void>[] = [];
const lease = (ID: string, leaseMs = "30000") =>
  guide.run("Join the pool", { ID, REGISTER_TOKEN }, { "30000": leaseMs });

async function join(id: string) {
  expect((await lease(id)).status).toBe(200);
  renewing.add(id);
  renewals.push(
    (async () => {
      for (; renewing.has(id); await sleep(200)) await lease(id);
    })(),
  );
}

async function servers() {
  const chat = (session_id: string) => guide.visit(CHAT, "POST", JSON.stringify({ session_id }));
  return (await Promise.all(SESSIONS.map(chat))).map(({ shard }) => shard);
}

beforeAll(async () => {
  guide = await followGuide("inference-pool", gpus);
  [REGISTER_TOKEN] = /rw_\w+/.exec((await guide.run("Create the ring")).text)!;
  for (const id of ["gpu-1", "gpu-2", "gpu-3"]) await join(id);
  await guide.routed("pool", CHAT, { "x-session-id": "probe" });
});
afterAll(async () => {
  renewing.clear();
  await Promise.allSettled(renewals);
  await Promise.all([guide?.stack.stop(), ...gpus.map((gpu) => gpu.stop())]);
});

test("a session stays on its server, spills to one other while that is busy, and comes back", async () => {
  const home = await guide.run("Send a request");
  expect(home.text).toBe('{"session_id": "s-42", "prompt": "Hello"}');
  expect((await guide.visit(CHAT, "POST", "{}", { "x-session-id": "s-42" })).shard).toBe(home.shard);
  busy.add(home.shard);
  const spilt = new Set<string>();
  for (let i = 0; i < 8; i++) {
    const { status, shard, text } = await guide.run("Send a request");
    expect([status, text]).toEqual([200, home.text]);
    spilt.add(shard!);
  }
  expect(spilt.size).toBe(1);
  busy.clear();
  expect((await guide.run("Send a request")).shard).toBe(home.shard);
});

test("the status shows requests that have no session", async () => {
  const showsThem = async () => (await guide.run("Watch for lost affinity")).text.includes("With no key");
  expect(await showsThem()).toBe(false);
  await until("it does", async () => (await guide.visit(CHAT, "POST", "{}")).status === 200 && showsThem());
});

test("the servers' token leases nothing else", async () => {
  expect((await lease("web-1")).status).toBe(403);
});

test("a server joins and takes sessions only for itself, while a stream goes on", async () => {
  const before = await servers();
  const { body } = await guide.send("https://llm.example.com/stream", "POST", '{"session_id": "s-1"}');
  await join("gpu-4");
  await guide.routed("pool", CHAT, { "x-session-id": "probe" });
  expect(new Set((await servers()).filter((id, i) => id !== before[i]))).toEqual(new Set(["gpu-4"]));
  stream.end("last");
  expect(await body.text()).toBe("first last");
});

test("a server dies, its lease lapses, and only its sessions move", async () => {
  const before = await servers();
  renewing.delete("gpu-4");
  await renewals.at(-1);
  await lease("gpu-4", "2000");
  await gpus[3]!.stop();
  const size = async () => (await guide.stack.admin("GET", "/v1/rings/pool")).body.spec.shards.length;
  await until("its lease lapses", async () => (await size()) === 3);
  await guide.routed("pool", CHAT, { "x-session-id": "probe" });
  const after = await servers();
  expect(after).not.toContain(undefined);
  expect(new Set(before.filter((id, i) => id !== after[i]))).toEqual(new Set(["gpu-4"]));
});
