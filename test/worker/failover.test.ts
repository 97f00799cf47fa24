import { createHash, randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { lookupOf } from "../../ring/build/ring.ts";
import { failoverOrder } from "../../ring/failover.ts";
import type { Ring } from "../../ring/index.ts";
import { eventually, KEYS, useRouter } from "./harness.ts";

const router = useRouter();

function orderOf(ring: Ring, key: string) {
  const lookup = lookupOf(ring);
  return [...failoverOrder(lookup, key, lookup.hash(key))].map((index) => ring.spec.shards[index].id);
}

describe("a cache ring", () => {
  test("a dead shard's keys follow their failover order, it is ejected, and it gets back just its own", async () => {
    const { call, ring, shards, keyOn } = await router.serve("abcd");
    shards.d.crash();
    const answers = await Promise.all(KEYS.map(async (key) => (await call(`/${key}`)).text));
    expect(answers).toEqual(KEYS.map((key) => orderOf(ring, key).find((id) => id !== "d")));
    const paths = shards.d.seen.map(({ url }) => url);
    expect(new Set(paths).size).toBe(paths.length);

    for (let i = 0; i < 20; i++) await call(`/${keyOn("d")}`);
    expect(shards.d.seen.length).toBeLessThan(paths.length + 5);

    shards.d.answer();
    await eventually(async () => expect((await call(`/${keyOn("d")}`)).text).toBe("d"));
    for (const key of KEYS) expect((await call(`/${key}`)).text).toBe(ring.owner(key).id);
  });

  test("a refused connection fails over", async () => {
    const { call, shards, keyOn } = await router.serve("ab");
    shards.a.server.close();
    expect((await call(`/${keyOn("a")}`)).text).toBe("b");
  });

  test("shards that are down or weightless are never tried", async () => {
    const { call, shards } = await router.serve("abc", {}, { b: { weight: 0 }, c: { down: true } });
    for (const key of KEYS.slice(0, 10)) expect((await call(`/${key}`)).text).toBe("a");
    shards.a.crash();
    const { status, text } = await call("/k");
    expect([status, shards.b.seen, shards.c.seen]).toEqual([502, [], []]);
    expect(text).not.toContain("127.0.0.1");
  });

  test("a shard that fails its health checks is tried last", async () => {
    const { call, shards, keyOn } = await router.serve("ab", { publish: { failing: new Set(["a"]) } });
    expect((await call(`/${keyOn("a")}`)).text).toBe("b");
    shards.b.crash();
    expect((await call(`/${keyOn("a")}`)).text).toBe("a");
  });

  test("attempts are bounded, and Cloudflare's error page is not passed on", async () => {
    const { call, list, callCount } = await router.serve("abcde");
    for (const shard of list) shard.answer(522, {}, "secret.example.net timed out");
    const { status, text } = await call("/k");
    expect([status, callCount(), text.includes("secret")]).toEqual([502, 3, false]);
  });

  test("a hung shard is left after timeoutMs, by a GET but not by a POST", async () => {
    const { call, shards, keyOn } = await router.serve("ab", { timeoutMs: 400 });
    shards.a.hang();
    const [read, write] = await Promise.all([
      call(`/${keyOn("a")}`),
      call(`/${keyOn("a")}`, { method: "POST", body: "x" }),
    ]);
    expect([read.text, write.status, shards.b.seen.length]).toEqual(["b", 504, 1]);
    await eventually(() => expect(shards.a.seen.map(({ socket }) => socket.destroyed)).toEqual([true, true]));
  });

  test.each(["POST", "PATCH"])("a %s is sent again only if it never arrived", async (method) => {
    for (const [statuses, expected] of [
      [[521, 523, 525, 526, 530], 200],
      [[520, 522], 502],
      [[524], 504],
    ] as const) {
      const { call, shards, keyOn } = await router.serve("ab");
      for (const status of statuses) {
        shards.a.answer(status);
        expect((await call(`/${keyOn("a")}`, { method, body: "once" })).status).toBe(expected);
      }
      expect(shards.b.bodies.map(String)).toEqual(expected === 200 ? statuses.map(() => "once") : []);
    }
  });

  test.each([{}, { "transfer-encoding": "chunked" }])(
    "a body is resent whole or not at all (%o)",
    async (headers) => {
      const { call, shards, keyOn } = await router.serve("ab");
      shards.a.handler = (request) => request.once("data", () => request.socket.destroy());
      const body = randomBytes(1_000_000);
      expect((await call(`/${keyOn("a")}`, { method: "PUT", body, headers })).text).toBe("b");
      expect(shards.b.bodies[0].equals(body)).toBe(true);

      shards.a.answer(521);
      const tooLarge = await call(`/${keyOn("a")}`, { method: "PUT", body: randomBytes(1_100_000), headers });
      expect([tooLarge.status, shards.b.seen.length]).toEqual([502, 1]);
    },
  );

  test.each([4, 1_500_000])(
    "clients that hang up after %i bytes eject no shard, and no part passes for the whole",
    async (bytes) => {
      const { call, open, shards, keyOn } = await router.serve("ab");
      for (let i = 1; i <= 6; i++) {
        const upload = open(`/${keyOn("a")}`, { method: "PUT" }).on("error", () => {});
        upload.write(Buffer.alloc(bytes));
        await eventually(() => expect(shards.a.seen[i - 1].socket.bytesRead).toBeGreaterThan(bytes));
        upload.destroy();
        await eventually(() => expect(shards.a.seen[i - 1].destroyed).toBe(true));
      }
      expect([shards.a.bodies, shards.b.seen]).toEqual([[], []]);
      expect((await call(`/${keyOn("a")}`)).text).toBe("a");
    },
  );

  test("retry.on retries what is safe to repeat, and ejects nothing", async () => {
    const { call, shards, keyOn } = await router.serve("ab", { retry: { on: [500] } });
    shards.a.answer(500);
    for (let i = 0; i < 8; i++) expect((await call(`/${keyOn("a")}`)).text).toBe("b");
    expect(await call(`/${keyOn("a")}`, { method: "POST" })).toMatchObject({ status: 500, text: "a" });
    expect(shards.a.seen.length).toBe(9);
  });

  test("a busy shard spills a POST to the next, and the last refusal reaches the client", async () => {
    const { call, shards, keyOn } = await router.serve("ab", { retry: { unprocessed: [429] } });
    const post = () => call(`/${keyOn("a")}`, { method: "POST", body: "prompt" });
    shards.a.answer(429);
    for (let i = 0; i < 8; i++) expect((await post()).text).toBe("b");
    expect([shards.a.seen.length, String(shards.b.bodies[7])]).toEqual([8, "prompt"]);
    shards.b.answer(429, { "retry-after": "7" });
    expect(await post()).toMatchObject({ status: 429, headers: { "retry-after": "7" } });
  });

  test.each([{}, { "transfer-encoding": "chunked" }])(
    "{json:} reads the key and leaves the body alone (%o)",
    async (headers) => {
      const { call, ring, shards } = await router.serve("abc", {
        key: ["{json:/user/id}"],
        keyBodyBytes: 100_000,
      });
      for (const id of KEYS.slice(0, 6)) {
        const body = `{ "user": {"id": "${id}"}, "n": 1.0 }`;
        expect((await call("/", { method: "POST", body, headers })).text).toBe(ring.owner(id).id);
        expect(String(shards[ring.owner(id).id].bodies.at(-1))).toBe(body);
      }
      for (const size of [100_000, 2_000_000]) {
        const body = JSON.stringify({ user: { id: "k" }, padding: "x".repeat(size) });
        const shard = shards[(await call("/", { method: "POST", body, headers })).text];
        expect(shard.seen.at(-1).headers["ringway-route"]).not.toContain("hash=");
        expect(String(shard.bodies.at(-1)) === body).toBe(true);
      }
    },
  );
});

describe("a broadcast", () => {
  const broadcast = {
    methods: ["PURGE"],
    routes: ["*/flush"],
    tokenSha256: createHash("sha256").update("open").digest("hex"),
  };
  const headers = { authorization: "Bearer open" };

  test("reaches every shard, without the token", async () => {
    const { call, list } = await router.serve("abcdefghi", { broadcast }, { i: { weight: 0 } });
    const { status, text } = await call("/flush", { method: "POST", body: "tag", headers });
    expect([status, JSON.parse(text).results]).toEqual([
      200,
      list.map(({ id }) => ({ shard: id, status: 200 })),
    ]);
    for (const shard of list)
      expect([shard.bodies.map(String), shard.seen[0].headers.authorization]).toEqual([["tag"], undefined]);
  });

  test("names the shards that it missed", async () => {
    const { call, shards } = await router.serve("abcd", { broadcast }, { d: { down: true } });
    shards.b.crash();
    shards.c.answer(405);
    expect(await call("/k", { method: "PURGE", headers })).toMatchObject({
      status: 502,
      problem: { missed: ["b", "c", "d"] },
    });
  });

  test("needs the token, and a body that fits", async () => {
    const { call, callCount } = await router.serve("ab", { broadcast, retry: { bodyBytes: 4 } });
    for (const authorization of ["", "Bearer wrong", `Bearer ${broadcast.tokenSha256}`]) {
      expect((await call("/k", { method: "PURGE", headers: { authorization } })).status).toBe(401);
    }
    expect((await call("/flush", { method: "POST", body: "12345", headers })).status).toBe(413);
    expect(callCount()).toBe(0);
  });
});
