// Every handoff ends, or says why it cannot.
import { expect, test } from "vitest";
import { CHANGES_MAX } from "../../../origin/transfer/change-log.ts";
import { QUORUMS } from "../../support/store/admin.ts";
import { onSmallRing } from "../../support/store/scene.ts";

const bytesOf = (text: string) => new TextEncoder().encode(text);

/** Shard a has a key with many records, which `move` pins to b. */
const onTenant = (count: number, size: number, play) =>
  onSmallRing("ab", {}, async (scene) => {
    const { disk } = scene.shards.a;
    const [record] = disk.records;
    const value = new Uint8Array(size);
    disk.put(Array.from({ length: count }, (_, i) => ({ ...record, id: `${1_000_000 + i}`, value })));
    const move = () => scene.admin("PUT", `/pins/${record.key}`, { shard: "b" });
    await play({ ...scene, ...scene.shards, record, key: record.key, move });
  });

test("a batch that fails keeps its copy, and the next sends none of it again", () =>
  onTenant(300, 10, async ({ b, move, expectIntact }) => {
    let sent = 0;
    b.onPut = (records) => (sent += records.length);
    void b.once("beforeCall", "prepare", () => Promise.reject(new Error("blip")));
    await move();
    await expectIntact();
    expect([b.log.includes("abort"), sent]).toEqual([true, 301]);
  }));

test("the copy of a move that is aborted for good is deleted", () =>
  onTenant(3, 10, async ({ b, key, admin, move, expectIntact }) => {
    const aborted = b.once("afterCall", "copy", () => admin("POST", `/pins/${key}/abort`));
    await move();
    await aborted;
    expect(b.keys()).toContain(key);
    await expectIntact();
    expect(b.keys()).not.toContain(key);
  }));

test("more changes than the log holds are all found, and the move ends", () =>
  onTenant(3, 10, async ({ a, b, record, key, ask, move, settled }) => {
    void b.once("beforeCall", "prepare", () =>
      a.kit.run(record, (access) => {
        a.disk.put([{ ...record, stamp: access.stamp(record.stamp), value: bytesOf("second") }]);
        access.wrote("");
        for (let i = 1; i < CHANGES_MAX; i++) access.wrote(`${i}`);
      }),
    );
    await move();
    await settled();
    expect([await ask(key), b.stored(key), b.log.includes("abort")]).toEqual(["second", "second", false]);
  }));

test("a key that is written at every step of its move gets through, with its last write", () =>
  onTenant(3, 10, async ({ b, key, ask, put, move, settled }) => {
    let writes = 0;
    b.beforeCall = async (name) => {
      if (name !== "copy" && name !== "prepare") return;
      await Promise.all(Array.from({ length: 40 }, (_, i) => put(`${key}/${i}`, `${writes + 1}`)));
      writes++;
    };
    await move();
    await settled();
    expect([writes > 1, await ask(`${key}/39`)]).toEqual([true, `${writes}`]);
  }));

test("overlapping long polls hold up no batch, and are answered by the new holder", () =>
  onTenant(0, 0, async ({ a, key, stale, ask, move, sleep, settled }) => {
    const { application } = a;
    a.application = (request, env) => sleep(25_000).then(() => application(request, env));
    const polls = [0, 1_000].map((ms) => sleep(ms).then(() => ask(key, {}, stale)));
    await sleep(2_000);
    await move();
    await settled();
    expect([await Promise.all(polls), a.log.includes("abort")]).toEqual([[key, key], false]);
  }));

test("slow writes that always overlap get through, and status says what is waited for", () =>
  onTenant(0, 0, async ({ sim, a, key, ask, put, move, sleep, troubleOf, settled }) => {
    const { application } = a;
    a.application = (request, env) => sleep(6_000).then(() => application(request, env));
    let isOver = false;
    const acknowledged = [];
    const writers = [0, 3_000].map(async (ms) => {
      await sleep(ms);
      for (let i = 0; !isOver; i++)
        if ((await put(`${key}/${ms}-${i}`, "slow")) === 204) acknowledged.push(`${ms}-${i}`);
    });
    await sleep(4_000);
    await move();
    await sim.clock.until(
      "it is said",
      async () => (await troubleOf("b"))?.includes("a write that has run for"),
      10_000,
    );
    await settled();
    isOver = true;
    await Promise.all(writers);
    expect(new Set(await Promise.all(acknowledged.map((id) => ask(`${key}/${id}`))))).toEqual(
      new Set(["slow"]),
    );
  }));

test.each(["commit", "abort"])(
  "a GET that writes during the pause is not lost, if the batch ends in %s",
  (end) =>
    onTenant(0, 0, async ({ sim, a, b, key, stale, ask, move, sleep, settled }) => {
      const voted = new Promise((resolve) => {
        void a.once("afterCall", "prepare", async () => {
          resolve(undefined);
          await sleep(50);
          if (end === "abort") sim.control.crash();
        });
      });
      for (const shard of [a, b]) {
        const { application } = shard;
        shard.application = async (request, env) => {
          if (!request.url.endsWith("?touch")) return application(request, env);
          await voted;
          return touch(env);
        };
      }
      function touch({ storage, access }) {
        const { hash } = access;
        access.wrote("seen");
        const record = { hash, key, id: "seen", stamp: access.stamp(), value: bytesOf("touched") };
        return storage.put([record]).then(() => new Response("done"));
      }
      const get = ask(`${key}?touch`, {}, stale);
      await sleep(100);
      await move();
      expect(await get).toBe("done");
      await settled();
      expect(await ask(`${key}/seen`)).toBe("touched");
    }),
);

