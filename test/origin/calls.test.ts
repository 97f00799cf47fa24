// What the kit makes of calls that are malformed or out of turn, and how it marks its answers.
import { expect, test } from "vitest";
import { grantFor } from "../../protocol/call.ts";
import { CONTROL_CALLS, HASH_MAX } from "../../protocol/handoff.ts";
import { simulate } from "../support/sim/index.ts";
import { createPair } from "../support/store/pair.ts";

const ROUTE = 'ring="r", version=1, hash=5, slot=0, shard="a", key="k", auto';
const RECORD = { hash: 5, key: "k", id: "", stamp: "1", value: Uint8Array.of(1) };
const roles = { from: ["a", "b"], to: ["b", "a"], sources: ["a"], receivers: ["b"], reseats: false };
const transfers = [{ spans: [{ start: 0, end: HASH_MAX }], ...roles }];
const BATCH = { id: 7, transfers, pins: [], unpins: false, merges: false, pauseMs: 3_000 };

/** In virtual time. `send` reaches shard a. */
const onPair = (play) =>
  simulate(1, async ({ clock }) => {
    const pair = await createPair({ a: [RECORD], b: [RECORD] }, "primary");
    const control = { "ringway-token": pair.tokens.a, "ringway-instance": pair.instances.a };
    const peer = { "ringway-peer": `shard="b", grant="${grantFor(pair.tokens.a, "b")}"` };
    const send = (headers, { method = "POST", body, handler } = {}) =>
      pair.handle("a", new Request("http://a.test/kv/k", { method, headers, body }), handler);
    const request = (options?, headers?) => send({ ...control, "ringway-route": ROUTE, ...headers }, options);
    const asPeer = async (name: string, body) =>
      (await send({ ...peer, "ringway-call": name }, { body: JSON.stringify({ batch: 7, ...body }) })).json();
    await play({ ...pair, clock, control, peer, send, request, asPeer });
  });

test("a malformed call is a 400, and changes nothing", () =>
  onPair(async ({ send, control, peer, storages, clock }) => {
    await clock.sleep(2_000);
    const before = storages.a.loadState();
    const calls = [
      ...Object.keys(CONTROL_CALLS).map((name) => [name, control]),
      ...["standing", "compare", "pull", "changes", "agree"].map((name) => [name, peer]),
    ];
    for (const [name, credentials] of calls) {
      const wrong = name === "halt" ? [] : ['{"batch":"7","claims":1,"progress":1}'];
      for (const body of ["", "{", "null", "[]", ...wrong]) {
        const response = await send({ ...credentials, "ringway-call": name }, { body });
        expect([response.status, (await response.json()).code], `${name} ${body}`).toEqual([
          400,
          "malformed_call",
        ]);
      }
    }
    expect([storages.a.loadState(), storages.a.records]).toEqual([before, [RECORD]]);
  }));

test.each(["%", "null", "%7B%7D"])("a malformed order to take records is a 400: %s", (order) =>
  onPair(async ({ request }) => {
    expect((await request({ method: "PUT" }, { "ringway-take": order })).status).toBe(400);
  }),
);

test("a control call is refused unless it names this run of the shard", () =>
  onPair(async ({ send, tokens }) => {
    for (const instance of [{}, { "ringway-instance": "an earlier one" }]) {
      const response = await send(
        { "ringway-token": tokens.a, "ringway-call": "halt", ...instance },
        { body: "{}" },
      );
      expect((await response.json()).code).toBe("restarted");
    }
  }));

test("no answer may be kept by a shared cache, unless the shard's own code says so", () =>
  onPair(async ({ send, request, control }) => {
    const marks = ({ headers }) => [headers.get("cdn-cache-control"), headers.get("cache-control")];
    const served = (headers) =>
      request({ method: "GET", handler: () => new Response("", { headers }) }).then(marks);
    expect(await served({})).toEqual(["no-store", "private"]);
    expect(await served({ "cache-control": "max-age=60" })).toEqual(["no-store", "max-age=60"]);
    expect(await served({ "cdn-cache-control": "max-age=60" })).toEqual(["max-age=60", null]);
    const greeting = await send({ ...control, "ringway-call": "hello" }, { body: "{}" });
    for (const response of [greeting, await send({})]) expect(marks(response)[1]).toBe("no-store");
  }));

test("a source takes a receiver's word only in the pause, and only for its last change", () =>
  onPair(async ({ call, request, asPeer }) => {
    await call("a", "begin", { batch: BATCH, peers: [] });
    await request();
    expect((await asPeer("agree", { seen: 1 })).code).toBe("not_agreed");
    expect(await call("a", "prepare", { batch: 7 })).toMatchObject({ voted: false });
    expect((await asPeer("agree", { seen: 0 })).code).toBe("not_agreed");
    expect(await asPeer("agree", { seen: 1 })).toEqual({});
    expect(await call("a", "prepare", { batch: 7 })).toMatchObject({ voted: true });
  }));

test("a receiver does not vote before it has copied", () =>
  onPair(async ({ call }) => {
    for (const id of "ab") await call(id, "begin", { batch: BATCH, peers: [] });
    await expect(call("b", "prepare", { batch: 7 })).rejects.toThrow("has not ended");
  }));

test("a source that has waited too long for the vote serves again, and can no longer vote", () =>
  onPair(async ({ call, request, asPeer, clock }) => {
    await call("a", "begin", { batch: BATCH, peers: [] });
    await asPeer("changes", { seen: 0, stage: "final" });
    await asPeer("agree", { seen: 0 });
    expect([(await request()).status, clock.elapsedMs]).toEqual([200, BATCH.pauseMs]);
    await expect(call("a", "prepare", { batch: 7 })).rejects.toThrow("given up");
  }));

test("a write that throws is taken to have changed the whole key", () =>
  onPair(async ({ call, request, asPeer }) => {
    await call("a", "begin", { batch: BATCH, peers: [] });
    const handler = (_, access) => {
      access.wrote("first");
      throw new Error("before the second was named");
    };
    await expect(request({ handler })).rejects.toThrow("second");
    expect((await asPeer("changes", { seen: 0, stage: "copying" })).spans).toEqual([
      { start: 5, end: 5, key: "k" },
    ]);
  }));

test("calls that delete or overwrite are refused where they could reach what the shard serves", () =>
  onPair(async ({ call, storages }) => {
    const peer = { id: "a", url: "http://b.test", grant: "" };
    await expect(call("a", "refill", { peer, earlier: [] })).rejects.toThrow("not being refilled");
    await expect(call("a", "expire", { below: "2" })).rejects.toThrow("still takes writes");
    await expect(call("a", "retire", { sequence: 1, url: "http://a2.test" })).rejects.toThrow("a later call");
    await call("a", "discard", { positions: [{ hash: 5, key: "k", id: "" }] });
    expect(storages.a.records).toEqual([RECORD]);
  }));

test("the last changes include a write that was running when the pause began", () =>
  onPair(async ({ call, request, asPeer, clock }) => {
    await call("a", "begin", { batch: BATCH, peers: [] });
    void request({ handler: () => clock.sleep(300).then(() => new Response()) });
    await clock.sleep(1);
    expect((await asPeer("changes", { seen: 0, stage: "final" })).spans).toMatchObject([{ key: "k" }]);
  }));
