// Handoffs with one replica, on the simulated platform.
import { expect, test } from "vitest";
import { simulateHandoffs } from "../../long/handoff-simulation.ts";
import { RING_PATH, STORE } from "../../support/store/admin.ts";
import { simulateFleet } from "../../support/store/fleet.ts";
import { KEYS, onRing, staleRouter } from "../../support/store/scene.ts";

test.each([1, 2, 3, 4])("random changes under random faults lose nothing (seed %i)", simulateHandoffs);

test("a new ring is published only once its shards are enrolled, and status says what is in the way", () =>
  simulateFleet(1, async ({ start, status }, sim) => {
    const plain = sim.network.serve("b");
    await sim.admin("PUT", RING_PATH, {
      ...STORE,
      shards: [(await start("a")).spec, { id: "b", url: plain.url }],
    });
    await sim.clock.sleep(5_000);
    const kitErrors = [{ shard: "b", error: expect.stringContaining("not from the origin kit") }];
    expect(await status()).toMatchObject({ publishedVersion: null, kitErrors });
    await start("b");
    await sim.clock.until("it is published", async () => (await status()).publishedVersion);
    expect((await status()).kitErrors).toEqual([]);
  }));

test("a key is readable throughout its move, and one deleted after it was copied never comes back", () =>
  onRing("a", {}, async ({ sim, shards, start, admin, ask, stale, status, settled }) => {
    const b = await start("b");
    const deleted: string[] = [];
    b.beforeCall = async (name) => {
      for (const key of KEYS.slice(0, 3)) if (name !== "commit") expect(await ask(key, {}, stale)).toBe(key);
      const copied =
        name === "prepare" ? b.keys().filter((key) => shards.a!.keys().includes(key) && key > "k3") : [];
      for (const key of copied) if ((await ask(key, { method: "DELETE" }, stale)) === 204) deleted.push(key);
    };
    expect((await admin("PUT", "/shards/b", { url: b.url })).status).toBe(202);
    expect((await status()).handoff).toMatchObject({ slotsDone: 0, slotsTotal: 2048, timeLeftMs: null });
    const midway = await sim.clock.until("some has moved", async () => {
      const { handoff } = await status();
      return handoff.slotsDone > 1024 && handoff;
    });
    expect(Math.min(midway.bytes, midway.timeLeftMs)).toBeGreaterThan(0);
    await settled();
    expect(deleted.length).toBeGreaterThan(0);
    for (const key of KEYS) expect(await ask(key)).toBe(deleted.includes(key) ? 404 : key);
    expect([...shards.a!.keys(), ...b.keys()].sort()).toEqual(
      KEYS.filter((key) => !deleted.includes(key)).sort(),
    );
    expect((await status()).kitErrors).toEqual([]);
  }));

test("a source that has voted serves nothing until it hears the decision, across a restart too", () =>
  onRing("ab", {}, async ({ sim, shards: { a, b }, admin, ask, stale, keyHeldBy, expectIntact }) => {
    const key = await keyHeldBy("a");
    const voted = new Promise((resolve) => {
      a!.afterCall = (name) => name === "prepare" && resolve(void sim.control.outage(20_000));
    });
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await voted;
    a!.afterCall = undefined;
    a!.kill();
    a!.start();
    expect(await ask(key, {}, stale)).toBe(503);
    expect(await ask(key, { method: "PUT", body: "late" }, stale)).toBe(503);
    await sim.clock.sleep(20_000);
    await expectIntact();
    expect([a!.keys().includes(key), b!.keys().includes(key)]).toEqual([false, true]);
  }));

test("the new owner hears a commit first, and the old copy stays until it has acknowledged it", () =>
  onRing("ab", {}, async ({ sim, shards: { a, b }, admin, keyHeldBy, expectIntact }) => {
    const key = await keyHeldBy("a");
    b!.beforeCall = (name) => {
      if (name !== "commit" || b!.log.filter((call) => call === name).length > 1) return;
      expect(a!.log).not.toContain("commit");
      b!.kill();
    };
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await sim.clock.sleep(30_000);
    expect([a!.log.includes("commit"), a!.keys().includes(key)]).toEqual([true, true]);
    b!.start();
    await sim.clock.until("the old copy is gone", () => !a!.keys().includes(key));
    await expectIntact();
  }));

test("work that is running holds up the vote, and what it writes is moved", () =>
  onRing("ab", {}, async ({ sim, shards: { a }, admin, ask, keyHeldBy, settled }) => {
    const key = await keyHeldBy("a");
    const record = a!.disk.records.find((one) => one.key === key)!;
    const slow = a!.kit.run(record, async (access) => {
      await sim.clock.sleep(4_000);
      a!.disk.put([
        { ...record, id: "more", stamp: access.stamp()!, value: new TextEncoder().encode("slow") },
      ]);
    });
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await Promise.all([slow, settled()]);
    expect(await ask(`${key}/more`)).toBe("slow");
    await expect(a!.kit.run(record, () => {})).rejects.toThrow("does not hold");
  }));

