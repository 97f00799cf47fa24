// A shard is a disk and one process, not just an id.
import { expect, test } from "vitest";
import { MemoryStorage } from "../../../origin/index.ts";
import { CONTROL } from "../../support/sim/control.ts";
import { onSmallRing } from "../../support/store/scene.ts";
import { imageOf, startShard } from "../../support/store/shard.ts";

test.each(["empty", "rewound", "swapped"])(
  "a disk that is %s serves nothing until the right one is back",
  (kind) =>
    onSmallRing(
      "abc",
      {},
      async ({ shards: { a, b }, ownedBy, readAll, writeAll, sleep, verify, troubleOf }) => {
        const owned = await ownedBy("a");
        const right = a.disk;
        const wrong = { empty: new MemoryStorage(), rewound: imageOf(a.disk), swapped: imageOf(b.disk) }[
          kind
        ];
        await writeAll("second", owned);
        await sleep(1_500);
        a.restartOn(wrong);
        expect([await readAll(owned), await writeAll("lost", owned)]).toEqual([[503], [503]]);
        await sleep(9_000);
        expect(await troubleOf("a")).toMatch(/serves nothing.*own disk back.*ringway verify r --repair/);
        for (const repair of [true, false])
          expect((await verify(repair)).unreachable).toContainEqual(expect.objectContaining({ shard: "a" }));
        expect(await readAll(owned)).toEqual([503]);

        a.restartOn(right);
        await sleep(4_000);
        expect([await readAll(owned), await troubleOf("a")]).toEqual([["second"], undefined]);
        expect(await verify()).toMatchObject({ found: 0, unreachable: [] });
      },
    ),
);

test("witnesses alone stop a rewound disk, and confirm a sound one", () =>
  onSmallRing("abc", {}, async ({ sim, shards: { a, c }, ownedBy, readAll, writeAll, sleep }) => {
    const owned = await ownedBy("a");
    const [right, old] = [a.disk, imageOf(a.disk)];
    void sim.control.outage(600_000);
    await writeAll("second", owned);
    await sleep(1_500);
    c.kill();
    a.restartOn(old);
    expect(await readAll(owned)).toEqual([503]);
    a.restartOn(right);
    expect(await readAll(owned)).toEqual(["second"]);
  }));

test("one witness of three is too few, since it may be the one that missed the news", () =>
  onSmallRing("abcd", {}, async ({ sim, shards: { a }, ownedBy, readAll, writeAll, sleep }) => {
    const owned = await ownedBy("a");
    const old = imageOf(a.disk);
    void sim.control.outage(600_000);
    sim.network.cut("a", "b");
    await writeAll("second", owned);
    await sleep(3_000);
    sim.network.heal();
    for (const id of "cd") sim.network.cut("a", id);
    a.restartOn(old);
    expect(await readAll(owned)).toEqual([503]);
  }));

test("the control plane alone stops a rewound disk, and confirms a sound one", () =>
  onSmallRing("a", {}, async ({ shards: { a }, admin, readAll, sleep, settled }) => {
    const [right, old] = [a.disk, imageOf(a.disk)];
    await admin("PUT", "/pins/k1", { shard: "a" });
    await settled();
    await sleep(4_000);
    a.restartOn(old);
    expect(await readAll()).toEqual([503]);
    a.restartOn(right);
    await sleep(4_000);
    expect(await readAll()).toEqual(["first"]);
  }));

test("an image from before a reshard gives no key a second writer, and abandon gets the ring going", () =>
  onSmallRing("ab", {}, async (scene) => {
    const { shards, stale, admin, add, ownedBy, readAll, writeAll, verify, settled } = scene;
    const { a } = shards;
    const [before, old] = [await ownedBy("a"), imageOf(a.disk)];
    await add("c");
    await settled();
    const moved = (await ownedBy("c")).filter((key) => before.includes(key));
    a.restartOn(old);
    expect(await writeAll("lost", moved, stale)).toEqual([503]);
    await verify(true, { abandon: ["a"] });
    expect([await writeAll("second", moved), await writeAll("lost", moved, stale)]).toEqual([[204], [503]]);
    expect(await readAll(moved)).toEqual(["second"]);
    await admin("DELETE", "/shards/c");
    await settled();
    expect(await readAll(moved)).toEqual(["second"]);
    expect(await verify()).toMatchObject({ found: 0, unreachable: [] });
  }));

test("an image from before a shard gained keys answers 503 for them until they are given up", () =>
  onSmallRing("ab", {}, async ({ shards: { a }, admin, ownedBy, readAll, writeAll, verify, settled }) => {
    const [kept, gained, old] = [await ownedBy("a"), await ownedBy("b"), imageOf(a.disk)];
    await admin("DELETE", "/shards/b?force=true");
    await settled();
    a.restartOn(old);
    await verify(true);
    expect(await readAll(gained)).toEqual([503]);
    await verify(true, { abandon: ["a"] });
    expect([await readAll(kept), await writeAll("second", gained)]).toEqual([["first"], [204]]);
  }));

