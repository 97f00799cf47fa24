// No call parts a store's keys from their data unasked. These stores hand off by hand.
import { describe, expect, test } from "vitest";
import { type Sim, simulate } from "../support/sim/index.ts";
import { shardsOf } from "../support/sim/rings.ts";
import { cacheSpec, someKeys, storeSpec } from "../support/specs.ts";
import { refusal } from "./support.ts";

const FENCED = "r/commit?fenced=true";
const BROADCAST = { tokenSha256: "0".repeat(64) };

function tools(sim: Sim) {
  const call = (method, path, body?) => sim.admin(method, `/v1/rings/${path}`, body);
  return {
    sim,
    call,
    store: (ids = "abc", fields = {}) => storeSpec("r", "", { shards: shardsOf(sim, ids), ...fields }),
    cache: (routes) => cacheSpec("", "", { routes, shards: shardsOf(sim, "z") }),
    holders: async () =>
      (await call("POST", "r/locate", { keys: someKeys(50) })).body.placements.map(({ shards }) => shards),
    backup: async () => (await sim.admin("GET", "/v1/backup")).body,
    restore: (backup, query = "") => sim.admin("POST", `/v1/restore${query}`, backup),
    /** The shard that answers, or the router's status. */
    async reach(path = "/kv/k") {
      await sim.control.published();
      const response = await sim.router().fetch(`http://r.test${path}`);
      return response.ok ? response.text() : response.status;
    },
  };
}

/** With the store `r` on the shards a, b and c. */
const withStore = (fields, play: (scene: ReturnType<typeof tools>) => Promise<void>) =>
  simulate(1, async (sim) => {
    const scene = tools(sim);
    expect((await scene.call("PUT", "r", scene.store("abc", fields))).status).toBe(201);
    await play(scene);
  });

describe("routes", () => {
  test.each([
    ["a mistyped route", { routes: ["r.tset/*"] }, /"r.test\/\*".*ring "all"/],
    ["a narrower route", { routes: ["r.test/kv/*"] }, /"r.test\/\*".*ring "all"/],
    ["a route for one scheme", { routes: ["https://r.test/*"] }, /ring "all"/],
    ["a keyless route", { keyless: ["*/kv/*"] }, /"r.test\/kv\/\*".*any shard/],
    [
      "a broadcast route",
      { broadcast: { ...BROADCAST, routes: ["*/kv/x"] } },
      /"r.test\/kv\/x".*every shard/,
    ],
    ["a broadcast method", { broadcast: { ...BROADCAST, methods: ["PUT"] } }, /"PUT".*every shard/],
  ])("%s needs force, and the plan says which requests go where", (_, fields, said) =>
    withStore({}, async ({ call, store, cache }) => {
      expect((await call("PUT", "all", cache(["*/*"]))).status).toBe(201);
      expect((await call("PUT", "r?dryRun", store("abc", fields))).body).toMatchObject({
        needsForce: true,
        plan: { notes: [expect.stringMatching(said)] },
      });
      expect(await call("PUT", "r", store("abc", fields))).toMatchObject(refusal(409, "large_move", said));
      expect((await call("PUT", "r?force=true", store("abc", fields))).status).toBe(200);
    }),
  );

  test.each([
    ["*.test/kv/*", "r.test/*", 409],
    ["*test/*", "*.test/kv/a", 409],
    ["*/kv/*", "*r.test/*", 409],
    ["r.test/*", "r.test/kv/*", 409],
    ["r.test/*", "https://r.test/*", 409],
    ["r.test/*", "*/kv/*", 201],
    ["r.test/kv/*", "r.test/*", 201],
    ["*.r.test/*", "r.test/*", 201],
  ])("beside a store on %s, a ring on %s gets %i", (own, other, status) =>
    withStore({ routes: [own] }, async ({ call, cache }) => {
      expect((await call("PUT", "other", cache([other]))).status).toBe(status);
    }),
  );

  test("routes that divert nothing need no force", () =>
    withStore({ keyless: ["*/up"] }, async ({ call, store, cache }) => {
      expect((await call("PUT", "probes", cache(["https://r.test/up"]))).status).toBe(201);
      expect((await call("PUT", "r", store("abc", { routes: ["*.test/*"] }))).status).toBe(200);
      expect((await call("PUT", "r", store("abc", { routes: ["s.test/*"] }))).status).toBe(200);
    }));

  test("what a staged change will divert is judged when it is staged, or when the other ring comes", () =>
    withStore({}, async ({ call, store, cache }) => {
      const moved = store("abcd", { routes: ["s.test/*"] });
      expect((await call("PUT", "r", moved)).status).toBe(202);
      expect(await call("PUT", "all", cache(["*/*"]))).toMatchObject(refusal(409, "large_move"));
      await call("POST", "r/abort");
      await call("PUT", "all", cache(["*/*"]));
      expect(await call("PUT", "r", moved)).toMatchObject(refusal(409, "large_move"));
      await call("PUT", "r?force=true", moved);
      expect((await call("PUT", "more", cache(["more.test/*"]))).status).toBe(201);
      expect((await call("POST", FENCED)).status).toBe(200);
    }));
});

