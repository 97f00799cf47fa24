// Tombstones expire by themselves, and a deleted key stays deleted afterwards.
import { expect, test } from "vitest";
import { QUORUMS, SINGLE } from "../../support/store/admin.ts";
import { onSmallRing } from "../../support/store/scene.ts";
import { imageOf } from "../../support/store/shard.ts";

const HOUR_MS = 3_600_000;

/** Each gives the control plane time for one round of expiry. */
async function passDays({ sim, sleep }, days: number) {
  for (let day = 0; day < days; day++) {
    await sim.control.outage(25 * HOUR_MS);
    await sleep(5_000);
  }
}

const tombstonesOn = (shards) =>
  Object.values(shards).map(({ disk }) => disk.records.filter(({ value }) => value === null).length);

test("tombstones go after a day, once every holder has had them, and live records stay", () =>
  onSmallRing("abc", QUORUMS, async (scene) => {
    const { shards, keys, readAll, writeAll, verify } = scene;
    const [deleted, kept] = [keys.slice(0, 4), keys.slice(4)];
    shards.c.kill();
    await writeAll(null, deleted);
    shards.c.start();
    await passDays(scene, 1);
    expect(tombstonesOn(shards)).toEqual([4, 4, 0]);
    await writeAll(null, [kept.pop()]);
    await passDays(scene, 1);
    expect(tombstonesOn(shards)).toEqual([1, 1, 1]);
    shards.a.kill();
    expect([await readAll(deleted), await readAll(kept)]).toEqual([[404], ["first"]]);
    shards.a.start();
    expect(await verify()).toMatchObject({ found: 0, unreachable: [] });
  }));

test("no tombstone goes while a holder that missed the delete is away", () =>
  onSmallRing("abc", QUORUMS, async (scene) => {
    const { shards, readAll, writeAll, verify } = scene;
    await passDays(scene, 1);
    shards.c.kill();
    await writeAll(null, ["k1"]);
    await passDays(scene, 3);
    expect(tombstonesOn(shards)).toEqual([1, 1, 0]);
    shards.c.start();
    await verify(true);
    expect(await readAll(["k1"])).toEqual([404]);
  }));

test("no tombstone goes while the holders cannot compare their records", () =>
  onSmallRing("abc", QUORUMS, async (scene) => {
    const { sim, shards, readAll, writeAll, verify } = scene;
    shards.c.kill();
    await writeAll(null);
    shards.c.start();
    await passDays(scene, 1);
    for (const shard of Object.values(shards)) {
      const { handler } = shard.host;
      shard.host.handler = (request) =>
        request.headers.get("ringway-call") === "pull"
          ? new Response(null, { status: 500 })
          : handler(request);
      void sim.clock.sleep(26 * HOUR_MS).then(() => Object.assign(shard.host, { handler }));
    }
    await passDays(scene, 1);
    expect(tombstonesOn(shards)).toEqual([12, 12, 0]);
    await sim.control.outage(HOUR_MS);
    await verify(true);
    expect(await readAll()).toEqual([404]);
  }));

test.each(["keeps its state", "is lost meanwhile"])(
  "a rewound disk brings back no key whose tombstone has gone, if the control plane %s",
  (what) =>
    onSmallRing("abc", QUORUMS, async (scene) => {
      const { sim, shards, keys, readAll, writeAll, backup, restore, verify } = scene;
      const old = imageOf(shards.a.disk);
      await writeAll(null, keys.slice(0, 4));
      await passDays(scene, 2);
      expect(tombstonesOn(shards)).toEqual([0, 0, 0]);
      if (what === "is lost meanwhile") {
        const saved = await backup();
        sim.control.rewind();
        await restore(saved);
      }
      shards.a.restartOn(old);
      expect(await verify(true)).toMatchObject({ unreachable: [] });
      expect([await readAll(keys.slice(0, 4)), await readAll(keys.slice(4))]).toEqual([[404], ["first"]]);
    }),
);

test("a shard that was removed while dead brings back no key whose tombstone has gone", () =>
  onSmallRing("abcd", QUORUMS, async (scene) => {
    const { shards, admin, add, readAll, writeAll, verify, settled } = scene;
    shards.d.kill();
    await admin("DELETE", "/shards/d");
    await settled();
    await writeAll(null);
    await passDays(scene, 2);
    expect([tombstonesOn(shards), shards.d.keys().length > 0]).toEqual([[0, 0, 0, 0], true]);
    shards.d.start();
    await add("d");
    await settled();
    await verify(true);
    expect(await readAll()).toEqual([404]);
  }));

test("a copy of a write from below the floor is refused, and a router with a slow clock still writes", () =>
  onSmallRing("abc", QUORUMS, async (scene) => {
    const { sim, shards, ask, put, writeAll } = scene;
    const { url, headers } = shards.a.served.findLast(({ method }) => method === "PUT");
    const key = url.split("/").at(-1);
    await writeAll(null, [key]);
    await passDays(scene, 2);
    const late = await shards.a.host.handler(new Request(url, { method: "PUT", headers, body: "late" }));
    expect([(await late.json()).code, shards.a.stored(key)]).toEqual(["stamp_too_old", undefined]);
    const slow = Object.assign(sim.router(), { skewMs: -100 * HOUR_MS });
    expect([await put(key, "slow", slow), await ask(key)]).toEqual([204, "slow"]);
  }));

test("after three replicas become one, a slow copy of a write does not undo a delete", () =>
  onSmallRing("abc", QUORUMS, async ({ shards: { c }, ask, put, change, keyHeldBy, sleep, settled }) => {
    await change(SINGLE, "?force=true");
    await settled();
    const key = await keyHeldBy("a");
    const { handler } = c.host;
    c.host.handler = (request) => sleep(request.method === "PUT" ? 500 : 0).then(() => handler(request));
    expect([await put(key, "second"), await ask(key, { method: "DELETE" })]).toEqual([204, 204]);
    await sleep(2_000);
    expect([c.log.includes(`PUT /kv/${key}`), await ask(key)]).toEqual([true, 404]);
  }));

test("a key that is written again while its tombstone is being deleted stays", () =>
  onSmallRing("abc", QUORUMS, async (scene) => {
    const { a } = scene.shards;
    await scene.writeAll(null, ["k1"]);
    await passDays(scene, 1);
    void a.once("beforeCall", "expire", () => {
      const { scan } = a.disk;
      a.disk.scan = async (...range) => {
        a.disk.scan = scan;
        const page = a.disk.scan(...range);
        await scene.put("k1", "again");
        await scene.sleep(100);
        return page;
      };
    });
    await passDays(scene, 1);
    expect(a.stored("k1")).toBe("again");
  }));

test("no tombstone goes while a holder has not heard of the floor, and so would take a late write", () =>
  onSmallRing("abc", QUORUMS, async (scene) => {
    await scene.writeAll(null, ["k1"]);
    scene.shards.c.beforeCall = (name) => name === "meet" && Promise.reject(new Error("lost"));
    await passDays(scene, 2);
    expect(tombstonesOn(scene.shards)).toEqual([1, 1, 1]);
  }));
