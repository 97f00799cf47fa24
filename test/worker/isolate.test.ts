// What needs a clock that the test controls, or a KV that misbehaves: the router's own code, run in Node.
import { createHash } from "node:crypto";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { CACHED } from "../../protocol/report.ts";
import { Stamps } from "../../protocol/stamp.ts";
import { parseAddress } from "../../ring/address.ts";
import { buildRing } from "../../ring/index.ts";
import { openRing, openSnapshot } from "../../ring/snapshot/read.ts";
import { deliver } from "../../worker/deliver.ts";
import { Exchange } from "../../worker/exchange.ts";
import { createRouter } from "../../worker/index.ts";
import { Isolate } from "../../worker/isolate.ts";
import { RUNTIME } from "../../worker/platform.ts";
import { Trace } from "../../worker/report/trace.ts";
import { Ring } from "../../worker/ring.ts";
import { type RingInput, snapshotOf } from "./snapshot.ts";

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

const pass = (ms: number) => vi.setSystemTime(Date.now() + ms);

function ringOf(ids: string, rules: Partial<RingInput> = {}): RingInput {
  return { mode: "cache", shards: [...ids].map((id) => ({ id, url: `http://${id}` })), ...rules };
}

function keysOn(spec: RingInput, id: string) {
  const ring = buildRing(spec);
  return Array.from({ length: 999 }, (_, i) => `/${i}`).filter((key) => ring.owner(key).id === id);
}

const keyOn = (spec: RingInput, id: string) => keysOn(spec, id)[0];

function startIsolate(snapshot: ArrayBuffer | null, bindings = {}, options = {}) {
  const background: Promise<unknown>[] = [];
  const isolate = {
    get: vi.fn(async (): Promise<ArrayBuffer | null> => snapshot),
    shard: vi.fn(async (id: string, _: RequestInit) => new Response(id)),
    warn: vi.fn(),
    fetch(path = "/", init: RequestInit = {}, host = "router") {
      const context = { waitUntil: (work: Promise<unknown>) => background.push(work) };
      return router.fetch(
        new Request(`http://${host}${path}`, init),
        { RINGWAY_KV: isolate, ...bindings },
        context,
      );
    },
    /** The answering shard's id, or the code of the router's error. */
    async call(path = "/", init: RequestInit = {}, host = "router") {
      const response = await isolate.fetch(path, init, host);
      return response.headers.has("proxy-status") ? (await response.json()).code : response.text();
    },
    settle: () => Promise.all(background.splice(0)),
    async refresh() {
      pass(10_000);
      await isolate.call();
      await isolate.settle();
    },
    callsTo: (id: string) => isolate.shard.mock.calls.filter(([called]) => called === id).length,
    failing(ids: string, status = 521) {
      isolate.shard.mockImplementation(
        async (id) => new Response(id, { status: ids.includes(id) ? status : 200 }),
      );
    },
  };
  const router = createRouter({
    ...options,
    platform: { warn: isolate.warn, fetch: (url, init) => isolate.shard(new URL(url as string).host, init) },
  });
  return isolate;
}

function corrupted(snapshot: ArrayBuffer, at: number): ArrayBuffer {
  const bytes = new Uint8Array(snapshot.slice(0));
  bytes[(at + bytes.length) % bytes.length] ^= 2;
  return bytes.buffer;
}

