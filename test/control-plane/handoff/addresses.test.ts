// A shard of an automatic ring is given a new URL.
import { expect, test } from "vitest";
import { MemoryStorage } from "../../../origin/index.ts";
import { CONTROL } from "../../support/sim/control.ts";
import { QUORUMS } from "../../support/store/admin.ts";
import { onSmallRing } from "../../support/store/scene.ts";
import { imageOf, startShard } from "../../support/store/shard.ts";

/** Another host for shard a. */
async function newHost(sim, disk = new MemoryStorage()) {
  const host = await startShard(sim, "a", "a2");
  host.restartOn(disk);
  return host;
}

const urlOfA = async (spec) => (await spec()).shards.find(({ id }) => id === "a").url;

test("another name for the same process copies nothing, and needs no consent if the old name is gone", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, admin, spec, readAll, settled }) => {
    const url = sim.network.alias("alias", a.host);
    sim.network.serve("a").state = "refusing";
    expect((await admin("PATCH", "/shards/a", { url })).status).toBe(202);
    await settled();
    expect([await urlOfA(spec), await readAll()]).toEqual([expect.stringContaining(url), ["first"]]);
    expect(a.log.filter((call) => call === "refill" || call === "retire")).toEqual([]);
  }));

test.each(["an old copy of the disk", "an empty disk"])(
  "a host with %s gets what it lacks, the old one forwards, and a rollback brings all back",
  (kind) =>
    onSmallRing("ab", {}, async (scene) => {
      const { sim, shards, stale, admin, ask, ownedBy, readAll, writeAll, status, verify, settled } = scene;
      const { a } = shards;
      const [deleted, ...owned] = await ownedBy("a");
      const a2 = await newHost(sim, kind === "an empty disk" ? undefined : imageOf(a.disk));
      await writeAll(null, [deleted]);
      const written = a.once("beforeCall", "retire", async () => {
        expect((await status()).addressMoves).toMatchObject([{ shard: "a" }]);
        await writeAll("during the copy", owned);
      });
      expect((await admin("PATCH", "/shards/a", { url: a2.url })).status).toBe(202);
      await written;
      await settled();
      expect([await readAll(owned), await ask(deleted)]).toEqual([["during the copy"], 404]);
      a.restartOn(a.disk);
      expect(await writeAll("through the old host", owned, stale)).toEqual([204]);
      expect([await readAll(owned), a2.stored(owned[0])]).toEqual([
        ["through the old host"],
        "through the old host",
      ]);

      expect((await admin("POST", "/rollback?force=true", { version: 1 })).status).toBe(202);
      await settled();
      a2.kill();
      expect([await readAll(owned), await ask(deleted)]).toEqual([["through the old host"], 404]);
      expect(await verify()).toMatchObject({ found: 0, unreachable: [] });
    }),
);

test("a write that is running at the old host when it retires is copied", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, admin, ask, put, keyHeldBy, sleep, settled }) => {
    const key = await keyHeldBy("a");
    const { application } = a;
    a.application = (request, env) => sleep(3_000).then(() => application(request, env));
    const slow = put(key, "slow");
    await admin("PATCH", "/shards/a", { url: (await newHost(sim)).url });
    await settled();
    expect([await slow, await ask(key)]).toEqual([204, "slow"]);
  }));

test("a second process on the same storage takes over with no copy, and the first stops", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, stale, admin, ownedBy, readAll, writeAll, settled }) => {
    const a2 = await newHost(sim, a.disk);
    await admin("PATCH", "/shards/a", { url: a2.url });
    await settled();
    expect(await readAll()).toEqual(["first"]);
    expect(await writeAll("lost", await ownedBy("a"), stale)).toEqual([503]);
    expect(a2.log).not.toContain("refill");
  }));

test("with the old host dead the move needs abandon, and the old host is fenced when it comes back", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, stale, admin, ownedBy, readAll, writeAll, settled }) => {
    a.kill();
    const { url } = await newHost(sim, imageOf(a.disk));
    expect((await admin("PATCH", "/shards/a?force=true", { url })).body.code).toBe("data_loss");
    expect((await admin("PATCH", "/shards/a?abandon=a", { url })).status).toBe(202);
    await settled();
    expect(await readAll()).toEqual(["first"]);
    a.start();
    expect(await writeAll("lost", await ownedBy("a"), stale)).toEqual([503]);
  }));

test("an old host that stops answering after the call is waited for", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, admin, spec, sleep, status, expectIntact }) => {
    const a2 = await newHost(sim);
    void a2.once("beforeCall", "hello", () => sim.network.cut(CONTROL, "a"));
    expect((await admin("PATCH", "/shards/a", { url: a2.url })).status).toBe(202);
    await sleep(40_000);
    expect((await status()).addressMoves).toMatchObject([{ error: expect.stringContaining("--abandon a") }]);
    expect(await urlOfA(spec)).toContain(a.url);
    sim.network.heal();
    await expectIntact();
    expect(await urlOfA(spec)).toContain(a2.url);
  }));

