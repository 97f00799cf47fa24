// Quorum reads and writes, through the router and the kit together.
import { expect, test } from "vitest";
import { QUORUMS } from "../../support/store/admin.ts";
import { onSmallRing } from "../../support/store/scene.ts";

/** The stale router still takes the ring to have one replica, so the owner must gather the quorum. */
const onGrownRing = (play, rules: object = QUORUMS) =>
  onSmallRing("abc", {}, async (scene) => {
    expect((await scene.change(rules, "?force=true")).status).toBe(202);
    await scene.settled();
    await play({ ...scene, key: await scene.keyHeldBy("a") });
  });

/** As a write that has reached this holder and no other yet. */
function writeOnlyTo(shard, key: string, value: string) {
  const record = shard.disk.records.find((one) => one.key === key);
  shard.disk.put([{ ...record, stamp: `${record.stamp}0`, value: new TextEncoder().encode(value) }]);
}

test("writes that follow one from a router with a fast clock are not dropped", () =>
  onSmallRing("abc", QUORUMS, async ({ sim, ask, put }) => {
    expect(await put("k1", "fast", Object.assign(sim.router(), { skewMs: 60_000 }))).toBe(204);
    expect([await put("k1", "later"), await ask("k1")]).toEqual([204, "later"]);
    expect([await ask("k1", { method: "DELETE" }), await ask("k1")]).toEqual([204, 404]);
  }));

test("stamps from a shard whose clock was once fast drop no later write, routed or relayed", () =>
  onSmallRing("abc", {}, async ({ shards: { a }, stale, change, ownedBy, readAll, writeAll, settled }) => {
    const owned = await ownedBy("a");
    a.host.skewMs = 3_600_000;
    await writeAll("fast", owned);
    a.host.skewMs = 0;
    await change(QUORUMS, "?force=true");
    await settled();
    a.restartOn(a.disk);
    expect([await writeAll("relayed", owned, stale), await readAll(owned)]).toEqual([[204], ["relayed"]]);
    expect([await writeAll("routed", owned), await readAll(owned)]).toEqual([[204], ["routed"]]);
  }));

test("a read that has seen an unfinished write gives it to a majority, so no later read goes back", () =>
  onSmallRing("abc", QUORUMS, async ({ shards: { a, b, c }, ask }) => {
    writeOnlyTo(a, "k1", "new");
    c.kill();
    expect(await ask("k1")).toBe("new");
    c.start();
    a.kill();
    expect([b.stored("k1"), await ask("k1")]).toEqual(["new", "new"]);
  }));

test("a read that cannot be written back is refused", () =>
  onSmallRing("abc", QUORUMS, async ({ shards: { a, b, c }, ask }) => {
    writeOnlyTo(a, "k1", "new");
    c.kill();
    const { handler } = b.host;
    b.host.handler = (request) =>
      request.headers.has("ringway-take") ? new Response(null, { status: 500 }) : handler(request);
    expect(await ask("k1")).toBe(503);
  }));

test("a read on which the holders agree takes one round", () =>
  onSmallRing("abc", QUORUMS, async ({ shards: { a, b, c }, ask }) => {
    c.kill();
    a.log.length = b.log.length = 0;
    expect(await ask("k1")).toBe("k1");
    expect([...a.log, ...b.log].filter((line) => line.includes("/kv/"))).toEqual([
      "GET /kv/k1",
      "GET /kv/k1",
    ]);
  }));

test("a client cannot pass for the router or a holder, with their headers", () =>
  onSmallRing("abc", QUORUMS, async ({ ask }) => {
    const headers = { "ringway-stamp": "0", "ringway-take": "x", "ringway-quorum": "stamp" };
    expect(await ask("k1", { method: "PUT", body: "second", headers })).toBe(204);
    expect(await ask("k1", { headers })).toBe("second");
  }));

test("writes that depend on what is held are refused, routed or relayed, and reach no holder's code", () =>
  onGrownRing(async ({ sim, shards, stale, key, ask }) => {
    const served = () => Object.values(shards).flatMap((shard) => shard.served).length;
    const before = served();
    for (const router of [sim.router(), stale]) {
      for (const init of [
        { method: "PUT", headers: { "if-match": '"1"' } },
        { method: "PUT", headers: { "if-none-match": "*" } },
        { method: "DELETE", headers: { "if-unmodified-since": "Tue, 01 Jan 2030 00:00:00 GMT" } },
        { method: "POST" },
        { method: "PATCH" },
      ])
        expect(await ask(key, { ...init, body: "1" }, router), JSON.stringify(init)).toBe(400);
    }
    expect(served()).toBe(before);
  }));

