import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { parseList } from "structured-headers";
import { describe, expect, test } from "vitest";
import { lookupOf } from "../../ring/build/ring.ts";
import { eventually, KEYS, startShard, useRouter } from "./harness.ts";

const router = useRouter();
const mode = "store";
const put = { method: "PUT", body: "value" };
const movedTo = (id: string) => ({ "ringway-moved": `shard="${id}", version=999` });
const writesTo = ({ seen }) => seen.filter(({ method }) => method === "PUT");

/** Leaves the shard's handler, and its `bodies`, to the write that follows the question for its stamp. */
function answerStamps(shard, stamp = "") {
  const { handler } = shard;
  shard.handler = (incoming, response) =>
    incoming.headers["ringway-quorum"] === "stamp"
      ? response.writeHead(204, { "ringway-stamp": stamp }).end()
      : handler(incoming, response);
}

describe("a store ring", () => {
  test("calls the owner alone, whether it is dead, ejected or down", async () => {
    const { call, shards, keyOn, republish, list } = await router.serve("abc", {
      mode,
      replicas: 3,
      shardsReplicate: true,
    });
    shards.a.crash();
    for (let i = 0; i < 8; i++) expect((await call(`/${keyOn("a")}`)).status).toBe(502);
    await republish({ shards: list.map(({ id, url }) => ({ id, url, down: id === "a" })) });
    expect(await call(`/${keyOn("a")}`)).toMatchObject({ status: 503, code: "no_shard" });
    expect(list.map(({ seen }) => seen.length)).toEqual([16, 0, 0]);
  });

  test("refuses a key that is missing, or that a shard might read another way", async () => {
    const { call, callCount } = await router.serve("ab", { mode, key: ["{query:t}", "{cookie:t}"] });
    expect((await call("/?t=")).code).toBe("missing_key");
    expect((await call("/?t=a&%74=b")).code).toBe("ambiguous_key");
    expect((await call("/", { headers: { cookie: "t=a; t=b" } })).code).toBe("ambiguous_key");
    expect(await call("/?t=%E0%A4%A")).toMatchObject({ status: 400, code: "malformed_key" });
    expect(callCount()).toBe(0);
  });

  test("serves pinned tenants only, and keyless routes from any healthy shard", async () => {
    const rules = { key: ["{subdomain}"], pins: { acme: "c" }, onUnpinned: "reject", keyless: ["*/login*"] };
    const { call, host, shards } = await router.serve("abc", { mode, ...rules }, { c: { weight: 0 } });
    expect((await call("/", { headers: { host: `ACME.${host}` } })).text).toBe("c");
    expect(shards.c.seen[0].headers["ringway-route"]).toMatch(/key="acme", pinned$/);
    expect(await call("/", { headers: { host: `new.${host}` } })).toMatchObject({
      status: 404,
      code: "key_not_pinned",
    });
    shards.a.crash();
    for (let i = 0; i < 10; i++) expect((await call("/login?next=/")).text).toBe("b");
    expect(shards.b.seen[0].headers["ringway-route"]).not.toMatch(/hash|key/);
  });

  test("pauses writes to the moving keys and to no others", async () => {
    const { call, ring, republish } = await router.serve("ab", { mode, pins: { moving: "a", staying: "b" } });
    const hashOf = (key: string) => lookupOf(ring).hash(key) >>> 0;
    const inRanges = [...KEYS.slice(0, 5), "staying"].map(hashOf).sort((left, right) => left - right);
    await republish({
      publish: { paused: { keys: ["moving"], ranges: inRanges.flatMap((hash) => [hash, hash]) } },
    });
    for (const key of [...KEYS.slice(0, 5), "moving"]) {
      expect(await call(`/${key}`, put)).toMatchObject({
        status: 503,
        code: "key_paused",
        headers: { "retry-after": "1" },
      });
      expect((await call(`/${key}`)).status).toBe(200);
    }
    for (const key of [...KEYS.slice(5, 15), "staying"])
      expect((await call(`/${key}`, put)).status).toBe(200);
  });
});