test("a dead holder's new, empty host is refilled from the other holders", () =>
  onSmallRing("abc", QUORUMS, async ({ sim, shards: { a }, keys, admin, verify, settled }) => {
    a.kill();
    const a2 = await newHost(sim);
    await admin("PATCH", "/shards/a?abandon=a", { url: a2.url });
    await settled();
    expect(await verify()).toMatchObject({ found: 0, unreachable: [] });
    expect(a2.keys().sort()).toEqual(keys.toSorted());
  }));

test("an abort after the old host has retired puts it back into service", () =>
  onSmallRing(
    "ab",
    {},
    async ({ sim, shards: { a }, admin, spec, ownedBy, writeAll, sleep, expectIntact }) => {
      const a2 = await newHost(sim);
      const aborted = a.once("afterCall", "retire", () => admin("POST", "/abort"));
      await admin("PATCH", "/shards/a", { url: a2.url });
      await aborted;
      await sleep(1_000);
      await expectIntact();
      const owned = await ownedBy("a");
      expect([await urlOfA(spec), await writeAll("second", owned), a.stored(owned[0])]).toEqual([
        expect.stringContaining(a.url),
        [204],
        "second",
      ]);
    },
  ));

test.each([
  ["a2", "enrol"],
  ["a2", "refill"],
  ["a", "retire"],
])("the move survives a crash of the control plane after %s's %s", (name, call) =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, admin, spec, expectIntact }) => {
    const a2 = await newHost(sim);
    const crashed = { a, a2 }[name].once("afterCall", call, () => sim.control.crash());
    await admin("PATCH", "/shards/a", { url: a2.url });
    await crashed;
    await expectIntact();
    expect(await urlOfA(spec)).toContain(a2.url);
  }),
);

test.each(["after the move", "once the old host has retired"])(
  "a control plane that is lost %s finds the host that has every write",
  (when) =>
    onSmallRing("ab", {}, async (scene) => {
      const { sim, shards, keys, stale, admin, spec, readAll, writeAll, backup, restore, settled } = scene;
      const [saved, snapshot, a2] = [await backup(), sim.kv.value, await newHost(sim)];
      const isAfter = when === "after the move";
      const retired = shards.a.once("afterCall", "retire", () => isAfter || sim.control.rewind());
      await admin("PATCH", "/shards/a", { url: a2.url });
      await retired;
      if (isAfter) {
        await settled();
        await writeAll("second");
        sim.control.rewind();
      }
      sim.kv.set(snapshot);
      await restore(saved);
      await settled();
      expect(await urlOfA(spec)).toContain(isAfter ? a2.url : shards.a.url);
      expect(await readAll()).toEqual([isAfter ? "second" : "first"]);
      expect([await writeAll("third", keys, stale), await readAll()]).toEqual([[204], ["third"]]);
    }),
);

test("what was written to the new host on trial does not outrank the old host's records", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, admin, expectIntact }) => {
    const a2 = await newHost(sim, imageOf(a.disk));
    a2.disk.put([{ ...a.disk.records[0], stamp: "9", value: Uint8Array.of(0) }]);
    await admin("PATCH", "/shards/a", { url: a2.url });
    await expectIntact();
  }));

test("requests that wait for the new host are served by the old one if the move is aborted", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a }, admin, ownedBy, writeAll, readAll, sleep }) => {
    const [a2, owned] = [await newHost(sim), await ownedBy("a")];
    let writing: unknown;
    const aborted = a.once("afterCall", "retire", async () => {
      writing = writeAll("second", owned);
      await sleep(200);
      await admin("POST", "/abort");
    });
    await admin("PATCH", "/shards/a", { url: a2.url });
    await aborted;
    expect([await writing, await readAll(owned)]).toEqual([[204], ["second"]]);
  }));

test("a rollback to an old host does not take its copy of a key that was pinned away since for a stray", () =>
  onSmallRing("ab", {}, async ({ sim, admin, keyHeldBy, settled, expectIntact }) => {
    const key = await keyHeldBy("a");
    await admin("PATCH", "/shards/a", { url: (await newHost(sim)).url });
    await settled();
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await settled();
    await admin("PATCH", "/shards/a", { url: "http://a.test" });
    await settled();
    await admin("DELETE", `/pins/${key}`);
    await expectIntact();
  }));

test("a shard on a copy of another's old disk is not taken to have moved where that one did", () =>
  onSmallRing("ab", {}, async ({ sim, shards: { a, b }, admin, spec, backup, restore, settled }) => {
    await admin("PATCH", "/shards/a", { url: (await newHost(sim)).url });
    await settled();
    const [saved, before] = [await backup(), await spec()];
    b.restartOn(imageOf(a.disk));
    sim.control.rewind();
    await restore(saved);
    expect((await spec()).shards).toEqual(before.shards);
  }));