test("with wholeWrites a POST is fanned out, routed or relayed, and a condition still is not", () =>
  onGrownRing(
    async ({ sim, shards, stale, key, ask }) => {
      for (const shard of Object.values(shards)) {
        const { application } = shard;
        shard.application = (request, env) =>
          application(request.method === "POST" ? new Request(request, { method: "PUT" }) : request, env);
      }
      for (const [body, router] of Object.entries({ routed: sim.router(), relayed: stale })) {
        expect([await ask(key, { method: "POST", body }, router), await ask(key)]).toEqual([204, body]);
        expect(await ask(key, { method: "POST", body, headers: { "if-match": "*" } }, router)).toBe(400);
      }
    },
    { ...QUORUMS, wholeWrites: true },
  ));

test("majority writes alone are read by majority, so a holder that missed a delete does not undo it", () =>
  onSmallRing("abc", { replicas: 3, writes: "majority" }, async ({ shards: { a }, readAll, writeAll }) => {
    a.kill();
    expect(await writeAll(null)).toEqual([204]);
    a.start();
    expect(await readAll()).toEqual([404]);
  }));

test("a relayed write needs a majority, and a relayed read too", () =>
  onGrownRing(async ({ shards: { b, c }, stale, key, ask, put }) => {
    for (const shard of [b, c]) {
      const { application } = shard;
      shard.application = (request, env) =>
        request.method === "PUT" ? new Response(null, { status: 500 }) : application(request, env);
    }
    expect(await put(key, "one copy")).toBe(503);
    b.kill();
    c.kill();
    expect(await ask(key, {}, stale)).toBe(503);
  }));

test("a relayed write needs every holder where writes go to all", () =>
  onGrownRing(
    async ({ shards: { c }, key, put }) => {
      c.kill();
      expect(await put(key, "two copies")).toBe(503);
    },
    { replicas: 3, writes: "all", reads: "any" },
  ));

test("a relayed read gives the newest answer, and writes it back", () =>
  onGrownRing(async ({ shards: { a, b, c }, stale, key, ask }) => {
    writeOnlyTo(b, key, "new");
    c.kill();
    expect([await ask(key, {}, stale), a.stored(key)]).toEqual(["new", "new"]);
  }));

test("the kit and the router count the same answers alike", () =>
  onGrownRing(async ({ sim, shards: { a, b, c }, stale, key, ask, put }) => {
    const answer = (shard, write: number, read: number, body: string | null = null) => {
      shard.application = ({ method }) =>
        method === "PUT" ? new Response(null, { status: write }) : new Response(body, { status: read });
    };
    answer(a, 204, 404);
    answer(b, 409, 200, "unstamped");
    answer(c, 500, 500);
    for (const router of [sim.router(), stale])
      expect([await put(key, "x", router), await ask(key, {}, router)]).toEqual([503, "unstamped"]);
  }));

test("a stale router's majority of a dropped holder and one other is not taken for a quorum", () =>
  onSmallRing("abc", QUORUMS, async ({ sim, shards: { b, c }, start, change, put, ask, settled }) => {
    const d = await start("d");
    sim.network.cut("control", "a");
    await change({ shards: [b.spec, c.spec, d.spec] });
    await settled();
    // a still takes itself for a holder, and the stale router reaches only a and b.
    sim.network.cut("", "c");
    expect(await put("k1", "second")).toBe(204);
    b.kill();
    expect(await ask("k1")).toBe("second");
  }));

test("a rate limit at every holder reaches the client, for a read and for a write", () =>
  onSmallRing(
    "abc",
    { replicas: 3, writes: "majority" },
    async ({ shards: { a, b, c }, readAll, writeAll }) => {
      for (const shard of [a, b, c]) shard.application = () => new Response("slow down", { status: 429 });
      expect([await readAll(["k1"]), await writeAll("second", ["k1"])]).toEqual([[429], [429]]);
    },
  ));

test("a read whose first write-back fails is tried again, routed or relayed", () =>
  onGrownRing(async ({ sim, shards: { a, b, c }, stale, key, ask }) => {
    c.kill();
    const { handler } = b.host;
    for (const [value, router] of Object.entries({ routed: sim.router(), relayed: stale })) {
      let takes = 0;
      b.host.handler = (request) =>
        request.headers.has("ringway-take") && takes++ === 0
          ? new Response(null, { status: 503 })
          : handler(request);
      writeOnlyTo(a, key, value);
      expect(await ask(key, {}, router)).toBe(value);
    }
  }));
