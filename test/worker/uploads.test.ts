import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { eventually, KEYS, useRouter } from "./harness.ts";

const router = useRouter();
const MIB = 2 ** 20;
const majority = { mode: "store", replicas: 3, writes: "majority" } as const;
const chunked = { "transfer-encoding": "chunked" };

/** Resolves when the router has taken the bytes, as far as a client can tell. */
const send = (client, bytes: number) =>
  new Promise((resolve) => client.write(Buffer.alloc(bytes, " "), resolve));

/** Every way in which the router takes in a body. */
const WAYS = [
  ["buffered", {}, 6_000, true],
  ["streamed", { retry: { bodyBytes: 100 } }, 6_000, true],
  ["chunked", {}, 6_000, false],
  ["read for its key", { key: ["{json:/t}", "anyone"] }, 6_000, true],
  ["fanned out", { ...majority, retry: { bodyBytes: 100 } }, 6_000, true],
] as const;

describe("timeoutMs counts silence", () => {
  test("a slow upload arrives, and one that stalls gets 408, however it is taken in", async () => {
    const rings = [];
    for (const [, rules] of WAYS) rings.push(await router.serve("abc", { timeoutMs: 1_500, ...rules }));
    async function upload(isStalling: boolean, index: number) {
      const [way, , bytes, hasLength] = WAYS[index];
      const { open, list } = rings[index];
      const body = Buffer.from(randomBytes(bytes / 2).toString("hex"));
      const call = open("/k", { method: "PUT", headers: hasLength ? { "content-length": bytes } : {} });
      const answered = once(
        call.on("error", () => {}),
        "response",
      );
      call.write(body.subarray(0, 300));
      for (let at = 300; at < bytes && !isStalling; at += 300)
        await sleep(100, call.write(body.subarray(at, at + 300)));
      if (!isStalling) call.end();
      const [{ statusCode }] = await answered;
      call.destroy();
      return [way, statusCode, list.some((shard) => shard.bodies.some((got) => got.equals(body)))];
    }
    const results = await Promise.all(
      WAYS.flatMap((_, index) => [upload(false, index), upload(true, index)]),
    );
    expect(results).toEqual(
      WAYS.flatMap(([way]) => [
        [way, 200, true],
        [way, 408, false],
      ]),
    );
  });

  test.each([
    ["stops reading", () => {}],
    ["reads it all and says nothing", (request) => request.resume()],
  ])("a shard that %s gets the 504", async (_, handler) => {
    const { call, shards } = await router.serve("a", { timeoutMs: 300 });
    shards.a.handler = handler;
    expect((await call("/k", { method: "POST", body: Buffer.alloc(20 * MIB) })).code).toBe("shard_timeout");
  });
});

test("a refusal whose body is lost with the shard's connection still gives its status", async () => {
  const { begin, shards } = await router.serve("a");
  shards.a.handler = (request, response) =>
    request.once("data", () => response.writeHead(413).write("too", () => request.socket.end()));
  const client = begin("POST /k", `content-length: ${8 * MIB}`);
  client.write("start");
  await eventually(() => expect(client.received).toMatch(/^HTTP\/1.1 413 .*content-length: 0\r\n.*\r\n$/is));
});

test("a body that keeps flowing after the answer has begun arrives whole", async () => {
  const { open, shards } = await router.serve("a");
  shards.a.handler = (request, response) => request.pipe(response);
  const body = randomBytes(3 * MIB);
  const call = open("/k", { method: "POST" });
  call.write(body.subarray(0, 100_000));
  const [response] = await once(call, "response");
  call.end(body.subarray(100_000));
  expect((await buffer(response)).equals(body)).toBe(true);
});

test("a GET's chunked body, which the runtime would drop, is refused unless it is empty", async () => {
  const { call, callCount } = await router.serve("a");
  for (const method of ["GET", "HEAD"])
    for (const body of ["x", '{"query":1}'])
      expect((await call("/k", { method, headers: chunked, body })).status).toBe(411);
  expect(callCount()).toBe(0);
  expect((await call("/k", { headers: chunked })).text).toBe("a");
});

