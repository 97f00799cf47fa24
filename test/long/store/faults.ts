// Faults that destroy nothing. Each has healed when it returns.
import { CONTROL } from "../../support/sim/control.ts";
import { AILMENTS, HEALTHY_NETWORK } from "../../support/sim/network.ts";
import type { Site } from "./site.ts";
import type { World } from "./world.ts";

export type Fault = (world: World, victim: Site, lastsMs: number) => Promise<void>;

export const SLOW_DISK_MS = 300;
const SKEWS_MS = [-600_000, -60_000, -300, 300, 5_000, 60_000, 600_000];

export const FAULTS: Record<string, Fault> = {
  async crash(world, victim, lastsMs) {
    victim.kill();
    await last(world, `${victim.host.name} is dead`, lastsMs);
    victim.start();
  },

  async ailment(world, { host }, lastsMs) {
    host.state = world.sim.dice.pick(AILMENTS);
    await last(world, `${host.name} is ${host.state}`, lastsMs);
    host.state = "up";
  },

  async slowLink(world, { host }, lastsMs) {
    const { latencyMs } = host;
    host.latencyMs = world.sim.dice.pick([300, 7_000]);
    await last(world, `${host.name} is up to ${host.latencyMs} ms away`, lastsMs);
    host.latencyMs = latencyMs;
  },

  async slowDisk(world, victim, lastsMs) {
    const { diskMs } = victim;
    victim.diskMs = SLOW_DISK_MS;
    await last(world, `${victim.host.name} has a slow disk`, lastsMs);
    victim.diskMs = diskMs;
  },

  async control(world, _, lastsMs) {
    world.note(`! the control plane is down for ${lastsMs} ms`);
    await world.sim.control.outage(lastsMs);
  },

  /** Between two of its outputs, which a timer could never hit. */
  async controlCrash(world) {
    const { control, dice } = world.sim;
    const steps = dice.between(1, 30);
    control.crashAtStep = control.steps + steps;
    await last(world, `the control plane is set to crash in ${steps} steps`, 500);
    control.crashAtStep = Infinity;
  },

  async partition(world, { host }, lastsMs) {
    const { dice, network } = world.sim;
    const routers = world.clients.routers.map(({ location }) => location);
    const shards = world.sites.map((site) => site.host.name).filter((name) => name !== host.name);
    const all = [CONTROL, ...routers, ...shards];
    const others = dice.pick([
      [CONTROL],
      [CONTROL, ...shards],
      shards,
      routers,
      all.filter(() => dice.chance(0.5)),
    ]);
    const way = dice.pick(["to", "from", "to and from"]);
    for (const other of others) {
      if (way !== "from") network.cut(host.name, other);
      if (way !== "to") network.cut(other, host.name);
    }
    await last(world, `${host.name} loses all ${way} [${others}]`, lastsMs);
    network.heal();
  },

  late: (world, _, lastsMs) => disorder(world, "late", lastsMs),
  duplicated: (world, _, lastsMs) => disorder(world, "duplicated", lastsMs),

  /** It is never set right: a clock may be wrong for the rest of the run. */
  async skew(world, victim) {
    const { dice } = world.sim;
    const skewed = dice.pick([victim.host, dice.pick(world.clients.routers)]);
    skewed.skewMs = dice.pick(SKEWS_MS);
    world.note(
      `! the clock of ${"name" in skewed ? skewed.name : skewed.location} is off by ${skewed.skewMs} ms`,
    );
  },

  async secondProcess(world, victim, lastsMs) {
    victim.startAnother();
    await last(world, `${victim.host.name} has two processes`, lastsMs);
    victim.kill();
    victim.start();
  },
};

function last(world: World, what: string, ms: number) {
  world.note(`! ${what} for ${ms} ms`);
  return world.sim.clock.sleep(ms);
}

async function disorder(world: World, how: "late" | "duplicated", lastsMs: number) {
  const { network } = world.sim;
  network.faults[how] = how === "late" ? 0.1 : 0.3;
  await last(world, `some calls are ${how}`, Math.min(Math.max(lastsMs, 1_000), 3_000));
  network.faults[how] = HEALTHY_NETWORK[how];
}

/** Waits for a step of the protocol, and gives the shard that took it. If none comes soon, gives any shard. */
export function atSomeStep(world: World, only?: Site) {
  const { clock, dice } = world.sim;
  // Drawn by name, so that rare calls are struck as often as common ones. Undefined stands for one not yet seen.
  const seen = new Set(world.sites.flatMap(({ log }) => log.filter((line) => !line.includes(" "))));
  const [wanted, when] = [dice.pick([...seen, undefined, undefined]), dice.pick(["before", "after"])];
  return new Promise<Site>((resolve) => {
    const strike = (site: Site) => {
      world.watchers.delete(watcher);
      clock.clearTimeout(timer);
      resolve(site);
    };
    const watcher = (site: Site, call: string, moment: string) => {
      if (moment !== when || (only && site !== only) || (wanted ? call !== wanted : seen.has(call))) return;
      world.note(`! ${moment} "${call}" at ${site.host.name}:`);
      strike(site);
    };
    const timer = clock.setTimeout(() => strike(only ?? dice.pick(world.sites)), dice.between(100, 3_000));
    world.watchers.add(watcher);
  });
}