test("pages keep to their cap, and a larger record travels alone", () =>
  onTenant(30, 100 * 1024, async ({ a, b, record, key, move, settled }) => {
    a.disk.put([{ ...record, id: "z", value: new Uint8Array(2 * 2 ** 20) }]);
    const pages: number[][] = [];
    b.onPut = (records) => pages.push(records.map(({ value }) => value.length));
    await move();
    await settled();
    expect(pages.filter((sizes) => sizes.reduce((sum, size) => sum + size) > 2 ** 20)).toEqual([
      [2 * 2 ** 20],
    ]);
    expect(b.keys().filter((one) => one === key)).toHaveLength(32);
  }));

test("a receiver that does not store what it is given gets no key, and status says why", () =>
  onTenant(0, 0, async ({ b, key, admin, ask, put, move, sleep, holders, troubleOf }) => {
    b.beforeCall = async (name) => {
      if (name !== "prepare") return;
      b.disk.put = () => {};
      await put(key, "second");
    };
    await move();
    await sleep(3_000);
    expect(await troubleOf("b")).toMatch(/read back differs.*"ringway pin abort r KEY"/);
    await admin("POST", `/pins/${key}/abort`);
    await sleep(8_000);
    expect([await holders(key), await ask(key)]).toEqual([["a"], "second"]);
  }));

test("a handoff whose batches fail for good gives the cause and the way out, and no time left", () =>
  onSmallRing("a", {}, async ({ sim, start, admin, add, sleep, status, expectIntact }) => {
    const b = await start("b");
    const { put } = b.disk;
    void b.once("afterCall", "commit", () => {
      b.disk.put = () => Promise.reject(new Error("disk full"));
    });
    await add("b");
    await sim.clock.until("it fails", async () => (await status()).handoff.error, 10_000);
    await sleep(20_000);
    expect((await status()).handoff).toMatchObject({
      error: expect.stringMatching(/disk full.*"ringway abort r"/),
      timeLeftMs: null,
    });
    b.disk.put = put;
    await admin("POST", "/abort");
    await expectIntact();
  }));

test.each(["copy", "prepare", "commit"])(
  "a ring that is deleted after a %s serves again once it is re-created",
  (call) =>
    onSmallRing("a", {}, async ({ shards: { a }, start, admin, add, spec, sleep, expectIntact }) => {
      const [before, b] = [await spec(), await start("b")];
      const deleted = (call === "prepare" ? a : b).once("afterCall", call, () =>
        admin("DELETE", "?force=true"),
      );
      await add("b");
      await deleted;
      await sleep(100);
      expect((await admin("PUT", "?force=true", before)).status).toBeLessThan(300);
      await expectIntact();
    }),
);

test("a ring that is deleted after a vote serves again, though the receiver is gone for good", () =>
  onSmallRing("a", {}, async ({ shards: { a }, start, admin, add, spec, sleep, expectIntact }) => {
    const [before, b] = [await spec(), await start("b")];
    const deleted = a.once("afterCall", "prepare", () => admin("DELETE", "?force=true"));
    await add("b");
    await deleted;
    b.kill();
    expect((await admin("PUT", "", before)).status).toBeLessThan(300);
    await sleep(2_000);
    await expectIntact();
  }));

test("a batch that is stuck between two shards does not hold up one between two others", () =>
  onSmallRing("abcd", {}, async ({ sim, shards: { b }, admin, holders, keyHeldBy, sleep, expectIntact }) => {
    const [slow, quick] = [await keyHeldBy("a"), await keyHeldBy("c")];
    void b.once("beforeCall", "copy", () => sleep(40_000));
    await admin("PUT", `/pins/${slow}`, { shard: "b" });
    await sim.clock.until("it is stuck", () => b.log.includes("copy"));
    await admin("PUT", `/pins/${quick}`, { shard: "d" });
    await sim.clock.until("the other has moved", async () => (await holders(quick))[0] === "d", 30_000);
    expect(await holders(slow)).toEqual(["a"]);
    await expectIntact();
  }));

test("the plan gives the records and bytes that then move", () =>
  onTenant(10, 100, async ({ key, shards, admin, start, settled }) => {
    const pinned = (await admin("PUT", `/pins/${key}?dryRun=true`, { shard: "b" })).body.plan;
    expect(pinned).toMatchObject({ records: 11, bytes: 12 * key.length + 10 * 107, isSampled: false });
    const { plan } = (await admin("PUT", "/shards/c", { url: (await start("c")).url })).body;
    await settled();
    expect([plan.records, plan.records > 0]).toEqual([shards.c.keys().length, true]);
  }));

test("the plan counts a record once for each new holder, and says when it has only sampled", () =>
  onSmallRing("abc", {}, async ({ shards: { a }, keys, change }) => {
    expect((await change(QUORUMS, "?dryRun=true")).body.plan).toMatchObject({ records: 2 * keys.length });
    const [record] = a.disk.records;
    const value = new Uint8Array(2 ** 20);
    a.disk.put(Array.from({ length: 20 }, (_, i) => ({ ...record, id: `${i}`, value })));
    expect((await change(QUORUMS, "?force=true")).body.plan.isSampled).toBe(true);
  }));
