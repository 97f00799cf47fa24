// Repair destroys neither a newer record nor the last copy, and brings back no deleted one.
import { expect, test } from "vitest";
import { MemoryStorage } from "../../../origin/index.ts";
import { QUORUMS, REPLICATING } from "../../support/store/admin.ts";
import { onSmallRing } from "../../support/store/scene.ts";
import { imageOf } from "../../support/store/shard.ts";

test.each(["restore", "adopt"])(
  "an empty owner is not mirrored onto its replicas after a lost state and %s",
  (way) =>
    onSmallRing(
      "abc",
      REPLICATING,
      async ({ sim, shards: { a }, backup, restore, sleep, verify, expectIntact }) => {
        // Stands in for the shards' own copying.
        await verify(true);
        const saved = await backup();
        a.restartOn(new MemoryStorage());
        sim.control.rewind();
        if (way === "restore") await restore(saved);
        else expect((await sim.admin("POST", "/v1/snapshot/adopt")).status).toBe(200);
        await sleep(5_000);
        await verify(true);
        await expectIntact();
      },
    ),
);

test.each([REPLICATING, QUORUMS])(
  "an owner restored from an old image takes the newer records (%o)",
  (rules) =>
    onSmallRing("abc", rules, async ({ shards, ask, put, ownedBy, readAll, writeAll, sleep, verify }) => {
      await verify(true);
      const [deleted, ...owned] = await ownedBy("a");
      const old = imageOf(shards.a.disk);
      await writeAll("second", owned);
      await writeAll(null, [deleted]);
      await put(`${owned[0]}/new`, "new");
      await verify(true);
      await sleep(1_500);
      shards.a.restartOn(old);
      await verify(true);
      expect([await readAll(owned), await ask(deleted)]).toEqual([["second"], 404]);
      for (const { stored } of Object.values(shards))
        expect([stored(owned[0]), stored(owned[0], "new"), stored(deleted)]).toEqual(["second", "new", null]);
    }),
);

test("a lost disk is not refilled from one holder of two, which may have missed writes", () =>
  onSmallRing("abc", QUORUMS, async ({ shards: { a, b, c }, readAll, writeAll, verify }) => {
    c.kill();
    await writeAll("second");
    c.start();
    b.kill();
    a.restartOn(new MemoryStorage());
    expect((await verify(true)).unreachable).toContainEqual({
      shard: "a",
      error: expect.stringContaining("bring back b"),
    });
    expect(await readAll()).toEqual([503]);
    b.start();
    await verify(true);
    b.kill();
    expect(await readAll()).toEqual(["second"]);
  }));

test("an owner is refilled only from all of its replicas, since any one may have its last writes", () =>
  onSmallRing("abc", REPLICATING, async ({ shards: { a, b }, ownedBy, readAll, verify }) => {
    const owned = await ownedBy("a");
    b.disk.put(a.disk.records);
    b.kill();
    a.restartOn(new MemoryStorage());
    await verify(true);
    expect(await readAll(owned)).toEqual([503]);
    b.start();
    await verify(true);
    expect(await readAll(owned)).toEqual(["first"]);
  }));

test("a write that only the lost disk had acknowledged so far still reaches a majority", () =>
  onSmallRing("abc", QUORUMS, async ({ sim, shards: { a, b, c }, ask, put, sleep, verify }) => {
    const [toB, toC] = [b.host.handler, c.host.handler];
    const isFromRouter = ({ method, headers }) => method === "PUT" && !headers.has("ringway-peer");
    const repaired = sleep(1_000).then(async () => {
      a.restartOn(new MemoryStorage());
      await verify(true);
    });
    b.host.handler = (request) => (isFromRouter(request) ? repaired.then(() => toB(request)) : toB(request));
    c.host.handler = (request) =>
      isFromRouter(request) ? new Response(null, { status: 500 }) : toC(request);
    expect(await put("k1", "second")).toBe(204);
    b.kill();
    expect(await ask("k1", {}, sim.router())).toBe("second");
  }));