test.each([
  ["stalls gets 408", (client) => client.write("part"), 408],
  ["is cut short gets 400", (client) => client.end("part"), 400],
])("a tiny body that %s, and reaches no shard", async (_, send, status) => {
  const { begin, callCount } = await router.serve("a", { timeoutMs: status === 408 ? 100 : 60_000 });
  const client = begin("POST /k", "content-length: 100");
  send(client);
  await eventually(() => expect(client.received).toContain(`HTTP/1.1 ${status}`));
  expect(callCount()).toBe(0);
});

test("a tiny body that comes in parts arrives whole", async () => {
  const { open, shards } = await router.serve("a");
  const call = open("/k", { method: "POST", headers: { "content-length": 8 } });
  await sleep(20, call.write("some"));
  await once(call.end("more"), "response");
  expect(shards.a.bodies.map(String)).toEqual(["somemore"]);
});

describe("blame", () => {
  test.each([{}, chunked])("large POSTs eject a dead shard (%o)", async (headers) => {
    const { call, shards, ring } = await router.serve("ab");
    shards.a.server.close();
    const statuses = [];
    for (const key of KEYS.filter((key) => ring.owner(key).id === "a").slice(0, 10))
      statuses.push((await call(`/${key}`, { method: "POST", body: Buffer.alloc(2 * MIB), headers })).status);
    expect([statuses[0], statuses.includes(200)]).toEqual([502, true]);
  });

  test.each([
    ["the router", { timeoutMs: 300 }, undefined],
    ["the shard", {}, (request) => setTimeout(() => request.socket.destroy(), 400)],
  ])("stalled clients eject no shard when %s gives up on them", async (_, rules, handler) => {
    const { begin, call, shards, ring, republish } = await router.serve("ab", rules);
    if (handler) shards.a.handler = handler;
    const keys = KEYS.filter((key) => ring.owner(key).id === "a");
    const clients = keys.slice(0, 8).map((key) => begin(`POST /${key}`, `content-length: ${8 * MIB}`));
    for (const client of clients) client.write("start");
    await eventually(() => expect(clients.filter(({ received }) => !received)).toEqual([]));
    shards.a.answer();
    await republish({ timeoutMs: 60_000 });
    expect((await call(`/${keys[8]}`)).text).toBe("a");
  });
});

describe("an answer during an 8 MB upload reaches every client", () => {
  const bytes = Buffer.alloc(8e6);
  const FRAMINGS = [
    ["content-length: 8000000", bytes],
    [
      "transfer-encoding: chunked",
      Buffer.concat([Buffer.from("7a1200\r\n"), bytes, Buffer.from("\r\n0\r\n\r\n")]),
    ],
  ] as const;

  test.each([
    ["a shard's 413", 413, { "content-length": 7 }, "too big"],
    ["a shard's chunked 413", 413, {}, "too big"],
    ["a shard's empty 401", 401, { "content-length": 0 }, ""],
    ["a shard's 204", 204, {}, ""],
    ["the router's 400", 400, undefined, "missing_key"],
  ])("%s", async (_, status, headers, body) => {
    const { begin, shards } = await router.serve("a", { mode: "store" });
    shards.a.handler = (_, response) => response.writeHead(status, headers).end(body);
    for (const [framing, upload] of [...FRAMINGS, ...FRAMINGS]) {
      // Many clients read nothing until they have sent everything.
      const client = begin(`POST /${headers ? "k" : ""}`, framing).pause();
      await promisify(client.write).call(client, upload);
      client.resume();
      await eventually(() =>
        expect(client.received).toMatch(new RegExp(`^HTTP/1.1 ${status} .*\r\n\r\n.*${body}`, "s")),
      );
    }
  });
});

