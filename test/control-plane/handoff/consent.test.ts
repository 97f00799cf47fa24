// A handoff goes on without a shard only where that is safe, or where the operator has named it.
import { expect, test } from "vitest";
import { CONTROL } from "../../support/sim/control.ts";
import { QUORUMS, REPLICATING } from "../../support/store/admin.ts";
import { onSmallRing } from "../../support/store/scene.ts";

test("force for a large move does not give up a shard that is restarting", () =>
  onSmallRing("ab", {}, async ({ shards: { a }, start, change, expectIntact }) => {
    const shards = [(await start("c")).spec];
    a.kill();
    expect((await change({ shards }, "?force=true&dryRun=true")).body).toMatchObject({
      needsAbandon: ["a"],
      plan: { lost: [{ shard: "a", detail: expect.stringContaining("only copy") }] },
    });
    expect((await change({ shards }, "?force=true")).body).toMatchObject({
      code: "data_loss",
      detail: expect.stringContaining("abandon=a"),
    });
    a.start();
    expect((await change({ shards }, "?force=true")).status).toBe(202);
    await expectIntact();
  }));

test("naming a shard that answers gives up nothing, even if it then stops", () =>
  onSmallRing("abc", {}, async ({ shards: { a }, admin, sleep, status, expectIntact }) => {
    expect((await admin("DELETE", "/shards/a?abandon=a")).status).toBe(202);
    a.kill();
    await sleep(10_000);
    expect((await status()).handoff.error).toContain("--abandon a");
    a.start();
    await expectIntact();
  }));

test("a change that waits says how to get out, and repeating it with abandon ends it", () =>
  onSmallRing("abc", {}, async ({ shards: { a }, keys, admin, ownedBy, readAll, sleep, status, settled }) => {
    const lost = await ownedBy("a");
    await admin("DELETE", "/shards/a");
    a.kill();
    await sleep(10_000);
    expect((await status()).handoff.error).toMatch(/^shard a: .*"ringway abort r".*--abandon a/);
    expect((await admin("DELETE", "/shards/a?abandon=a")).status).toBe(202);
    await settled();
    expect(await readAll(lost)).toEqual([404]);
    expect(await readAll(keys.filter((key) => !lost.includes(key)))).toEqual(["first"]);
    expect(JSON.stringify((await admin("GET", "/versions")).body)).toMatch(/gave up.*only copy/);
  }));

test("an owner that only the control plane cannot reach is not demoted behind its back", () =>
  onSmallRing("abc", REPLICATING, async ({ sim, stale, admin, ownedBy, readAll, writeAll, settled }) => {
    const owned = await ownedBy("a");
    sim.network.cut(CONTROL, "a");
    expect((await admin("POST", "/shards/a/demote?force=true")).body.code).toBe("data_loss");
    expect(await writeAll("second", owned, stale)).toEqual([204]);
    sim.network.heal();
    expect((await admin("POST", "/shards/a/demote")).status).toBe(202);
    await settled();
    expect(await readAll(owned)).toEqual(["second"]);
  }));

test("an abandoned owner that is still running learns of it from its witnesses, and stops", () =>
  onSmallRing("abc", {}, async ({ sim, stale, admin, ownedBy, writeAll, sleep, settled }) => {
    const owned = await ownedBy("a");
    sim.network.cut(CONTROL, "a");
    await admin("DELETE", "/shards/a?abandon=a");
    await settled();
    await writeAll("given up", owned, stale);
    await sleep(1_500);
    expect(await writeAll("refused", owned, stale)).toEqual([503]);
  }));

test.each(["reaches no peer", "finds the control plane restored", "finds the control plane lost"])(
  "an abandoned only copy serves no stale router when it restarts and %s",
  (what) =>
    onSmallRing("abc", {}, async (scene) => {
      const { sim, shards, stale, admin, ownedBy, readAll, writeAll, backup, restore, settled } = scene;
      const owned = await ownedBy("a");
      shards.a.kill();
      await admin("DELETE", "/shards/a?abandon=a");
      await settled();
      sim.network.cut(CONTROL, "a");
      const saved = await backup();
      if (what.endsWith("lost")) sim.control.rewind();
      if (what === "reaches no peer") for (const id of "bc") sim.network.cut("a", id);
      else await restore(saved);
      shards.a.start();
      expect(await writeAll("lost", owned, stale)).toEqual([503]);
      sim.network.heal();
      sim.network.cut(CONTROL, "a");
      expect(await readAll(owned, stale)).toEqual([503]);
    }),
);

