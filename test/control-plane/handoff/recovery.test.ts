// Dead shards, lost disks and restored control planes, on the simulated platform.
import { expect, test } from "vitest";
import { MemoryStorage } from "../../../origin/index.ts";
import { CONTROL } from "../../support/sim/control.ts";
import { QUORUMS, RING_PATH, STORE } from "../../support/store/admin.ts";
import { KEYS, onRing } from "../../support/store/scene.ts";

test("a dead only copy is given up only when it is named, and is fenced when it comes back", () =>
  onRing("abc", {}, async ({ shards: { a }, admin, ask, put, keyHeldBy, settled }) => {
    const key = await keyHeldBy("a");
    a!.kill();
    const refused = await admin("DELETE", "/shards/a");
    expect(refused.body).toMatchObject({
      code: "data_loss",
      detail: expect.stringMatching(/without a .*136\d slots \(33\.\d%/),
    });
    expect((await admin("DELETE", "/shards/a?abandon=a")).status).toBe(202);
    await settled();
    expect(await ask(key)).toBe(404);
    a!.start();
    a!.log.length = 0;
    expect(await put(key, "into the void")).toBe(503);
    expect(a!.log).toEqual([`PUT /kv/${key}`]);
  }));

test("repair does not bring back what was given up", () =>
  onRing("abc", {}, async ({ shards: { a }, admin, ask, settled, verify }) => {
    a!.kill();
    await admin("DELETE", "/shards/a?abandon=a");
    await settled();
    const before = await Promise.all(KEYS.map((key) => ask(key)));
    expect(KEYS.filter((_, i) => before[i] === 404).sort()).toEqual(a!.keys().sort());
    expect(before).toContain(404);
    a!.start();
    await admin("PUT", "/shards/a", { ...a!.spec, weight: 0.1 });
    await settled();
    expect(await verify(true)).toMatchObject({ unreachable: [], unmended: [] });
    expect(a!.keys().filter((key) => before[KEYS.indexOf(key)] === 404)).toEqual([]);
    expect(await Promise.all(KEYS.map((key) => ask(key)))).toEqual(before);
  }));

test("force does not give up a shard that was alive when it was removed", () =>
  onRing("abc", {}, async ({ sim, shards: { a }, admin, status, expectIntact }) => {
    await admin("DELETE", "/shards/a?force=true");
    a!.kill();
    await sim.clock.sleep(60_000);
    expect((await status()).handoff).toMatchObject({
      slotsDone: 0,
      error: expect.stringContaining("shard a"),
    });
    a!.start();
    await expectIntact();
  }));

test("a dead owner can be demoted where the shards replicate, and then writes nothing", () =>
  onRing(
    "ab",
    { replicas: 2, shardsReplicate: true },
    async ({ sim, shards: { a, b }, admin, ask, put, keyHeldBy, settled, verify }) => {
      const key = await keyHeldBy("a");
      expect(a!.served[0]!.headers.get("ringway-holders")).toBe('"b";url="http://b.test"');
      await verify(true);
      a!.kill();
      expect((await admin("POST", "/shards/a/demote")).body.code).toBe("data_loss");
      await admin("POST", "/shards/a/demote?abandon=a");
      await settled();
      expect(await ask(key)).toBe(key);
      // With its heir down as well, nobody can tell it whether it is still the owner.
      b!.kill();
      sim.network.cut(CONTROL, "a");
      a!.start();
      expect(await put(key, "unconfirmed")).toBe(503);
      sim.network.heal();
      b!.start();
      await sim.clock.until("it forwards", async () => (await put(key, "forwarded")) === 204);
      expect(await ask(key)).toBe("forwarded");
    },
  ));

test("a newcomer gets a write that one old holder missed, and quorums hold with a holder dead", () =>
  onRing("abc", QUORUMS, async ({ sim, shards, admin, start, ask, put, stale, settled, verify }) => {
    shards.a!.kill();
    for (const key of KEYS) expect(await put(key, "second")).toBe(204);
    shards.a!.start();
    shards.b!.kill();
    const spec = { ...STORE, ...QUORUMS, shards: [shards.a!.spec, shards.c!.spec, (await start("d")).spec] };
    expect((await admin("PUT", "", spec)).status).toBe(202);
    await settled();
    // Only d has the writes now. The stale router knows a, and b, which is back with what it had.
    shards.c!.kill();
    expect(await ask("k1")).toBe("second");
    expect(await put("k1", "third", sim.router())).toBe(204);
    shards.b!.start();
    expect(await ask("k1", {}, stale)).toBe("third");
    shards.c!.start();
    expect((await verify(true)).found).toBe(KEYS.length);
    expect(await verify()).toMatchObject({ records: 3 * KEYS.length, found: 0, unreachable: [] });
  }));

test("after a change from one replica to three, a stale router's write reaches a majority", () =>
  onRing("abc", {}, async ({ shards, admin, ask, put, keyHeldBy, settled }) => {
    const key = await keyHeldBy("a");
    await admin("PUT", "?force=true", { ...(await admin("GET", "")).body.spec, ...QUORUMS });
    await settled();
    expect(await put(key, "relayed")).toBe(204);
    shards.a!.kill();
    for (const other of KEYS) expect(await ask(other)).toBe(other === key ? "relayed" : other);
  }));

test.each([QUORUMS, { replicas: 3, shardsReplicate: true }])(
  "a shard that has lost its disk serves nothing until it is repaired (%o)",
  (rules) =>
    onRing("abc", rules, async ({ shards: { a }, verify, expectIntact }) => {
      await verify(true);
      a!.kill();
      a!.disk = new MemoryStorage();
      a!.start();
      const route = { "ringway-token": a!.token, "ringway-route": 'version=1, hash=1, key="k", auto' };
      expect((await a!.host.handler(new Request(`${a!.url}/kv/k`, { headers: route }))).status).toBe(503);
      expect((await verify()).unreachable).toContainEqual({
        shard: "a",
        error: expect.stringContaining("verify r --repair"),
      });
      await verify(true);
      expect(a!.keys()).toHaveLength(KEYS.length);
      await expectIntact();
    }),
);

test("repair moves a misplaced record to its owner only when told to, and overwrites nothing newer", () =>
  onRing("ab", {}, async ({ shards: { a, b }, verify, expectIntact }) => {
    const [only, duplicate] = a!.disk.records;
    a!.disk.remove([only!]);
    b!.disk.put([only!, { ...duplicate!, stamp: "0", value: Uint8Array.of(0) }]);
    const misplaced = [only, duplicate].map((record) => ({
      shard: "b",
      problem: "misplaced",
      key: record!.key,
      id: "",
    }));
    expect((await verify()).findings).toEqual(misplaced);
    expect(await verify(true)).toMatchObject({
      found: 1,
      unmended: [{ shard: "b", error: expect.stringContaining("--rehome b") }],
    });
    expect((await verify()).findings).toEqual(misplaced.slice(0, 1));
    expect(await verify(true, { rehome: ["b"] })).toMatchObject({ found: 1, unmended: [] });
    await expectIntact();
  }));

test("a restored control plane takes over the newer ownership, with its shards, pins and larger table", () =>
  onRing("abc", {}, async ({ sim, admin, add, settled, expectIntact }) => {
    const backup = (await sim.admin("GET", "/v1/backup")).body;
    await add("d", { weight: 0.03 });
    await settled();
    await admin("PUT", "/pins/k1", { shard: "d" });
    await settled();
    const before = (await admin("GET", "/table")).body;
    expect((await sim.admin("POST", "/v1/restore?force=true", backup)).status).toBe(200);
    await sim.clock.sleep(5_000);
    await expectIntact();
    expect((await admin("GET", "/table")).body).toEqual({ ...before, version: expect.any(Number) });
    expect((await admin("POST", "/locate", { keys: ["k1"] })).body.placements[0].shards).toEqual(["d"]);
  }));

test.each(["prepare", "commit"])(
  "a decision that the control plane has lost after %s is found again",
  (call) =>
    onRing("ab", {}, async ({ sim, shards: { a, b }, admin, holders, keyHeldBy, verify, expectIntact }) => {
      const key = await keyHeldBy("a");
      const backup = (await sim.admin("GET", "/v1/backup")).body;
      const lost = new Promise((resolve) => {
        (call === "prepare" ? a : b)!.afterCall = (name) => name === call && resolve(sim.control.rewind());
      });
      await admin("PUT", `/pins/${key}`, { shard: "b" });
      await lost;
      await sim.admin("POST", "/v1/restore?force=true", backup);
      await sim.clock.sleep(5_000);
      expect(await holders(key)).toEqual([call === "prepare" ? "a" : "b"]);
      expect((await verify(true)).found).toBe(1);
      await expectIntact();
    }),
);

test("a ring made anew with another seed is not let loose on the old one's records", () =>
  onRing("a", { seed: 1 }, async ({ sim, shards: { a }, admin, status }) => {
    await admin("DELETE", "?force=true");
    await sim.control.published();
    await sim.admin("PUT", `${RING_PATH}?abandon=a`, { ...STORE, seed: 2, shards: [a!.spec] });
    await sim.clock.sleep(5_000);
    expect(await status()).toMatchObject({
      publishedVersion: null,
      kitErrors: [{ error: expect.stringContaining("another hash or seed") }],
    });
  }));

test("a change of writes waits until every holder is up to date", () =>
  onRing(
    "abc",
    { replicas: 3, shardsReplicate: true },
    async ({ shards: { a }, admin, ask, put, keyHeldBy, settled }) => {
      const change = async (rules: object) => {
        expect((await admin("PUT", "", { ...(await admin("GET", "")).body.spec, ...rules })).status).toBe(
          202,
        );
        await settled();
      };
      const key = await keyHeldBy("a");
      await change(QUORUMS);
      a!.kill();
      expect(await ask(key)).toBe(key);
      expect(await ask(key, { method: "PUT", body: "missed by the owner" })).toBe(204);
      a!.start();
      await change({ writes: "primary", reads: "primary" });
      expect([await ask(key), await put(key, "last"), await ask(key)]).toEqual([
        "missed by the owner",
        204,
        "last",
      ]);
    },
  ));