test("a pinned key stays behind when its slot moves, and follows once it is unpinned", () =>
  onRing("ab", {}, async ({ shards, admin, add, keyHeldBy, expectIntact }) => {
    const key = await keyHeldBy("a");
    await add("c", { weight: 0 });
    expect((await admin("PUT", `/pins/${key}`, { shard: "c" })).status).toBe(202);
    await expectIntact();
    await admin("DELETE", "/shards/a?force=true");
    await expectIntact();
    expect(shards.c!.keys()).toEqual([key]);
    await admin("DELETE", `/pins/${key}`);
    await expectIntact();
    expect(shards.b!.keys()).toHaveLength(KEYS.length);
  }));

test("a spec can add a shard and pin a key to it at once", () =>
  onRing("a", {}, async ({ shards, start, admin, expectIntact }) => {
    const cell = { ...(await start("b")).spec, weight: 0 };
    expect(
      (await admin("PUT", "", { ...STORE, shards: [shards.a!.spec, cell], pins: { k1: "b" } })).status,
    ).toBe(202);
    await expectIntact();
    expect(shards.b!.keys()).toEqual(["k1"]);
  }));

test("an abort midway leaves a whole ring, and a rollback moves the data back", () =>
  onRing("abc", {}, async ({ sim, shards, admin, add, status, expectIntact }) => {
    await add("d");
    await sim.clock.until(
      "half has moved",
      async () => (await status()).handoff.slotsDone >= 512,
      60_000,
      20,
    );
    await admin("POST", "/abort");
    await expectIntact();
    expect((await status()).shards[3].share).toBeLessThan(0.25);
    expect(shards.d!.keys()).not.toEqual([]);
    await admin("POST", "/rollback", { version: 1 });
    await expectIntact();
    expect(shards.d!.keys()).toEqual([]);
  }));

test("a shard forwards to a peer's new URL, base path included, and keeps its own token to itself", () =>
  onRing("abc", {}, async ({ sim, shards, admin, add, expectIntact }) => {
    await add("d");
    await expectIntact();
    shards.d!.relocate("elsewhere");
    await admin("PATCH", "/shards/d", { url: shards.d!.url });
    await sim.clock.sleep(2_000);
    await expectIntact();
    const forwarded = shards.d!.served.filter(({ headers }) => headers.has("ringway-peer"));
    expect(forwarded.at(-1)!.url).toMatch(/^http:\/\/elsewhere\.test\/base\/kv\/k\d+$/);
    expect(forwarded.filter(({ headers }) => headers.has("ringway-token"))).toEqual([]);
  }));

test("keys survive a doubling of the table", () =>
  onRing("abc", {}, async ({ admin, add, expectIntact }) => {
    await add("d", { weight: 0.03 });
    await expectIntact();
    expect((await admin("GET", "/table")).body.slotBits).toBeGreaterThan(12);
  }));

test("a ring placed as nginx places it can grow, and then adopt the balanced placement", () =>
  onRing("abc", { placement: "nginx" }, async ({ admin, add, expectIntact }) => {
    await add("d");
    await expectIntact();
    const { spec } = (await admin("GET", "")).body;
    expect((await admin("PUT", "?force=true", { ...spec, placement: "balanced" })).status).toBe(202);
    await expectIntact();
  }));

test("kit shards serve a manual ring, which can turn automatic, back, and automatic again", () =>
  onRing(
    "ab",
    { handoff: "manual" },
    async ({ sim, shards, admin, ask, put, keyHeldBy, settled, verify }) => {
      const switchTo = async (handoff: string) => {
        await admin("PUT", "", { ...(await admin("GET", "")).body.spec, handoff });
        await settled();
      };
      await switchTo("auto");
      const key = await keyHeldBy("a");
      await admin("PUT", `/pins/${key}`, { shard: "b" });
      await settled();
      expect([await put(key, "moved"), await ask(key)]).toEqual([204, "moved"]);

      await switchTo("manual");
      await admin("PUT", `/pins/${key}`, { shard: "a" });
      const records = shards.b!.disk.records.filter((record) => record.key === key);
      shards.a!.disk.put(records);
      shards.b!.disk.remove(records);
      await admin("POST", `/pins/${key}/commit?fenced=true`);
      await settled();
      expect(await ask(key)).toBe("moved");

      await switchTo("auto");
      expect(await ask(key, {}, staleRouter(sim))).toBe("moved");
      expect(await verify()).toMatchObject({ records: KEYS.length, found: 0 });
    },
  ));