describe("a moved key", () => {
  test("is followed to an arriving shard, each time, unseen by the client", async () => {
    const d = await startShard("d");
    const publish = { arriving: [{ id: "d", url: d.url, weight: 1 }] };
    const { call, shards } = await router.serve("a", { mode, exposeShard: true, publish });
    shards.a.answer(421, movedTo("d"));
    for (let i = 0; i < 2; i++) {
      expect(await call("/k", { method: "POST", body: "once" })).toMatchObject({
        status: 200,
        headers: { "ringway-shard": "d" },
      });
    }
    expect([shards.a.seen.length, d.bodies.map(String)]).toEqual([2, ["once", "once"]]);
    expect(d.seen[0].headers["ringway-route"]).toContain('shard="d"');
    expect(d.seen[0].headers["ringway-token"]).not.toBe(shards.a.seen[0].headers["ringway-token"]);
  });

  test("that the shard forwarded itself loses the header", async () => {
    const { call, shards } = await router.serve("a", { mode });
    shards.a.answer(201, movedTo("d"));
    const { status, headers } = await call("/k", put);
    expect([status, headers["ringway-moved"]]).toEqual([201, undefined]);
  });

  test("gives 503 for an unknown shard, an endless exchange or a body that cannot be resent", async () => {
    const { call, shards, keyOn, callCount } = await router.serve("ab", { mode, retry: { bodyBytes: 4 } });
    const expected = { status: 503, code: "key_moved", headers: { "retry-after": "1" } };
    shards.a.answer(421, movedTo("stranger"));
    expect(await call(`/${keyOn("a")}`)).toMatchObject(expected);
    shards.a.answer(421, movedTo("b"));
    expect(await call(`/${keyOn("a")}`, put)).toMatchObject(expected);
    expect(callCount()).toBe(2);
    shards.b.answer(421, movedTo("a"));
    expect(await call(`/${keyOn("a")}`)).toMatchObject(expected);
    expect(callCount()).toBe(6);
  });
});