describe("snapshots", () => {
  test("the last good one stays, whatever KV does, until a newer one comes", async () => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf("a") }, 5));
    const newer = await snapshotOf({ r: ringOf("b"), unused: ringOf("c", { routes: ["unused/*"] }) }, 6);
    expect(await isolate.call()).toBe("a");
    const older = await snapshotOf({ r: ringOf("c") }, 4);
    const values = [
      null,
      older,
      new ArrayBuffer(0),
      newer.slice(0, -4),
      ...[0, 4, 60, -9].map((at) => corrupted(newer, at)),
    ];
    for (const value of values) {
      isolate.get.mockResolvedValueOnce(value);
      await isolate.refresh();
      expect(await isolate.call()).toBe("a");
    }
    isolate.get.mockRejectedValueOnce(new Error("KV GET failed: 500"));
    await isolate.refresh();
    expect([await isolate.call(), isolate.warn.mock.calls.length]).toEqual(["a", 7]);
    isolate.get.mockResolvedValue(newer);
    await isolate.refresh();
    expect(await isolate.call()).toBe("b");
  });

  test("a read that never ends delays no request and blocks no later refresh", async () => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf("a") }));
    await isolate.call();
    isolate.get.mockReturnValueOnce(new Promise(() => {}));
    pass(10_000);
    for (let i = 0; i < 5; i++) expect(await isolate.call()).toBe("a");
    expect(isolate.get).toHaveBeenCalledTimes(2);
    isolate.get.mockResolvedValue(await snapshotOf({ r: ringOf("b") }, 2));
    pass(10_000);
    await vi.waitFor(async () => expect(await isolate.call()).toBe("b"));
  });

  test.each([
    [{}, "a"],
    [{ RINGWAY_REFRESH_MS: "250" }, "b"],
  ])("only a local router waits for KV after idling (%o)", async (bindings, shard) => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf("a") }), bindings);
    await isolate.call();
    isolate.get.mockResolvedValue(await snapshotOf({ r: ringOf("b") }, 2));
    pass(60_000);
    expect(await Promise.all([isolate.call(), isolate.call()])).toEqual([shard, shard]);
  });

  test("a slow read cannot undo a later one", async () => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf("a") }));
    await isolate.call();
    const [second, third] = await Promise.all([
      snapshotOf({ r: ringOf("b") }, 2),
      snapshotOf({ r: ringOf("c") }, 3),
    ]);
    let arrive: (value: ArrayBuffer) => void;
    isolate.get.mockReturnValueOnce(new Promise((resolve) => (arrive = resolve))).mockResolvedValue(third);
    pass(10_000);
    await isolate.call();
    pass(10_000);
    await vi.waitFor(async () => expect(await isolate.call()).toBe("c"));
    arrive(second);
    await isolate.settle();
    expect(await isolate.call()).toBe("c");
  });

  test("a refresh that finds nothing new checks nothing", async () => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf("a") }));
    await isolate.call();
    const digest = vi.spyOn(crypto.subtle, "digest");
    onTestFinished(() => digest.mockRestore());
    await isolate.refresh();
    expect([isolate.get.mock.calls.length, digest.mock.calls.length]).toEqual([2, 0]);
  });

  test("with none, KV is read once a second, and one read serves every waiting request", async () => {
    const isolate = startIsolate(null);
    for (let i = 0; i < 5; i++) expect(await isolate.call()).toBe("no_snapshot");
    isolate.get.mockResolvedValue(await snapshotOf({ r: ringOf("a") }));
    pass(1_000);
    expect(await Promise.all([isolate.call(), isolate.call(), isolate.call()])).toEqual(["a", "a", "a"]);
    expect(isolate.get).toHaveBeenCalledTimes(2);
  });

  test("a cold isolate serves its good rings, and recovers a corrupt one", async () => {
    const snapshot = await snapshotOf({ good: ringOf("a"), bad: ringOf("b", { routes: ["bad/*"] }) });
    const isolate = startIsolate(corrupted(snapshot, -9));
    expect([await isolate.call(), await isolate.call("/", {}, "bad")]).toEqual(["a", "no_snapshot"]);
    isolate.get.mockResolvedValue(snapshot);
    pass(1_000);
    await isolate.call("/", {}, "bad");
    await isolate.settle();
    expect(await isolate.call("/", {}, "bad")).toBe("b");
  });

  test("Ringway-Moved with a newer version brings the refresh forward, once a second", async () => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf("a", { mode: "store", key: ["{path}"] }) }));
    isolate.shard.mockImplementation(
      async (id) => new Response(id, { headers: { "ringway-moved": "version=2" } }),
    );
    await isolate.call();
    isolate.get.mockResolvedValue(await snapshotOf({ r: ringOf("b") }, 2));
    pass(1_000);
    await Promise.all([isolate.call(), isolate.call()]);
    await isolate.settle();
    pass(1_000);
    expect([await isolate.call(), isolate.get.mock.calls.length]).toEqual(["b", 2]);
  });
});

