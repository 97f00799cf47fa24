// A shard that has taken writes on each of two copies of its disk.
import { expect, test } from "vitest";
import { CONTROL } from "../../support/sim/control.ts";
import { onSmallRing } from "../../support/store/scene.ts";
import { imageOf } from "../../support/store/shard.ts";

test.each(["the control plane", "only a witness"])(
  "of two disks with writes of their own, neither serves until one is chosen, if %s knew the other",
  (who) =>
    onSmallRing("ab", {}, async (scene) => {
      const { sim, shards, ownedBy, readAll, writeAll, sleep, verify, troubleOf } = scene;
      const { a } = shards;
      const [owned, first, copy] = [await ownedBy("a"), a.disk, imageOf(a.disk)];
      for (const other of [CONTROL, "b"]) sim.network.cut("a", other);
      // Unheard of, and further than the copy will get.
      for (let i = 0; i < 6; i++) await writeAll("on the first", owned).then(() => sleep(2_500));
      a.restartOn(copy);
      sim.network.heal();
      expect(await writeAll("on the copy", owned)).toEqual([204]);
      await sleep(1_500);
      if (who === "the control plane") await verify();
      a.restartOn(first);
      expect(await readAll(owned)).toEqual([503]);
      await verify();
      a.restartOn(copy);
      await verify(true);
      expect(await troubleOf("a")).toMatch(/two disks.*--abandon a/);
      await verify(true, { abandon: ["a"] });
      expect(await readAll(owned)).toEqual(["on the copy"]);
    }),
);
