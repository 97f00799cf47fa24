import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Stamps } from "../../protocol/stamp.ts";
import { parseAddress } from "../../ring/address.ts";
import { openRing, openSnapshot } from "../../ring/snapshot/read.ts";
import { deliver } from "../../worker/deliver.ts";
import { Exchange } from "../../worker/exchange.ts";
import { Isolate } from "../../worker/isolate.ts";
import { RUNTIME } from "../../worker/platform.ts";
import { Trace } from "../../worker/report/trace.ts";
import { Ring } from "../../worker/ring.ts";
import { keyOn, pass, QUORUM_STORE, ringOf, startIsolate } from "./in-node.ts";
import { snapshotOf } from "./snapshot.ts";

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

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
  const isolate = startIsolate(await snapshotOf({ r: ringOf("abc", QUORUM_STORE) }));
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