describe("ejection", () => {
  test("is for one path alone, until another fails too", async () => {
    const spec = ringOf("ab", { key: ["{header:x-user}"] });
    const users = keysOn(spec, "a");
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    const reachesA = async (path: string) => {
      const before = isolate.callsTo("a");
      await isolate.call(path, { headers: { "x-user": users.pop() } });
      return isolate.callsTo("a") > before;
    };
    isolate.failing("a");
    for (let i = 0; i < 5; i++) expect(await reachesA("/bad")).toBe(true);
    expect([await reachesA("/bad"), await reachesA("/other"), await reachesA("/third")]).toEqual([
      false,
      true,
      false,
    ]);
  });

  test("comes after five failures, with one request let through after each growing pause", async () => {
    const spec = ringOf("ab");
    const key = keyOn(spec, "a");
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    isolate.failing("a");
    const callsAfter = async (ms: number) => {
      pass(ms);
      for (let i = 0; i < 10; i++) expect(await isolate.call(key)).toBe("b");
      return isolate.callsTo("a");
    };
    const counts = [];
    for (const ms of [0, 999, 1, 1_999, 1, 3_999, 1]) counts.push(await callsAfter(ms));
    expect(counts).toEqual([5, 5, 6, 6, 7, 7, 8]);
    isolate.failing("");
    pass(8_000);
    expect([await isolate.call(key), await isolate.call(key)]).toEqual(["a", "a"]);
  });

  test.each([{}, { key: ["{header:absent}"] }])(
    "is for one key or path, until three fail in a row (%#)",
    async (rules) => {
      const spec = ringOf("ab", rules);
      const [first, second, third, other] = keysOn(ringOf("ab"), "a");
      const isolate = startIsolate(await snapshotOf({ r: spec }));
      const reachesA = async (path: string) => {
        const before = isolate.callsTo("a");
        for (let i = 0; i < 100; i++) await isolate.call(path);
        return isolate.callsTo("a") - before;
      };
      isolate.failing("a");
      expect([await reachesA(first), await reachesA(second)]).toEqual([5, 5]);
      expect([await reachesA(third), await reachesA(other)]).toEqual([1, 0]);
    },
  );

  test("of one key outlasts the shard's answers to others, and ends with an answer to that key", async () => {
    const spec = ringOf("ab");
    const [poisoned, other] = keysOn(spec, "a");
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    for (let i = 0; i < 8; i++) {
      isolate.failing("a");
      await isolate.call(poisoned);
      isolate.failing("");
      expect(await isolate.call(other)).toBe("a");
    }
    expect([isolate.callsTo("a"), await isolate.call(poisoned)]).toEqual([5 + 8, "b"]);
    pass(1_000);
    expect([await isolate.call(poisoned), await isolate.call(poisoned)]).toEqual(["a", "a"]);
  });

  test.each([
    [true, 5],
    [false, 10],
  ])("with ejectOnTimeout %s, a slow shard gets %i of 10", async (ejectOnTimeout, calls) => {
    const spec = ringOf("ab", { retry: { ejectOnTimeout } });
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    isolate.failing("a", 524);
    for (let i = 0; i < 10; i++) await isolate.call(keyOn(spec, "a"));
    expect(isolate.callsTo("a")).toBe(calls);
  });
});

describe("the retry budget", () => {
  const burst = (isolate: ReturnType<typeof startIsolate>) =>
    Promise.all(Array.from({ length: 1000 }, (_, i) => isolate.call(`/${i}`)));

  test("holds back retries when the whole fleet is slow", async () => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf("abcdefghij") }));
    await isolate.call();
    isolate.failing("abcdefghij", 524);
    await burst(isolate);
    expect(isolate.shard.mock.calls.length).toBeLessThan(1150);
  });

  test("holds back one key that fails everywhere, and keeps no other key from failing over", async () => {
    const spec = ringOf("abc");
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    isolate.failing("abc", 520);
    for (let i = 0; i < 100; i++) await isolate.call("/poisoned");
    expect(isolate.shard.mock.calls.length).toBeLessThan(140);
    isolate.failing("a");
    const answers = await Promise.all(keysOn(spec, "a").map((key) => isolate.call(key)));
    expect(new Set(answers)).toEqual(new Set("bc"));
  });

  test.each([
    ["ab", "a"],
    ["abcdefghij", "ab"],
  ])("lets a whole burst fail over, in %s without %s", async (ids, dead) => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf(ids) }));
    await isolate.call();
    isolate.failing(dead, 524);
    expect((await burst(isolate)).filter((answer) => answer.length > 1)).toEqual([]);
  });
});

test("buffers are capped for the isolate, and those of cancelled requests lapse", async () => {
  const spec = ringOf("ab");
  const key = keyOn(spec, "a");
  const isolate = startIsolate(await snapshotOf({ r: spec }));
  await isolate.call();
  const put = () =>
    isolate.call(key, {
      method: "PUT",
      body: new Uint8Array(2 ** 20),
      headers: { "content-length": `${2 ** 20}` },
    });
  let release: () => void;
  const stuck = new Promise<void>((resolve) => (release = resolve));
  isolate.shard.mockClear().mockImplementation(() => stuck.then(() => new Response()));
  const pending = Array.from({ length: 16 }, put);
  await vi.waitFor(() => expect(isolate.shard).toHaveBeenCalledTimes(16));
  isolate.failing("a");
  expect(await put()).toBe("shard_failed");
  pass(120_000);
  expect(await put()).toBe("b");
  release();
  await Promise.all(pending);
});