describe("addresses", () => {
  test("a brand-new one applies at once, and one that a store's shard has or had needs force", () =>
    withStore({}, async ({ call, store }) => {
      const move = (id, url, query = "") => call("PATCH", `r/shards/${id}${query}`, { url });
      const [a, b, c] = store().shards;
      const swapped = store("", { shards: [{ ...a, url: b.url }, { ...b, url: a.url }, c] });
      expect(await call("PUT", "r", swapped)).toMatchObject(
        refusal(409, "large_move", /"a".*b\.test.*shard "b"/),
      );
      expect((await move("a", "http://a2.test")).status).toBe(200);
      expect(await move("b", "HTTP://A.test:80/")).toMatchObject(refusal(409, "large_move", /shard "a"/));
      expect(await move("a", a.url)).toMatchObject(refusal(409, "large_move", /earlier address/));
      await call("PUT", "s", storeSpec("s", "x"));
      expect(await move("c", "https://x.example.net")).toMatchObject(refusal(409, "large_move", /ring "s"/));
      expect((await move("a", a.url, "?force=true")).status).toBe(200);
    }));

  test("a rollback that drops a pin needs force", () =>
    withStore({ onUnpinned: "reject", pins: { acme: "a", bolt: "b" } }, async ({ call }) => {
      await call("PUT", "r/pins/core", { shard: "c" });
      expect(await call("POST", "r/rollback", { version: 1 })).toMatchObject(
        refusal(409, "large_move", /"core"/),
      );
      expect((await call("POST", "r/rollback?force=true", { version: 1 })).status).toBe(200);
    }));
});

test.each([{ writes: "majority" }, { writes: "all" }, { reads: "any" }, { replicas: 2 }])(
  "%o is staged",
  (fields) => {
    const rules = { replicas: 3, shardsReplicate: true, onUnpinned: "reject" };
    return withStore(rules, async ({ call, store }) => {
      expect((await call("PUT", "r?force=true", store("abc", { ...rules, ...fields }))).status).toBe(202);
    });
  },
);

describe.each([
  ["another seed", { seed: 2 }, "store_rehash"],
  ["a cache", { mode: "cache", seed: 1 }, "data_loss"],
])("a store becomes %s only if all of its data is given up", (_, fields, code) => {
  const expectGuarded = async (send: (query: string) => ReturnType<Sim["admin"]>) => {
    expect((await send("?dryRun&abandon=b")).body.needsAbandon).toEqual(["a", "c"]);
    expect(await send("?force=true&abandon=a,b")).toMatchObject(refusal(409, code, /abandon=a,b,c$/));
    expect(await send("?force=true&abandon=a,b,c,typo")).toMatchObject(
      refusal(400, "invalid_request", /"typo"/),
    );
    expect((await send("?force=true&abandon=a,b&abandon=c")).status).toBeLessThan(202);
  };

  test("by apply", () =>
    withStore({ seed: 1 }, async ({ call, store }) => {
      await expectGuarded((query) => call("PUT", `r${query}`, store("abc", fields)));
      expect((await call("GET", "r/versions")).body.versions[0].summary).toMatch(
        /gave up a \(all of its records\)/,
      );
    }));

  test("by deleting it first", () =>
    withStore({ seed: 1 }, async ({ call, store }) => {
      await call("DELETE", "r?force=true");
      await expectGuarded((query) => call("PUT", `r${query}`, store("abc", fields)));
    }));

  test.each(["rollback", "restore"])("by %s", (way) =>
    simulate(1, async (sim) => {
      const { call, store, backup, restore } = tools(sim);
      await call("PUT", "r", store("abc", fields));
      const early = await backup();
      await call("DELETE", "r?force=true&abandon=a,b,c");
      await call("PUT", "r", store("abc", { seed: 1 }));
      await expectGuarded((query) =>
        way === "restore" ? restore(early, query) : call("POST", `r/rollback${query}`, { version: 1 }),
      );
    }),
  );
});