test("with quorums, one dead holder of three needs no consent, and two do", () =>
  onSmallRing("abcd", QUORUMS, async ({ shards: { a, b }, admin }) => {
    const needs = async () => (await admin("DELETE", "/shards/a?dryRun=true")).body.needsAbandon;
    a.kill();
    expect(await needs()).toEqual([]);
    b.kill();
    expect(await needs()).toEqual(["a"]);
  }));

test("a staged change stops when a second holder dies, since the third may have missed writes", () =>
  onSmallRing("abc", QUORUMS, async (scene) => {
    const { shards, start, change, readAll, writeAll, sleep, status, settled } = scene;
    const { a, b, c } = shards;
    c.kill();
    expect(await writeAll("second")).toEqual([204]);
    c.start();
    const d = await start("d");
    expect((await change({ shards: [b.spec, c.spec, d.spec] })).status).toBe(202);
    a.kill();
    b.kill();
    await sleep(15_000);
    expect((await status()).handoff).toMatchObject({
      slotsDone: 0,
      error: expect.stringContaining("--abandon"),
    });
    b.start();
    await settled();
    b.kill();
    expect(await readAll()).toEqual(["second"]);
  }));

test("where reads go to any holder, a stopped one must be named, and then gives no old value", () =>
  onSmallRing("abcd", { replicas: 3, writes: "all", reads: "any" }, async (scene) => {
    const { sim, shards, keys, stale, admin, readAll, writeAll, settled } = scene;
    shards.c.kill();
    expect((await admin("DELETE", "/shards/c?force=true")).body.code).toBe("data_loss");
    await admin("DELETE", "/shards/c?abandon=c");
    await settled();
    expect(await writeAll("second")).toEqual([204]);
    sim.network.cut(CONTROL, "c");
    shards.c.start();
    shards.c.log.length = 0;
    for (let i = 0; i < 2; i++) expect(await readAll(keys, stale)).toEqual(["second"]);
    expect(shards.c.log).toContainEqual(expect.stringMatching(/^GET/));
  }));

test("a dead replica that is not the owner needs no consent, where only the owner serves", () =>
  onSmallRing("abc", { ...REPLICATING, replicas: 2 }, async ({ shards: { a }, admin, readAll, settled }) => {
    await admin("POST", "/shards/a/demote");
    await settled();
    a.kill();
    expect((await admin("DELETE", "/shards/a?force=true")).status).toBe(202);
    await settled();
    expect(await readAll()).toEqual(["first"]);
  }));

test("a ring goes back to manual only with every holder sound, and its shards then serve any key", () =>
  onSmallRing("ab", {}, async ({ shards: { a }, admin, change, keyHeldBy, put, sim, readAll, settled }) => {
    const key = await keyHeldBy("b");
    a.kill();
    expect((await change({ handoff: "manual" }, "?force=true")).body.code).toBe("data_loss");
    a.start();
    await sim.clock.until(
      "it is taken",
      async () => (await change({ handoff: "manual" })).status === 200,
      10_000,
    );
    await settled();
    expect(await readAll()).toEqual(["first"]);
    await admin("PUT", `/pins/${key}`, { shard: "a" });
    await admin("POST", `/pins/${key}/commit?fenced=true`);
    await settled();
    expect([await put(key, "by hand", sim.router()), a.stored(key)]).toEqual([204, "by hand"]);
  }));

test("a router from before the last handoff is still forwarded once the ring is manual", () =>
  onSmallRing("ab", {}, async ({ shards: { b }, admin, change, keyHeldBy, put, sleep, settled }) => {
    const key = await keyHeldBy("a");
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await settled();
    expect((await change({ handoff: "manual" })).status).toBe(200);
    await sleep(2_000);
    expect([await put(key, "forwarded"), b.stored(key)]).toEqual([204, "forwarded"]);
  }));