test("a hung holder gets background writes only up to a cap on their memory", async () => {
  const rules = {
    mode: "store",
    key: ["{path}"],
    replicas: 3,
    writes: "majority",
    reads: "majority",
  } as const;
  const isolate = startIsolate(await snapshotOf({ r: ringOf("abc", rules) }));
  const hung: { signal: AbortSignal; answer: (response: Response) => void }[] = [];
  isolate.shard.mockImplementation(async (id, { signal, method }) =>
    id === "c" && method === "PUT"
      ? new Promise((answer) => hung.push({ signal, answer }))
      : new Response("done"),
  );
  const put = { method: "PUT", body: new Uint8Array(2 ** 20), headers: { "content-length": `${2 ** 20}` } };
  for (let i = 0; i < 60; i++) expect(await isolate.call("/k", put)).toBe("done");
  expect(hung.filter(({ signal }) => !signal.aborted).length).toBe(8);
  for (const { answer } of hung) answer(new Response());
});

test("the log names the holders whose answers made no quorum", async () => {
  const rules = {
    mode: "store",
    key: ["{path}"],
    replicas: 3,
    writes: "majority",
    reads: "majority",
  } as const;
  const isolate = startIsolate(await snapshotOf({ r: ringOf("abc", rules) }));
  isolate.failing("abc", 500);
  expect(await isolate.call("/k")).toBe("no_read_quorum");
  expect(isolate.warn.mock.calls[0][1].failures.map(({ status }) => status)).toEqual([500, 500, 500]);
});

describe("the limit on calls", () => {
  const broadcast = { methods: ["PURGE"], tokenSha256: createHash("sha256").update("t").digest("hex") };

  test.each([
    [50, "Too many subrequests by single Worker invocation."],
    [32, "Subrequest depth limit exceeded. This request recursed through Workers too many times."],
  ])("of %i stops a broadcast, which blames no shard and can be resumed", async (limit, message) => {
    const shards = Array.from({ length: 120 }, (_, i) => ({ id: `s${i}`, url: `http://s${i}` }));
    const isolate = startIsolate(await snapshotOf({ r: ringOf("", { shards, broadcast }) }));
    const reached = [];
    let resume = "";
    for (let requests = 0; resume !== undefined; requests++) {
      expect(requests).toBeLessThan(120 / limit);
      isolate.shard.mockClear().mockImplementation(async (id) => {
        if (isolate.shard.mock.calls.length > limit) throw new Error(message);
        reached.push(id);
        return new Response();
      });
      const headers = { authorization: "Bearer t", "ringway-resume": resume };
      const answer = await (await isolate.fetch("/", { method: "PURGE", headers })).json();
      expect(answer.results.filter(({ error = "call_limit" }) => error !== "call_limit")).toEqual([]);
      expect(isolate.shard.mock.calls.length).toBeLessThanOrEqual(limit + 6);
      resume = answer.resume;
    }
    expect(reached.sort()).toEqual(shards.map(({ id }) => id).sort());
  });

  test("ejects nothing", async () => {
    const spec = ringOf("ab");
    const keys = keysOn(spec, "a").slice(0, 9);
    const isolate = startIsolate(await snapshotOf({ r: spec }));
    isolate.shard.mockRejectedValue(new Error("Too many subrequests."));
    for (const key of keys) expect(await isolate.call(key)).toBe("call_limit");
    expect([isolate.callsTo("a"), isolate.callsTo("b")]).toEqual([9, 0]);
  });
});

