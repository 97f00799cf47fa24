// A shard starts on the wrong disk. The right one is gone for good only where the ring has promised to survive that.
import { MemoryStorage } from "../../../origin/index.ts";
import { isIdle } from "../../support/store/admin.ts";
import { imageOf } from "../../support/store/shard.ts";
import { newestOn } from "./by-hand.ts";
import { atSomeStep } from "./faults.ts";
import { survivesLostDisk } from "./settings.ts";
import type { Site } from "./site.ts";
import type { Ring, World } from "./world.ts";

/** The control plane greets every shard each 8 s, so by then it has an opinion of the disk. */
const NOTICED_MS = 13_000;
/** A rewind is noticed only if the shard wrote after the image, and then reached its witnesses for a second. */
const WITNESSED_MS = 1_500;

/** No other fault may run beside one of these. */
export const DISK_FAULTS: Record<string, (world: World) => Promise<void>> = {
  lostDisk: alone(async (world) =>
    swap(world, await atSomeStep(world), new MemoryStorage(), "an empty disk"),
  ),

  swappedDisk: alone(async (world) => {
    const victim = await atSomeStep(world);
    const other = world.sim.dice.pick(world.sites.filter(({ id }) => id !== victim.id));
    return swap(world, victim, imageOf(other.disk), `a copy of the disk of ${other.host.name}`);
  }),

  rewoundDisk: alone(async (world) => {
    const { clock, dice } = world.sim;
    const victim = dice.pick(world.sites);
    const [image, { writes }, takenAt] = [imageOf(victim.disk), victim, Math.round(clock.elapsedMs)];
    for (let tries = 0; tries < 8 && victim.writes === writes; tries++) {
      world.clients.burst(dice.pick(victim.keys()));
      await clock.sleep(400);
    }
    // A handler that was running when the image was taken may have stored its write just before.
    const hasWritten = victim.disk.records.some((record) => image.get(record)?.stamp !== record.stamp);
    if (victim.writes === writes || !hasWritten) return false;
    await clock.sleep(WITNESSED_MS + dice.between(0, 3_000));
    return swap(world, await atSomeStep(world, victim), image, `its disk as it was at ${takenAt}`);
  }),
};

/** `fault` tells whether a disk is gone for good. After that, none is lost again. */
function alone(fault: (world: World) => Promise<boolean>) {
  return async (world: World) => {
    if (world.loss) return;
    world.loss = "disk";
    if (!(await fault(world))) world.loss = undefined;
  };
}

async function swap(world: World, victim: Site, wrong: MemoryStorage, what: string) {
  const { clock, dice } = world.sim;
  const right = victim.disk;
  victim.kill();
  world.note(`! ${victim.host.name} is dead`);
  const ring = await world.look();
  if (!ring?.isAuto) {
    victim.start();
    return false;
  }
  catchUpReplicas(world, ring, victim);
  const isForGood = canDoWithout(ring, victim) && dice.chance(0.7);
  world.note(`! ${victim.host.name} starts on ${what}${isForGood ? ", for good" : ""}`);
  victim.disk = wrong;
  victim.start();
  if (isForGood) return true;

  const { writes, copies } = victim;
  await clock.sleep(NOTICED_MS);
  const { status, placements } = (await world.look()) ?? ring;
  const isNeeded = placements.some(
    ({ key, hash, shards }) => shards.includes(victim.id) && right.get({ hash, key, id: "" }),
  );
  const isTrusted = !status.kitErrors.some(({ shard }) => shard === victim.id);
  // Once the ring has taken the wrong disk into use, to put the other back would be a second loss.
  if (victim.writes > writes || (isTrusted && (victim.copies > copies || !isNeeded))) {
    world.note(`! ${victim.host.name} keeps that disk, which the ring has taken into use`);
    return true;
  }
  world.note(`! ${victim.host.name} gets its own disk back`);
  victim.kill();
  victim.disk = right;
  victim.start();
  return false;
}

function canDoWithout({ specs, status, pinCount }: Ring, { id }: Site) {
  const hasShare = status.shards.some((shard) => shard.id === id && shard.share > 0);
  if (isIdle(status) && !hasShare && pinCount === 0) return true;
  return specs.every(survivesLostDisk) && status.kitErrors.every(({ shard }) => shard === id);
}

/** With `shardsReplicate` a repair may rely on the shards' own copying, which the example does not do. */
function catchUpReplicas(world: World, { spec, placements }: Ring, victim: Site) {
  if (spec.writes !== "primary") return;
  for (const placement of placements) {
    const [owner, ...others] = placement.shards.map((id) => world.homeOf(id));
    const record = owner === victim && newestOn([victim], placement);
    if (record) for (const { disk } of others) disk.put([record]);
  }
}
