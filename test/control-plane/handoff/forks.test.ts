// Copies of one disk that a count of writes alone cannot tell apart.
import { expect, test } from "vitest";
import { MemoryStorage } from "../../../origin/index.ts";
import { onSmallRing } from "../../support/store/scene.ts";
import { imageOf, startShard } from "../../support/store/shard.ts";

test("an image put back under a running shard stops it, also once it has restarted", () =>
  onSmallRing("abc", {}, async ({ shards: { a }, ownedBy, readAll, writeAll, sleep, troubleOf }) => {
    const owned = await ownedBy("a");
    const image = imageOf(a.disk);
    await writeAll("second", owned);
    await sleep(1_500);
    a.disk.records.splice(0, Infinity, ...image.records);
    a.disk.saveState(image.state);
    await sleep(300);
    expect([await readAll(owned), await writeAll("lost", owned)]).toEqual([[503], [503]]);
    await sleep(9_000);
    expect(await troubleOf("a")).toMatch(/older than it was/);
    a.restartOn(a.disk);
    expect(await readAll(owned)).toEqual([503]);
  }));

test("shards restored together are found out though their marks catch up, and neither disk is taken for whole", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a, b }, readAll, writeAll, sleep, troubleOf, verify }) => {
    const images = [imageOf(a.disk), imageOf(b.disk)];
    const originals = [a.disk, b.disk];
    await writeAll("second");
    await sleep(9_000);
    const outage = sim.control.outage(20_000);
    for (const [i, shard] of [a, b].entries()) shard.restartOn(images[i]);
    for (let round = 0; round < 6; round++) await writeAll("forked").then(() => sleep(1_500));
    await outage;
    await sleep(10_000);
    expect(await readAll()).toEqual([503]);

    for (const [i, shard] of [a, b].entries()) shard.restartOn(originals[i]);
    await sleep(10_000);
    expect(await troubleOf("a")).toMatch(/two disks.*--abandon a/);
    await verify(true);
    expect(await readAll()).toEqual([503]);
    await verify(true, { abandon: ["a", "b"] });
    expect(await readAll()).toEqual(["second"]);
  }));

test("a standby on a copy asks its witnesses again before it ends a quiet time", () =>
  onSmallRing("abc", {}, async ({ sim, shards: { a }, ownedBy, readAll, writeAll, sleep }) => {
    const owned = await ownedBy("a");
    const standby = await startShard(sim, "a", "standby");
    standby.restartOn(imageOf(a.disk));
    void sim.control.outage(600_000);
    await readAll(owned);
    const asRouted = a.served.at(-1);
    const askStandby = async () =>
      (await standby.kit.handle(new Request(asRouted), () => new Response("old"))).status;
    expect(await askStandby()).toBe(200);
    await writeAll("second", owned);
    await sleep(6_000);
    expect(await askStandby()).toBe(503);
  }));

test("an empty disk is closed to a router from the ring's manual days, once it has been greeted", () =>
  onSmallRing("abc", { handoff: "manual" }, async (scene) => {
    const { shards, change, settled, ownedBy, readAll, sleep, stale } = scene;
    await change({ handoff: "auto" });
    await settled();
    await sleep(2_000);
    shards.a.restartOn(new MemoryStorage());
    await sleep(9_000);
    expect(await readAll(await ownedBy("a"), stale)).toEqual([503]);
  }));

test("a handoff to a shard with misplaced records needs them settled, or given up", () =>
  onSmallRing("ab", {}, async ({ shards: { a, b }, admin, keyHeldBy, verify, settled, ask }) => {
    const key = await keyHeldBy("a");
    const record = a.disk.records.find((one) => one.key === key);
    a.disk.remove([record]);
    b.disk.put([record]);
    expect((await verify(true)).unmended).toHaveLength(1);
    const refused = await admin("PUT", `/pins/${key}`, { shard: "b" });
    expect(refused).toMatchObject({ status: 409, body: { code: "data_loss" } });

    await verify(true, { rehome: ["b"] });
    expect((await admin("PUT", `/pins/${key}`, { shard: "b" })).status).toBe(202);
    await settled();
    expect(await ask(key)).toBe(key);
  }));

test.each(["moved", "given up"])("a handoff that meets misplaced records waits until they are %s", (way) =>
  onSmallRing("ab", {}, async (scene) => {
    const { shards, admin, keyHeldBy, verify, settled, ask, sleep, status } = scene;
    const key = await keyHeldBy("a");
    const record = shards.a.disk.records.find((one) => one.key === key);
    shards.b.disk.put([{ ...record, id: "only" }]);
    const remove = (query = "") => admin("DELETE", `/shards/a?force=true${query}`);
    expect((await remove()).status).toBe(202);
    await sleep(10_000);
    expect((await status()).handoff.error).toMatch(/misplaced records.*verify r --repair.*--abandon b/);
    expect(shards.b.stored(key, "only")).toBe(key);

    if (way === "moved") {
      await admin("POST", "/abort");
      await verify(true, { rehome: ["b"] });
    }
    expect((await remove(way === "moved" ? "" : "&abandon=b")).status).toBe(202);
    await settled();
    expect([await ask(key), await ask(`${key}/only`)]).toEqual([key, way === "moved" ? key : 404]);
  }),
);

test("verify is not clean while every holder of a slot is marked down", () =>
  onSmallRing("ab", { replicas: 2, writes: "majority" }, async ({ admin, verify }) => {
    await admin("PATCH", "/shards/a", { down: true });
    expect((await verify()).unreachable).toEqual([]);
    await admin("PATCH", "/shards/b", { down: true });
    expect((await verify()).unreachable.map(({ error }) => error).join()).toMatch(
      /shard up r a.*shard up r b/,
    );
  }));

test("a delete on a manual ring with replicas leaves a tombstone", () =>
  onSmallRing("ab", { handoff: "manual", replicas: 2, shardsReplicate: true }, async (scene) => {
    const key = await scene.keyHeldBy("a");
    await scene.writeAll(null, [key]);
    expect(scene.shards.a.disk.records.find((one) => one.key === key)).toMatchObject({ value: null });
  }));

test("a move to a new address does not overwrite a disk that is ahead of the old one", () =>
  onSmallRing(
    "a",
    {},
    async ({ sim, shards: { a }, admin, backup, restore, settled, writeAll, status, sleep }) => {
      const [image, before, snapshot] = [imageOf(a.disk), await backup(), sim.kv.value];
      const moved = await startShard(sim, "a", "moved");
      await admin("PATCH", "/shards/a", { url: moved.url });
      await settled();
      await writeAll("second");
      const records = [...moved.disk.records];
      sim.control.rewind();
      sim.kv.set(snapshot);
      a.restartOn(image);
      await restore(before);

      await admin("PATCH", "/shards/a", { url: moved.url });
      await sleep(10_000);
      expect((await status()).addressMoves[0].error).toMatch(
        /has writes that the old one lacks.*--abandon a/,
      );
      expect(moved.disk.records).toEqual(records);
    },
  ));

test("a move from a damaged disk to an empty one waits, and ends once the right disk is back", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, admin, status, sleep, expectIntact }) => {
    const right = a.disk;
    const moved = await startShard(sim, "a", "moved");
    a.restartOn(new MemoryStorage());
    await sleep(9_000);
    await admin("PATCH", "/shards/a", { url: moved.url });
    await sleep(5_000);
    expect((await status()).addressMoves[0].error).toMatch(/neither address has its records/);
    a.restartOn(right);
    await expectIntact();
  }));