test("the disk that was given up cannot come back over what was written since", () =>
  onSmallRing("ab", {}, async ({ shards: { a }, ownedBy, readAll, writeAll, verify, sleep }) => {
    const [owned, first] = [await ownedBy("a"), a.disk];
    a.restartOn(new MemoryStorage());
    await verify(true, { abandon: ["a"] });
    expect(await writeAll("second", owned)).toEqual([204]);
    await sleep(1_500);
    a.restartOn(first);
    expect(await readAll(owned)).toEqual([503]);
  }));

test("a receiver that loses its disk acknowledges nothing, and repair salvages the source's copy", () =>
  onSmallRing("ab", {}, async ({ shards: { a, b }, admin, ask, keyHeldBy, sleep, verify }) => {
    const key = await keyHeldBy("a");
    const lost = b.once("beforeCall", "commit", () => b.restartOn(new MemoryStorage()));
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await lost;
    await sleep(20_000);
    await verify(true);
    expect([a.stored(key), await ask(key)]).toEqual([key, 503]);
    await verify(true, { abandon: ["b"] });
    expect([await ask(key), b.stored(key), a.stored(key)]).toEqual([key, key, undefined]);
  }));

test("a receiver that loses its disk between the copy and the vote gets no commit", () =>
  onSmallRing("a", {}, async ({ start, add, expectIntact }) => {
    const b = await start("b");
    const lost = b.once("beforeCall", "prepare", () => b.restartOn(new MemoryStorage()));
    await add("b");
    await lost;
    await expectIntact();
    expect(b.keys()).not.toEqual([]);
  }));

test("a drained shard that restarts empty rejoins by itself, and can be given weight", () =>
  onSmallRing("ab", {}, async ({ shards: { b }, admin, readAll, settled, expectIntact }) => {
    await admin("PATCH", "/shards/b?force=true", { weight: 0 });
    await expectIntact();
    b.restartOn(new MemoryStorage());
    expect((await admin("PATCH", "/shards/b?force=true", { weight: 1 })).status).toBe(202);
    await settled();
    expect([await readAll(), b.keys().length > 0]).toEqual([["first"], true]);
  }));

test("a disk is refilled during a handoff that waits for it", () =>
  onSmallRing("abc", { replicas: 3, writes: "all", reads: "any" }, async (scene) => {
    const { shards, add, sleep, status, verify, expectIntact } = scene;
    shards.a.restartOn(new MemoryStorage());
    await add("d");
    await sleep(5_000);
    expect((await status()).handoff.error).toContain('"ringway verify r --repair"');
    expect((await verify(true)).findings).toContainEqual(
      expect.objectContaining({ shard: "a", problem: "disk" }),
    );
    await expectIntact();
  }));

test("of two processes on one storage, the one that missed a handoff takes no write", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a, b }, admin, ask, put, keyHeldBy, sleep, settled }) => {
    const key = await keyHeldBy("a");
    const twin = await startShard(sim, "a", "twin");
    twin.restartOn(a.disk);
    const first = a.host.handler;
    a.host.handler = (request) => (request.headers.has("ringway-call") ? first : twin.host.handler)(request);
    expect(await put(key, "at the twin")).toBe(204);
    await sleep(9_000);
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await settled();
    expect(await put(key, "lost")).toBe(503);
    expect([await ask(key), b.stored(key)]).toEqual(["at the twin", "at the twin"]);
  }));

test("the operator is told that two processes have used one storage", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, sleep, status }) => {
    const twin = await startShard(sim, "a", "twin");
    twin.restartOn(a.disk);
    await twin.kit.run(a.disk.records[0], () => {});
    await sleep(65_000);
    expect((await status()).warnings).toEqual([expect.stringMatching(/^Two processes .* shard a/)]);
  }));

test("a write that was running when another process took the storage is not acknowledged", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, keyHeldBy, put, sleep }) => {
    const key = await keyHeldBy("a");
    sim.network.cut(CONTROL, "a");
    const { application } = a;
    a.application = (request, env) => sleep(1_000).then(() => application(request, env));
    const slow = put(key, "slow");
    await sleep(100);
    const twin = await startShard(sim, "a", "twin");
    twin.restartOn(a.disk);
    await twin.kit.run(a.disk.records[0], () => {});
    expect(await slow).toBe(503);
  }));

test("a handoff loses no write that a process acknowledged just before it saw that it was displaced", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a, b }, admin, ask, keyHeldBy, sleep, settled }) => {
    const key = await keyHeldBy("a");
    const record = a.disk.records.find((one) => one.key === key);
    const twin = await startShard(sim, "a", "twin");
    twin.restartOn(a.disk);
    a.host.latencyMs = b.host.latencyMs = 1;
    const write = (value: string) =>
      twin.kit.run(record, (access) =>
        a.disk.put([{ ...record, stamp: access.stamp(), value: new TextEncoder().encode(value) }]),
      );
    await write("before");
    const late = sleep(150).then(() => write("late"));
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await Promise.all([late, settled()]);
    expect(await ask(key)).toBe("late");
  }));