test("an image from before the ring had tombstones brings back no deleted key", () =>
  onSmallRing("abc", {}, async ({ shards: { a }, change, ownedBy, readAll, writeAll, verify, settled }) => {
    const [owned, old] = [await ownedBy("a"), imageOf(a.disk)];
    await writeAll(null, owned);
    await change(QUORUMS, "?force=true");
    await settled();
    a.restartOn(old);
    expect(await verify(true)).toMatchObject({ unreachable: [] });
    expect(await readAll(owned)).toEqual([404]);
  }));

test("copies that a move by hand left are neither brought back nor deleted, until the operator says which", () =>
  onSmallRing("ab", { handoff: "manual" }, async (scene) => {
    const { shards, admin, ask, change, ownedBy, writeAll, verify, settled } = scene;
    const { a, b } = shards;
    const [deleted, kept] = await ownedBy("a");
    for (const key of [deleted, kept]) {
      await admin("PUT", `/pins/${key}`, { shard: "b" });
      b.disk.put(a.disk.records.filter((record) => record.key === key));
      await admin("POST", `/pins/${key}/commit?fenced=true`);
    }
    await change({ handoff: "auto" });
    await settled();
    await writeAll(null, [deleted]);
    expect((await verify(true)).unmended).toEqual([
      { shard: "a", error: expect.stringMatching(/--rehome a.*--abandon a/) },
    ]);
    expect([await ask(deleted), a.stored(deleted), a.stored(kept)]).toEqual([404, deleted, undefined]);
    expect(await verify(true, { abandon: ["a"] })).toMatchObject({ found: 1, unmended: [] });
    expect([await ask(deleted), await ask(kept), (await verify()).found]).toEqual([404, kept, 0]);
  }));

test("a misplaced record that is newer than its holder's stays", () =>
  onSmallRing("ab", {}, async ({ shards: { a, b }, ask, verify }) => {
    const [record] = a.disk.records;
    b.disk.put([{ ...record, stamp: `${record.stamp}0`, value: new TextEncoder().encode("newer") }]);
    expect((await verify(true)).unmended).toMatchObject([{ shard: "b" }]);
    expect([await ask(record.key), b.stored(record.key)]).toEqual([record.key, "newer"]);
    await verify(true, { rehome: ["b"] });
    expect([await ask(record.key), b.stored(record.key)]).toEqual(["newer", undefined]);
  }));

test("the only copy of a key that a move by hand forgot is kept, though its shard knows of the pin", () =>
  onSmallRing("ab", { handoff: "manual" }, async ({ admin, ask, change, keyHeldBy, verify, settled }) => {
    const key = await keyHeldBy("a");
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await admin("POST", `/pins/${key}/commit?fenced=true`);
    await change({ handoff: "auto" });
    await settled();
    expect((await verify(true)).unmended).toMatchObject([{ shard: "a" }]);
    await verify(true, { rehome: ["a"] });
    expect(await ask(key)).toBe(key);
  }));

test("a check, and a dry run of a repair, change nothing", () =>
  onSmallRing("abc", QUORUMS, async ({ shards: { a }, admin, verify }) => {
    const [missing] = a.disk.records.splice(0, 1);
    expect((await verify()).findings).toContainEqual(expect.objectContaining({ key: missing.key }));
    let cursor: unknown;
    do cursor = (await admin("POST", "/verify?repair=true&dryRun=true", { cursor })).body.cursor;
    while (cursor);
    expect(a.stored(missing.key)).toBeUndefined();
  }));

test.each(["?repair=true&abandon=z", "?repair=true&rehome=z", "?abandon=a"])("verify%s is refused", (query) =>
  onSmallRing("a", {}, async ({ admin }) => {
    expect((await admin("POST", `/verify${query}`, {})).status).toBe(400);
  }),
);

test("two empty disks do not vouch for each other", () =>
  onSmallRing("ab", { ...REPLICATING, replicas: 2 }, async ({ shards, admin, readAll, verify, settled }) => {
    await admin("POST", "/shards/b/demote?force=true");
    await settled();
    for (const shard of Object.values(shards)) shard.restartOn(new MemoryStorage());
    await verify(true);
    await verify(true);
    expect(await readAll()).toEqual([503]);
  }));
