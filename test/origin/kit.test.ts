// The kit by itself: who may call it, and what it makes of calls that come late.
import { expect, test } from "vitest";
import { MemoryStorage, OriginKit } from "../../origin/index.ts";
import { grantFor } from "../../protocol/call.ts";
import { type Batch, HASH_MAX } from "../../protocol/handoff.ts";
import { createPair } from "../support/store/pair.ts";

const ROUTE = 'ring="r", version=1, hash=5, slot=0, shard="a", key="k", auto';
const RECORD = { hash: 5, key: "k", id: "", stamp: "1", value: Uint8Array.of(1) };
const EVERYTHING = [{ start: 0, end: HASH_MAX }];

async function setUp() {
  const pair = await createPair({ a: [RECORD], b: [RECORD] }, "primary");
  const send = (headers: Record<string, string>, body?: unknown) =>
    pair.handle(
      "a",
      new Request("http://a.test/kv/k", { method: "POST", headers, body: JSON.stringify(body) }),
    );
  const as = (shard: string, token = pair.tokens.a) => ({
    "ringway-peer": `shard="${shard}", grant="${grantFor(token, shard)}"`,
  });
  return { ...pair, send, as };
}

function batch(id: number, from = ["a", "b"]): Batch {
  const transfer = { spans: EVERYTHING, from, to: ["b", "a"], sources: [], receivers: [], reseats: false };
  return { id, transfers: [transfer], pins: [], unpins: false, merges: false, pauseMs: 3_000 };
}

test("a token that cannot be right is refused at once", () => {
  expect(() => new OriginKit({ shard: "a", token: "", storage: new MemoryStorage() })).toThrow(
    "64 lower-case hex",
  );
});

test("requests and calls need this shard's token", async () => {
  const { send, tokens } = await setUp();
  for (const credentials of [{}, { "ringway-token": tokens.b }] as Record<string, string>[]) {
    expect((await send({ ...credentials, "ringway-route": ROUTE })).status).toBe(401);
    expect((await send({ ...credentials, "ringway-call": "hello" }, {})).status).toBe(401);
  }
  expect(await (await send({ "ringway-token": tokens.a, "ringway-route": ROUTE })).text()).toBe("served");
});

test.each(['hash=5, key="%E0", version=1', 'hash="5", key="k", version=1', "=="])(
  "a malformed route is refused: %s",
  async (route) => {
    const { send, tokens } = await setUp();
    expect((await send({ "ringway-token": tokens.a, "ringway-route": route })).status).toBe(400);
  },
);

test("a grant is good for the keys that its bearer shares, and for no control call", async () => {
  const { send, as, tokens } = await setUp();
  const pull = (credentials: object) =>
    send({ ...credentials, "ringway-call": "pull" }, { spans: EVERYTHING, have: [] });
  expect((await pull(as("b"))).status).toBe(200);
  expect((await pull(as("stranger"))).status).toBe(403);
  expect((await pull(as("b", tokens.b))).status).toBe(401);
  expect((await send({ ...as("b"), "ringway-route": ROUTE })).status).toBe(200);
  expect((await send({ ...as("stranger"), "ringway-route": ROUTE })).status).toBe(421);
  expect((await send(as("b"))).status).toBe(403);
  for (const name of ["sweep", "commit", "constructor"]) {
    expect((await send({ ...as("b"), "ringway-call": name }, {})).status).toBe(403);
  }
});

test("a batch that has been aborted cannot begin late", async () => {
  const { call } = await setUp();
  await call("a", "abort", { batch: 7 });
  await expect(call("a", "begin", { batch: batch(7), peers: [] })).rejects.toThrow("a later call");
  await expect(call("a", "prepare", { batch: 7 })).rejects.toThrow("given up");
});

test("a batch is refused if it goes by other holders than the shard knows", async () => {
  const { call } = await setUp();
  for (const from of [
    ["a", "c"],
    ["b", "c"],
  ]) {
    await expect(call("a", "begin", { batch: batch(7, from), peers: [] })).rejects.toThrow("other holders");
  }
});

test("a vote stands against every call but its own decision", async () => {
  const { call } = await setUp();
  await call("a", "begin", { batch: batch(7), peers: [] });
  expect(await call("a", "prepare", { batch: 7 })).toMatchObject({ voted: true });
  await call("a", "abort", { batch: 6 });
  await call("a", "abort", { batch: 8 });
  await expect(call("a", "begin", { batch: batch(9), peers: [] })).rejects.toThrow("awaits the decision");
  await call("a", "abort", { batch: 7 });
  expect((await call("a", "hello", {})).vote).toBeUndefined();
});

test("a sweep never removes what the shard holds", async () => {
  const { call, storages } = await setUp();
  await call("a", "sweep", { batch: 7 });
  expect(storages.a.records).toEqual([RECORD]);
});
