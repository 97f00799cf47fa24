import { createHash } from "node:crypto";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { CACHED } from "../../protocol/report.ts";
import { keyOn, keysOn, pass, QUORUM_STORE, ringOf, startIsolate } from "./in-node.ts";
import { snapshotOf } from "./snapshot.ts";

beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

test("the log names the holders whose answers made no quorum", async () => {
  const isolate = startIsolate(await snapshotOf({ r: ringOf("abc", QUORUM_STORE) }));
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