describe("explaining", () => {
  test("each kind of line is limited by itself, and the next says how many were left out", async () => {
    const isolate = startIsolate(await snapshotOf({ r: ringOf("a", { routes: ["router/*"] }) }));
    isolate.failing("a");
    for (let i = 0; i < 100; i++) await isolate.call("/", {}, "stranger");
    await isolate.call();
    pass(10_000);
    await isolate.call("/", {}, "stranger");
    const lines = isolate.warn.mock.calls.map(([, { code, suppressed }]) => `${code} ${suppressed}`);
    expect(lines).toEqual([...Array(10).fill("no_route 0"), "shard_failed 0", "no_route 90"]);
  });

  test("onAttempt hears of every call under the log's id, and cannot fail the request", async () => {
    const spec = ringOf("ab");
    const onAttempt = vi.fn(() => {
      throw new Error("tracing is down");
    });
    const isolate = startIsolate(await snapshotOf({ r: spec }, 7), {}, { onAttempt });
    isolate.failing("a", 526);
    expect(await isolate.call(keyOn(spec, "a"))).toBe("b");
    await isolate.settle();
    const { requestId } = isolate.warn.mock.calls.find(([, fields]) => fields.requestId)[1];
    const common = { requestId, ring: "r", version: 7 };
    expect(onAttempt.mock.calls).toMatchObject([
      [
        { ...common, attempt: 1, shard: "a", code: "shard_failed", cause: "tls_certificate_error" },
        { request: expect.any(Request) },
      ],
      [{ ...common, attempt: 2, shard: "b", status: 200 }, {}],
    ]);
    expect(isolate.warn.mock.calls.join()).toContain("tracing is down");
  });

  test("a report marks the calls that a cache answered", async () => {
    const fetch = vi.fn(async () => Response.json({ gapMs: 0 }));
    const bindings = { RINGWAY_LOCAL: "true", RINGWAY_CONTROL: { getByName: () => ({ fetch }) } };
    const isolate = startIsolate(await snapshotOf({ r: ringOf("a") }), bindings);
    await isolate.call();
    isolate.shard.mockResolvedValueOnce(new Response("old", { headers: { "cf-cache-status": "HIT" } }));
    expect(await isolate.call()).toBe("a");
    await isolate.settle();
    const calls = fetch.mock.calls.flatMap(([, { body }]) => JSON.parse(body).calls);
    expect(calls.map(([, , shard, , marks, status]) => [shard, marks & CACHED, status])).toEqual([
      ["a", 0, 200],
      ["a", CACHED, 200],
    ]);
  });
});

test("a preflight passes a key function that asks for credentials, and no other refusal", async () => {
  const key = (request: Request) =>
    new Response("refused", { status: Number(new URL(request.url).pathname.slice(1)) });
  const isolate = startIsolate(
    await snapshotOf({ r: ringOf("a", { mode: "store", key: ["{path}"] }) }),
    {},
    { key },
  );
  const preflight = { method: "OPTIONS", headers: { "access-control-request-method": "PUT" } };
  expect([
    await isolate.call("/401", preflight),
    await isolate.call("/403", preflight),
    await isolate.call("/401"),
  ]).toEqual(["a", "refused", "refused"]);
});

test("a delivery can ask something else, with no body or condition, also where it follows a 421", async () => {
  const seen = [];
  const fetch = async (url: string, { method, headers, body }) => {
    seen.push([url, method, [...headers.keys()], body]);
    return new Response(
      null,
      seen.length === 1 ? { status: 421, headers: { "ringway-moved": 'shard="b"' } } : {},
    );
  };
  const { rings } = await openSnapshot(await snapshotOf({ r: ringOf("ab") }));
  const ring = new Ring(await openRing(rings[0]));
  const headers = new Headers({
    "content-length": "5",
    "if-match": "*",
    range: "bytes=0-1",
    "idempotency-key": "1",
    "x-http-method-override": "DELETE",
    "x-kept": "yes",
  });
  const request = new Request("http://router/k", { method: "PUT", headers, body: "value" });
  const trace = Object.assign(new Trace(request), { ring: ring.view });
  const arrival = { request, trace, address: parseAddress(request.url), forwarded: headers, env: {}, now: 0 };
  const exchange = new Exchange(new Isolate({ ...RUNTIME, fetch }), ring, arrival);
  await deliver(exchange, 0, { instead: { method: "HEAD", headers: { "x-extra": "yes" } } });
  exchange.close();
  const names = ["ringway-route", "x-extra", "x-kept"];
  expect(seen).toEqual(["a", "b"].map((id) => [`http://${id}/k`, "HEAD", names, undefined]));
  expect(request.bodyUsed).toBe(false);
});

test("preserveHost names the client's host, and the shard by resolveOverride", async () => {
  const shards = [{ id: "a", url: "https://cache1.example.com:8443" }];
  const rules = { shards, routes: ["*.example.com/*"], preserveHost: true, dnsZone: "example.com" };
  const isolate = startIsolate(await snapshotOf({ r: ringOf("", rules) }));
  expect(await isolate.call("/", {}, "img.example.com")).toBe("img.example.com:8443");
  expect(isolate.shard.mock.calls[0][1].cf).toMatchObject({
    resolveOverride: "cache1.example.com",
    cacheTtl: -1,
  });
});

test("stamps rise through a full millisecond and a clock that steps back", () => {
  const stamps = new Stamps();
  const made = Array.from({ length: 25_000 }, () => stamps.next());
  pass(-5_000);
  made.push(stamps.next(), stamps.next(Date.now() + 60_000));
  expect([...new Set(made)].sort().join()).toBe(made.join());
});