describe("replicas", () => {
  const majority = { mode, replicas: 3, writes: "majority", reads: "majority" } as const;

  test("a write to the primary names the other holders", async () => {
    const { call, ring, shards } = await router.serve("abcd", { mode, replicas: 3, shardsReplicate: true });
    const [owner, ...others] = ring.holders("k");
    await call("/k", put);
    const listed = parseList(shards[owner.id].seen[0].headers["ringway-holders"]);
    expect(listed.map(([id, parameters]) => [id, parameters.get("url")])).toEqual(
      others.map(({ id, url }) => [id, url]),
    );
  });

  test("a majority write answers without the slowest holder, which still gets it, under one stamp", async () => {
    const { call, list, shards } = await router.serve("abc", majority);
    let finish: () => void;
    shards.c.handler = (_, response) => (finish = () => response.end());
    for (const shard of list) answerStamps(shard);
    expect((await call("/k", put)).status).toBe(200);
    await eventually(() => expect(writesTo(shards.c).length).toBe(1));
    expect(String(await buffer(writesTo(shards.c)[0]))).toBe("value");
    finish();
    await call("/k", put);
    const [first, second] = writesTo(shards.a).map(({ headers }) => headers["ringway-stamp"]);
    expect(list.map((shard) => writesTo(shard)[0].headers["ringway-stamp"])).toEqual([first, first, first]);
    expect(second > first).toBe(true);
  });

  test("a write first asks a majority for their stamps, with no body, and goes above the highest", async () => {
    const { call, shards } = await router.serve("abc", majority);
    const early = "9000000000000-0007-ffffffff";
    answerStamps(shards.a, "1");
    answerStamps(shards.b, early);
    shards.c.crash();
    expect((await call("/k?x=1", put)).status).toBe(200);
    for (const { seen } of [shards.a, shards.b]) {
      expect(seen.map(({ method, url, headers }) => [method, url, headers["ringway-quorum"]])).toEqual([
        ["GET", "/k?x=1", "stamp"],
        ["PUT", "/k?x=1", undefined],
      ]);
      expect(seen[0].headers["content-length"]).toBeUndefined();
      expect(seen[1].headers["ringway-stamp"] > early).toBe(true);
    }
  });

  test("a write is sent to nobody unless a majority has given its stamp", async () => {
    const { call, shards, list } = await router.serve("abc", majority);
    for (const shard of [shards.b, shards.c]) shard.answer(500);
    expect((await call("/k", put)).code).toBe("no_write_quorum");
    expect(list.flatMap(writesTo)).toEqual([]);
  });

  test("a write that misses its quorum says that it may be applied in part", async () => {
    const { call, shards, republish } = await router.serve("abc", majority);
    shards.c.crash();
    expect((await call("/k", put)).status).toBe(200);
    await republish({ writes: "all" });
    expect(await call("/k", put)).toMatchObject({
      status: 503,
      problem: { detail: expect.stringContaining("in part") },
    });
  });

  test("two holders that forward to one shard are one copy", async () => {
    const { call, shards } = await router.serve("abc", majority);
    shards.a.answer(200, movedTo("b"));
    shards.c.answer(500);
    for (const shard of Object.values(shards)) answerStamps(shard);
    expect((await call("/k", put)).code).toBe("no_write_quorum");
    expect(writesTo(shards.a)).toHaveLength(1);
    expect((await call("/k")).code).toBe("no_read_quorum");
  });

  test("a holder that has gathered a quorum itself is enough", async () => {
    const { call, shards } = await router.serve("abc", majority);
    shards.a.answer(200, { "ringway-moved": "version=999" });
    for (const shard of [shards.b, shards.c]) shard.answer(500);
    expect([(await call("/k", put)).text, (await call("/k")).text]).toEqual(["a", "a"]);
  });

  test("a refusal that the holders agree on reaches the client", async () => {
    const { call, list } = await router.serve("abc", majority);
    for (const shard of list) shard.answer(403);
    expect([(await call("/k", put)).status, (await call("/k")).status]).toEqual([403, 403]);
    for (const shard of list) answerStamps(shard);
    expect((await call("/k", put)).status).toBe(403);
    expect(list.flatMap(writesTo)).toHaveLength(3);
  });

  test.each([{}, { "transfer-encoding": "chunked" }])(
    "a large body fans out, past a holder that reads nothing (%o)",
    async (headers) => {
      const { call, shards, list } = await router.serve("abc", majority);
      const body = randomBytes(30_000_000);
      for (const shard of list) answerStamps(shard);
      await call("/k", { method: "PUT", body: body.subarray(0, 2_000_000), headers });
      await eventually(() =>
        expect(list.map(({ bodies }) => bodies[0]?.equals(body.subarray(0, 2_000_000)))).toEqual([
          true,
          true,
          true,
        ]),
      );
      shards.c.hang();
      expect((await call("/k", { method: "PUT", body, headers })).status).toBe(200);
      expect([shards.a, shards.b].map(({ bodies }) => bodies[1].equals(body))).toEqual([true, true]);
      await expect(once(writesTo(shards.c)[1].resume(), "end")).rejects.toThrow("aborted");
    },
  );

  test("no holder takes the start of a body for the whole when the client hangs up", async () => {
    const { open, list } = await router.serve("abc", majority);
    for (const shard of list) answerStamps(shard);
    const upload = open("/k", { method: "PUT" }).on("error", () => {});
    upload.write(Buffer.alloc(1_500_000));
    await eventually(() =>
      expect(list.every((shard) => writesTo(shard)[0].socket.bytesRead > 1_500_000)).toBe(true),
    );
    upload.destroy();
    await eventually(() => expect(list.every((shard) => writesTo(shard)[0].destroyed)).toBe(true));
    expect(list.flatMap(({ bodies }) => bodies).length).toBe(0);
  });

  test("a majority read gives the newest answer, and a delete is one", async () => {
    const { call, shards } = await router.serve("abc", majority);
    shards.a.answer(200, { "ringway-stamp": "1" }, "old");
    shards.b.answer(200, { "ringway-stamp": "2" }, "new");
    shards.c.crash();
    for (let i = 0; i < 8; i++) expect((await call("/k")).text).toBe("new");
    shards.b.answer(404, { "ringway-stamp": "2" });
    expect((await call("/k")).status).toBe(404);
    shards.b.answer(404);
    expect((await call("/k")).text).toBe("old");
    shards.b.crash();
    expect((await call("/k")).code).toBe("no_read_quorum");
  });

  test("reads from any holder are spread, and get past a hung one and a failing one", async () => {
    const { call, ring, shards, list } = await router.serve("abcd", {
      ...majority,
      writes: "all",
      reads: "any",
    });
    const holders = ring.holders("k").map(({ id }) => shards[id]);
    for (const _ of KEYS) await call("/k");
    expect(new Set(list.filter(({ seen }) => seen.length > 0))).toEqual(new Set(holders));
    holders[0].hang();
    holders[1].answer(500);
    for (let i = 0; i < 10; i++) expect((await call("/k")).text).toBe(holders[2].id);
  });
});
