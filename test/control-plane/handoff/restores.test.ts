// A control plane that is restored, lost or rewound never changes where a store's keys are.
import { expect, test } from "vitest";
import { MemoryStorage } from "../../../origin/index.ts";
import { QUORUMS, REPLICATING } from "../../support/store/admin.ts";
import { onSmallRing } from "../../support/store/scene.ts";
import { startShard } from "../../support/store/shard.ts";

/** How much besides the shards still knows of what happened after the backup. */
const LOSSES = ["nothing", "the state", "the state and KV"];

async function saved({ sim, backup, restore, settled }) {
  const [file, snapshot] = [await backup(), sim.kv.value];
  return async (loss: string) => {
    if (loss !== "nothing") sim.control.rewind();
    if (loss === "the state and KV") sim.kv.set(snapshot);
    await restore(file);
    await settled();
  };
}

test.each(LOSSES)("an older backup keeps later pins and URLs, with %s lost", (loss) =>
  onSmallRing("ab", {}, async (scene) => {
    const { sim, admin, holders, keyHeldBy, readAll, writeAll, settled } = scene;
    const [restoreAfter, key] = [await saved(scene), await keyHeldBy("a")];
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await settled();
    await admin("PATCH", "/shards/b", { url: (await startShard(sim, "b", "b2")).url });
    await settled();
    await writeAll("second");
    await restoreAfter(loss);
    expect([await holders(key), await readAll()]).toEqual([["b"], ["second"]]);
  }),
);

test.each(LOSSES)("an older backup keeps later rules of writing, with %s lost", (loss) =>
  onSmallRing("abc", REPLICATING, async (scene) => {
    const { shards, change, spec, readAll, writeAll, settled } = scene;
    const restoreAfter = await saved(scene);
    await change({ ...QUORUMS, shardsReplicate: false });
    await settled();
    shards.a.kill();
    expect(await writeAll("second")).toEqual([204]);
    shards.a.start();
    await restoreAfter(loss);
    expect([await spec(), await readAll()]).toMatchObject([QUORUMS, ["second"]]);
  }),
);

test("a holder that has lost its disk is not taken for sound after the state is lost too", () =>
  onSmallRing("abc", QUORUMS, async (scene) => {
    const { shards, readAll, writeAll, verify } = scene;
    const restoreAfter = await saved(scene);
    shards.c.kill();
    await writeAll("second");
    shards.c.start();
    shards.a.restartOn(new MemoryStorage());
    await restoreAfter("the state");
    shards.b.kill();
    expect(await readAll()).toEqual([503]);
    shards.b.start();
    await verify(true);
    shards.b.kill();
    expect(await readAll()).toEqual(["second"]);
  }));

test("a rewind that KV does not give away is found from the shards, before anything is moved or deleted", () =>
  onSmallRing("ab", {}, async ({ sim, add, ownedBy, readAll, writeAll, sleep, verify, settled }) => {
    const [bookmark, snapshot] = [sim.control.storage.bookmark(), sim.kv.value];
    await add("c");
    await settled();
    const moved = await ownedBy("c");
    await writeAll("second");
    sim.control.rewind(bookmark);
    sim.kv.set(snapshot);
    await sleep(12_000);
    expect(await verify(true)).toMatchObject({ found: 0, unreachable: [] });
    await settled();
    expect([await ownedBy("c"), await readAll()]).toEqual([moved, ["second"]]);
  }));

test("a control plane that is rewound to the middle of a batch does not abort what was committed", () =>
  onSmallRing(
    "ab",
    {},
    async ({ sim, shards: { a, b }, admin, holders, keyHeldBy, sleep, verify, expectIntact }) => {
      const [key, snapshot] = [await keyHeldBy("a"), sim.kv.value];
      let bookmark = new Map();
      void a.once("beforeCall", "prepare", () => {
        bookmark = sim.control.storage.bookmark();
      });
      const rewound = b.once("afterCall", "commit", () => sim.control.rewind(bookmark));
      await admin("PUT", `/pins/${key}`, { shard: "b" });
      await rewound;
      void b.once("beforeCall", "hello", () => sleep(1_000));
      sim.kv.set(snapshot);
      await sleep(12_000);
      await verify(true);
      await expectIntact();
      expect([await holders(key), a.log.includes("abort")]).toEqual([["b"], false]);
    },
  ));

test("after a loss of the state, a vote stays open while the shard that may know its outcome is silent", () =>
  onSmallRing("ab", {}, async (scene) => {
    const { sim, shards, stale, admin, ask, holders, keyHeldBy, backup, restore, sleep, troubleOf } = scene;
    const [key, file] = [await keyHeldBy("a"), await backup()];
    const lost = shards.b.once("afterCall", "commit", () => {
      sim.control.rewind();
      shards.b.kill();
    });
    await admin("PUT", `/pins/${key}`, { shard: "b" });
    await lost;
    await restore(file);
    expect(await ask(key, { method: "PUT", body: "second writer" }, stale)).toBe(503);
    expect(await troubleOf("b")).toContain("--repair --abandon b");
    shards.b.start();
    await sleep(10_000);
    await scene.verify(true);
    await scene.expectIntact();
    expect(await holders(key)).toEqual(["b"]);
  }));