describe("buffer room", () => {
  const byBody = { mode: "store", key: ["{json:/t}"] } as const;
  const padded = JSON.stringify({ t: "acme" }).padEnd(MIB);

  /** Each of these needs room: for a retry, for its key, or for a holder's backlog. */
  async function expectOthersServed() {
    const cache = await router.serve("ab");
    cache.shards.a.answer(521);
    const put = { method: "PUT", body: padded };
    for (let i = 0; i < 3; i++) expect((await cache.call(`/${cache.keyOn("a")}`, put)).text).toBe("b");
    expect((await (await router.serve("a", byBody)).call("/", put)).text).toBe("a");
    const large = { method: "PUT", body: Buffer.alloc(3 * MIB) };
    expect((await (await router.serve("abc", majority)).call("/k", large)).status).toBe(200);
  }

  test.each([
    ["declare 1 MiB and send nothing", 1_000, byBody, MIB, 0, 0],
    ["stop just short of a body to keep", 60, {}, MIB, MIB - 1, 60 - 16],
    ["stop just short of a body with a key", 60, byBody, MIB, MIB - 1, 60 - 48],
    ["stop in a body for several holders", 25, majority, 8 * MIB, 2 * MIB, 3 * 25],
  ])("is not held by clients that %s", async (_, count, rules, declared, sent, passedOn) => {
    const { begin, call, list } = await router.serve("abc", rules);
    const clients = [];
    for (let i = 0; i < count; i++) {
      clients.push(begin(`PUT /k${i}`, `content-length: ${declared}`));
      await send(clients[i], sent);
    }
    // The clients are idle only once the router has caught up with them: what does not fit is refused or streamed.
    await eventually(() => {
      const streamed = list.flatMap(({ seen }) => seen).filter(({ socket }) => socket.bytesRead > sent);
      expect(streamed.length + clients.filter(({ received }) => received).length).toBeGreaterThanOrEqual(
        passedOn,
      );
    });
    await call("/k");
    await expectOthersServed();
  });

  test("a client that loses room kept for a retry still has its body delivered", async () => {
    const { begin, shards } = await router.serve("a");
    const bodies = Array.from({ length: 24 }, () => randomBytes(MIB));
    const clients = bodies.map((_, i) => begin(`PUT /k${i}`, `content-length: ${MIB}`));
    for (const [i, client] of clients.entries())
      await new Promise((resolve) => client.write(bodies[i].subarray(0, -9), resolve));
    await eventually(() => expect(shards.a.seen.length).toBeGreaterThanOrEqual(8));
    for (const [i, client] of clients.entries()) client.write(bodies[i].subarray(-9));
    await eventually(() => expect(shards.a.bodies.length).toBe(24));
    expect(bodies.filter((body) => !shards.a.bodies.some((got) => got.equals(body))).length).toBe(0);
  });

  test.each([
    ["keys in bodies", { ...byBody, key: ["{json:/t}", "{header:x-user}"] }],
    ["several holders", { ...majority, key: ["{header:x-t}"] }],
  ])(
    "for %s is shared among keys and shards that hang, and comes back when clients reset",
    async (_, rules) => {
      const { begin, call, list, ring } = await router.serve("abc", rules);
      const waiting = new Set();
      for (const shard of list)
        shard.handler = (request, response) => {
          request.resume();
          if (request.headers["x-hang"]) waiting.add(request.headers["x-hang"]);
          else request.on("end", () => response.end());
        };
      const bodyOf = (t: string) => JSON.stringify({ t }).padEnd(MIB);
      const put = async (t: string) => {
        const { code, status } = await call("/", {
          method: "PUT",
          body: bodyOf(t),
          headers: { "x-t": t, "x-user": "u" },
        });
        return code ?? status;
      };
      const clients = [];
      const hang = async (t: string, count: number) => {
        for (let i = 0; i < count; i++) {
          clients.push(begin("PUT /", `content-length: ${MIB}`, `x-t: ${t}`, `x-hang: ${clients.length}`));
          clients.at(-1).write(bodyOf(t));
          await eventually(() => expect(waiting.size).toBe(clients.length));
        }
      };
      const [[a1, a2, a3], [b1, b2]] = ["a", "b"].map((id) =>
        KEYS.filter((key) => ring.owner(key).id === id),
      );
      await hang(a1, 24);
      expect([await put(a1), await put(a2)]).toEqual(["router_busy", 200]);
      await hang(a2, 12);
      expect([await put(a3), await put(b1)]).toEqual(["router_busy", 200]);
      await hang(b1, 12);
      expect(await put(b2)).toBe("router_busy");
      for (const client of clients) client.resetAndDestroy();
      const open = () =>
        list
          .flatMap(({ seen }) => seen)
          .filter(({ headers, socket }) => headers["x-hang"] && !socket.destroyed);
      await eventually(() => expect(open().length).toBe(0));
      expect(await put(a1)).toBe(200);
    },
  );
});
