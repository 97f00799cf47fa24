// What 0.1.0 stored opens whole, and a shard on its kit keeps serving.
import { readFileSync } from "node:fs";
import { deserialize } from "node:v8";
import { brotliDecompressSync } from "node:zlib";
import { expect, test } from "vitest";
import { CONTROL } from "../../support/sim/control.ts";
import { QUORUMS } from "../../support/store/admin.ts";
import { simulateFleet } from "../../support/store/fleet.ts";
import { onSmallRing, sceneOf } from "../../support/store/scene.ts";

/** The stale router has the ring's first snapshot. */
function onStored(name: string, play) {
  const file = readFileSync(new URL(`vectors/0.1.0/${name}.v8.br`, import.meta.url));
  const { elapsedMs, control, snapshots, disks, answers } = deserialize(brotliDecompressSync(file));
  return simulateFleet(1, async (fleet, sim) => {
    await sim.clock.sleep(elapsedMs + 1_000);
    for (const [id, { records, state }] of Object.entries(disks)) {
      const { disk } = await fleet.start(id);
      disk.put(records);
      disk.saveState(state);
    }
    sim.kv.set(snapshots[0]);
    const scene = sceneOf(fleet, sim, Object.keys(answers));
    sim.kv.set(snapshots[1]);
    sim.control.rewind(control);
    async function expectWhole(router = sim.router()) {
      const found = await Promise.all(scene.keys.map((key) => scene.ask(key, {}, router)));
      expect(found).toEqual(Object.values(answers));
    }
    await play({ ...scene, answers, expectWhole });
  });
}

test.each(["batch-open", "vote-pending", "commit-unheard", "commit-half-heard", "quorums-vote-pending"])(
  "a handoff that 0.1.0 left ends, with every key: %s",
  (name) =>
    onStored(name, async ({ shards, stale, spec, verify, settled, expectWhole }) => {
      await settled();
      await expectWhole();
      await expectWhole(stale);
      expect(await verify()).toMatchObject({ found: 0, unreachable: [] });
      expect([shards.a.keys(), (await spec()).shards.some(({ id }) => id === "a")]).toEqual([[], false]);
    }),
);

test.each(["at-rest", "quorums-at-rest"])(
  "a ring at rest serves with no call to the API, and can hand off: %s",
  (name) =>
    onStored(name, async ({ stale, add, verify, settled, expectWhole }) => {
      await expectWhole();
      await expectWhole(stale);
      expect((await add("d")).status).toBe(202);
      await settled();
      await expectWhole();
      expect(await verify(true)).toMatchObject({ unreachable: [], unmended: [] });
    }),
);

test("a shard that 0.1.0 ousted stays out", () =>
  onStored("ousted", async ({ sim, stale, keys, answers, writeAll, verify, expectWhole }) => {
    const lost = keys.filter((key) => key !== "k0" && answers[key] === 404);
    sim.network.cut(CONTROL, "a");
    expect(await writeAll("lost", lost, stale)).toEqual([503]);
    sim.network.heal();
    await sim.clock.sleep(20_000);
    expect(await writeAll("lost", lost, stale)).toEqual([503]);
    await verify(true);
    await expectWhole();
  }));

/** Has the shard greet, and ignore newer headers, as the kit of 0.1.0 does. Returns the way to upgrade it. */
function downgrade(shard) {
  const { handler } = shard.host;
  let instance = "";
  shard.host.handler = async (request: Request) => {
    const call = request.headers.get("ringway-call");
    for (const unknown of ["ringway-take", "ringway-quorum"]) request.headers.delete(unknown);
    if (!call || request.headers.has("ringway-peer")) return handler(request);
    if (call !== "hello") request.headers.set("ringway-instance", instance);
    const response = await handler(request);
    const { progress: _, ...answer } = await response.json();
    if (call !== "hello") return Response.json(answer, response);
    const { sequence, peers, vote, hashing, policy, tenures } = answer;
    instance = answer.instance;
    return Response.json({ sequence, peers, vote, hashing, policy, tenures }, response);
  };
  return () => {
    shard.host.handler = handler;
    shard.restartOn(shard.disk);
  };
}

test.each([{}, QUORUMS])("a shard on the old kit serves, and a handoff waits for its upgrade (%o)", (rules) =>
  onSmallRing(
    "abc",
    rules,
    async ({ shards: { a }, admin, add, keyHeldBy, readAll, sleep, status, verify, expectIntact }) => {
      const upgrade = downgrade(a);
      expect((await verify(true)).unreachable).toEqual([
        { shard: "a", error: expect.stringContaining("upgraded") },
      ]);
      expect((await status()).warnings).toEqual([expect.stringMatching(/^Shard a runs an older origin kit/)]);
      if (rules === QUORUMS) await add("d");
      else await admin("PUT", `/pins/${await keyHeldBy("a")}`, { shard: "b" });
      await sleep(10_000);
      expect((await status()).kitErrors).toEqual([
        { shard: "a", error: expect.stringContaining("must be upgraded") },
      ]);
      expect([await readAll(), a.log.includes("begin")]).toEqual([["first"], false]);
      upgrade();
      await expectIntact();
      expect(await status()).toMatchObject({ warnings: [], kitErrors: [] });
    },
  ),
);

test("a read that finds an old kit behind gives the newest value, and spoils none", () =>
  onSmallRing("abc", QUORUMS, async ({ shards: { a, b, c }, ask, put, sleep }) => {
    downgrade(a);
    a.host.state = "refusing";
    expect(await put("k1", "second")).toBe(204);
    await sleep(100);
    a.host.state = "up";
    b.kill();
    expect([await ask("k1"), await ask("k1"), c.stored("k1")]).toEqual(["second", "second", "second"]);
  }));
