// A store under traffic, an operator who makes any call that gives nothing up, and faults. The parts are in store/.
import { type Sim, simulate } from "../support/sim/index.ts";
import { isIdle, RING_PATH, SECRET, STORE } from "../support/store/admin.ts";
import { DISK_FAULTS } from "./store/disks.ts";
import { ACTIONS, drawRun, type Narrowing } from "./store/draw.ts";
import { checkHistory, finish } from "./store/ending.ts";
import { Failure } from "./store/failure.ts";
import { atSomeStep, FAULTS } from "./store/faults.ts";
import { backUp } from "./store/recovery.ts";
import { TIMEOUT_MS, World } from "./store/world.ts";

const ACTIONS_MIN = 4;
const ACTIONS_MAX = 9;
/** Each batch makes a version, and batches are most of a run's cost. Past this, the operator stops early. */
const VERSIONS_BUDGET = 14;
const FAULT_ROUNDS_MAX = 8;
const FAULTS_LAST_MS = [5, 200, 1_500, 1_500, 12_000];
/** These do nothing unless a change is pending. */
const ON_PENDING = ["abort", "pause", "commit"];

/** Gives the log of the run. A failure's message has that log too, and the command that replays it. */
export async function simulateHandoffs(seed: number, only: Narrowing = {}) {
  let log: string[] = [];
  const run = async (sim: Sim) => {
    const world = new World(sim);
    log = world.log;
    await play(world, only);
    return log;
  };
  return simulate(seed, run, { RINGWAY_SECRET: SECRET }).catch((error) => {
    const flags = Object.entries(only).map(([name, names]) =>
      names ? ` --${name} ${names.join() || "none"}` : "",
    );
    error.message += `\nThe run, in ms, with faults marked "!":\n  ${log.join("\n  ")}`;
    error.message += `\nReplay it: npm run soak -- handoff --seeds ${seed}${flags.join("")}`;
    throw error;
  });
}

async function play(world: World, only: Narrowing) {
  const { actions, faults, settings, startsManual, isCalm } = drawRun(world.sim.dice, only);
  world.choices = settings;
  await createRing(world, startsManual ? "manual" : "auto");
  await backUp(world);
  await world.clients.start();
  const run = { isOver: false };
  const operated = operate(world, actions).then(() => {
    run.isOver = true;
  });
  await Promise.all([operated, causeFaults(world, faults, run)]).catch((error) => {
    // A lost write says more than whatever it went on to break.
    checkHistory(world, `before this: ${error}`);
    throw error;
  });
  await world.clients.stop();
  await finish(world, isCalm);
}

async function createRing(world: World, handoff: string) {
  const { dice } = world.sim;
  const settings = dice.pick(world.choices);
  world.expectSettings(settings);
  if (handoff === "manual") world.expectSettings(handoff);
  const shards = [];
  for (const id of "abc".slice(0, Math.max(settings.replicas, dice.between(2, 3))))
    shards.push({ ...(await world.addSite(id)).spec, weight: 1 });
  // One that is cheap to remove.
  shards.push({ ...(await world.addSite("d")).spec, weight: 0.25 });
  const spec = { ...STORE, ...settings, handoff, shards, routes: ["*/kv/*"], timeoutMs: TIMEOUT_MS };
  await world.call(
    "PUT",
    RING_PATH,
    spec,
    `${shards.map(({ id }) => id)} ${handoff} ${JSON.stringify(settings)}`,
  );
  if (!(await world.publishes()))
    throw new Failure("ring is not published", JSON.stringify(await world.status()));
  world.clients.addStaleRouter();
}

async function operate(world: World, names: readonly string[]) {
  const { clock, dice } = world.sim;
  for (let done = 0; done < ACTIONS_MAX && names.length > 0; done++) {
    const ring = await world.look();
    if (!ring) throw new Failure("ring is gone", "no call deleted it");
    if (done >= ACTIONS_MIN && ring.version > VERSIONS_BUDGET) break;
    const likelier = names.filter((name) => ON_PENDING.includes(name) !== isIdle(ring.status));
    await ACTIONS[
      dice.pick(likelier.length > 0 && dice.chance(isIdle(ring.status) ? 0.9 : 0.3) ? likelier : names)
    ]!(world, ring);
    // Otherwise the next call comes while this one's handoff is under way.
    if (dice.chance(0.55)) await world.settles(8_000);
    await clock.sleep(dice.between(0, dice.pick([200, 2_000])));
    if (dice.chance(0.3)) await backUp(world);
    if (dice.chance(0.5)) world.note(`start ${world.clients.addStaleRouter()}`);
  }
  await world.settles(3_000);
}

async function causeFaults(world: World, names: readonly string[], run: { isOver: boolean }) {
  const { dice } = world.sim;
  for (let left = FAULT_ROUNDS_MAX; left > 0 && names.length > 0 && !run.isOver; left--) {
    for (const site of world.sites) site.diskMs = 20;
    const [name, second] = [dice.pick(names), dice.pick(names)];
    if (name in DISK_FAULTS) {
      await DISK_FAULTS[name]!(world);
      continue;
    }
    const callee = await atSomeStep(world);
    const victim = dice.chance(0.7) ? callee : dice.pick(world.sites);
    const strikes = [FAULTS[name]!(world, victim, dice.pick(FAULTS_LAST_MS))];
    if (second in FAULTS && dice.chance(0.35)) {
      const other = dice.pick(world.sites.filter((site) => site !== victim));
      strikes.push(FAULTS[second]!(world, other, dice.pick(FAULTS_LAST_MS)));
    }
    world.clients.burst();
    await Promise.all(strikes);
  }
}