describe("a deleted store", () => {
  test("keeps its routes from other rings, until its data is given up", () =>
    withStore(
      { keyless: ["*/up"], broadcast: { ...BROADCAST, routes: ["*/kv/flush"] } },
      async ({ call, cache, reach }) => {
        await call("PUT", "all", cache(["*/*"]));
        await call("DELETE", "r?force=true");
        expect([await reach(), await reach("/up"), await reach("/kv/flush")]).toEqual([503, 503, 503]);
        expect(await call("PUT", "heir", cache(["r.test/*"]))).toMatchObject(refusal(409, "large_move"));
        await call("PUT", "heir?force=true", cache(["r.test/*"]));
        expect(await reach()).toBe("z");
        await call("DELETE", "heir?force=true");
        expect(await reach()).toBe(503);
        expect(await call("DELETE", "r?force=true&abandon=a")).toMatchObject(refusal(409, "data_loss"));
        await call("DELETE", "r?force=true&abandon=a,b,c");
        expect(await reach()).toBe("z");
      },
    ));

  test.each(["apply", "rollback", "restore", "adopt", "a backup of the deletion", "100 more deletions"])(
    "comes back as it last was, with the difference staged: %s",
    (way) =>
      withStore({}, async ({ sim, call, store, cache, holders, backup, restore }) => {
        const early = await backup();
        await call("PUT", "r", store("abcd"));
        await call("POST", FENCED);
        const last = await holders();
        await call("DELETE", "r?force=true");
        const late = await backup();
        await sim.control.published();
        if (way === "adopt" || way.includes("backup")) sim.control.rewind();
        if (way === "adopt") await sim.admin("POST", "/v1/snapshot/adopt");
        if (way.includes("backup")) await restore(late);
        for (let i = 0; i <= 100 && way.includes("100"); i++) {
          await call("PUT", `c${i}`, cache(["c.test/*"]));
          await call("DELETE", `c${i}?force=true`);
        }

        if (way === "rollback") await call("POST", "r/rollback", { version: 1 });
        else if (way === "restore") await restore(early, "?force=true");
        else expect((await call("PUT", "r", store("abc"))).status).toBe(202);
        expect(await holders()).toEqual(last);
        expect((await call("GET", "r/status")).body.handoff.leaving).toEqual(["d"]);
      }),
  );
});

describe.each(["kept", "lost"])("with the state %s, an older backup", (state) => {
  const cells = { onUnpinned: "reject", pins: { acme: "a" } };
  const replicated = { replicas: 3, shardsReplicate: true };
  test.each([
    ["a pin", cells, ({ call }) => call("PUT", "r/pins/bolt", { shard: "b" })],
    ["a URL", {}, ({ call }) => call("PATCH", "r/shards/a", { url: "http://a2.test" })],
    [
      "quorums",
      replicated,
      ({ call, store }) => call("PUT", "r", store("abc", { ...replicated, writes: "all" })),
    ],
    ["a shard", {}, ({ call, store }) => call("PUT", "r", store("abcd"))],
  ])("takes back %s only by force, and then only stages that", (_, fields, change) =>
    withStore(fields, async (scene) => {
      const { sim, call, backup, restore } = scene;
      const live = async () => [(await call("GET", "r")).body.spec, (await call("GET", "r/pins")).body.pins];
      const [early, first] = [await backup(), await live()];
      if ((await change(scene)).status === 202) await call("POST", FENCED);
      const latest = await live();
      await sim.control.published();
      if (state === "lost") sim.control.rewind();

      expect(await restore(early)).toMatchObject(refusal(409, "large_move"));
      expect((await restore(early, "?force=true")).body.rings).toMatchObject([{ result: "staged" }]);
      expect(await live()).toEqual(latest);
      await call("POST", FENCED);
      expect(await live()).toEqual(first);
    }),
  );
});

test("an overwrite after a rewind leaves a store's keys where routers have them", () =>
  withStore({}, async ({ sim, call, store, holders }) => {
    await sim.control.published();
    const bookmark = sim.control.storage.bookmark();
    await call("PUT", "r", store("abcd"));
    await call("POST", FENCED);
    const last = await holders();
    await sim.control.published();
    sim.control.rewind(bookmark);
    expect((await sim.admin("POST", "/v1/snapshot/overwrite?force=true")).status).toBe(200);
    expect(await holders()).toEqual(last);
  }));

test("the backup of an earlier ring of this name is not taken for the newer, whatever its version", () =>
  withStore({ seed: 1 }, async ({ sim, call, store, holders, backup, restore }) => {
    await call("PUT", "r", store("abcd"));
    await call("POST", FENCED);
    const early = await backup();
    await sim.control.published();
    sim.control.rewind();
    sim.kv.set(null);
    await call("PUT", "r", store("ab", { seed: 1 }));
    const last = await holders();
    expect((await restore(early, "?force=true")).body.rings).toMatchObject([{ result: "staged" }]);
    expect(await holders()).toEqual(last);
  }));
