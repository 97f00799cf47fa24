// A store under traffic, an operator who makes any call that gives nothing up, and faults. The parts are in store/.
import { type Sim, simulate } from "../support/sim/index.ts";
import { QUORUMS, RING_PATH, SECRET } from "../support/store/admin.ts";
import { MANUAL_ACTIONS } from "./store/by-hand.ts";
import { type Action, GENTLE_CALLS, ROUGH_CALLS } from "./store/calls.ts";
import { DISK_FAULTS } from "./store/disks.ts";
import { checkHistory, finish } from "./store/ending.ts";
import { Failure } from "./store/failure.ts";
import { atSomeStep, FAULTS } from "./store/faults.ts";
import { recoveryActions } from "./store/recovery.ts";
import { guaranteeOf, SETTINGS, SINGLE } from "./store/settings.ts";
import { BASE_SPEC, World } from "./store/world.ts";

const ACTIONS_A_RUN = 6;
const FAULT_ROUNDS_MAX = 8;

/** Names to draw from, in place of the seed's own choice. An empty list means none. */
export interface Narrowing {
  readonly actions?: readonly string[];
  readonly faults?: readonly string[];
}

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
    error.message += `\nThe run, with faults marked "!":\n  ${log.join("\n  ")}`;
    error.message += `\nReplay it: npm run soak -- handoff --seeds ${seed}${flags.join("")}`;
    throw error;
  });
}

async function play(world: World, only: Narrowing) {
  const { dice } = world.sim;
  const recovery = recoveryActions();
  const rough = { ...ROUGH_CALLS, ...recovery.actions };
  const every = {
    actions: { ...GENTLE_CALLS, ...rough, ...MANUAL_ACTIONS },
    faults: { ...FAULTS, ...DISK_FAULTS },
  };

  // Each run leaves out about half of what it could draw, so that the rest meet each other more often.
  const some = (table: object) => Object.keys(table).filter(() => dice.chance(0.5));
  // A manual ring does not check its disks, so no run has both.
  const flavour = dice.pick(["calm", "plain", "plain", "disks", "disks", "manual"]);
  const drawn = {
    actions: [
      dice.pick(["add", "remove"]),
      ...some(GENTLE_CALLS),
      ...(flavour === "calm" ? [] : some(rough)),
      ...(flavour === "manual" ? ["switchMode", "moveByHand", "moveByHand", "moveByHand"] : []),
      ...(flavour === "disks" ? ["repair"] : []),
    ],
    faults:
      flavour === "calm"
        ? []
        : ["crash", ...some(FAULTS), ...(flavour === "disks" ? Object.keys(DISK_FAULTS) : [])],
  };
  const [actions, faults] = (["actions", "faults"] as const).map((kind) => {
    const unknown = only[kind]?.find((name) => !Object.hasOwn(every[kind], name));
    if (unknown)
      throw new Failure("unknown name", `${unknown}; the ${kind} are ${Object.keys(every[kind]).join(", ")}`);
    return only[kind] ?? drawn[kind];
  }) as [string[], string[]];
  const isManual = actions.some((name) => name in MANUAL_ACTIONS);
  const isCalm = faults.length === 0 && actions.every((name) => name in GENTLE_CALLS);

  await createRing(world);
  await recovery.backUp(world);
  await world.clients.start();
  const run = { isOver: false };
  const operated = operate(
    world,
    actions.map((name) => every.actions[name]),
    recovery.backUp,
  ).finally(() => {
    run.isOver = true;
  });
  try {
    await Promise.all([
      operated,
      causeFaults(
        world,
        faults.filter((name) => !isManual || name in FAULTS),
        run,
      ),
    ]);
    await world.clients.stop();
    await finish(world, isCalm);
  } catch (error) {
    // A lost write says more than whatever it went on to break.
    if (!(error instanceof Failure)) checkHistory(world, `before this: ${error}`);
    throw error;
  }
}

async function createRing(world: World) {
  const { dice } = world.sim;
  // One weak setting weakens the check for the rest of the run, so most runs have none.
  const allowed = dice.chance(0.7)
    ? SETTINGS.filter((each) => guaranteeOf(each) === "linearizable")
    : SETTINGS;
  world.choices = [
    SINGLE,
    { ...SINGLE, ...QUORUMS },
    dice.pick(allowed),
    dice.pick(allowed),
    dice.pick(allowed),
  ];
  const settings = dice.pick([SINGLE, ...world.choices]);
  world.expectSettings(settings);
  const shards = [];
  for (const id of "abcd".slice(0, Math.max(settings.replicas + 1, dice.between(2, 3))))
    shards.push((await world.addSite(id)).spec);
  const shown = `${shards.map(({ id }) => id)} ${JSON.stringify(settings)}`;
  await world.call("PUT", RING_PATH, { ...BASE_SPEC, ...settings, shards }, shown);
  if (!(await world.publishes()))
    throw new Failure("ring is not published", JSON.stringify(await world.status()));
  world.clients.addStaleRouter();
}

async function operate(world: World, actions: Action[], backUp: (world: World) => Promise<void>) {
  const { clock, dice } = world.sim;
  for (let left = ACTIONS_A_RUN; left > 0; left--) {
    const ring = await world.look();
    if (!ring) throw new Failure("ring is gone", "no call deleted it");
    await dice.pick(actions)?.(world, ring);
    // Otherwise the next call comes while this one's handoff is under way.
    if (dice.chance(0.5)) await world.settles(8_000);
    await clock.sleep(dice.between(0, dice.pick([200, 2_000])));
    if (dice.chance(0.3)) await backUp(world);
    if (dice.chance(0.5)) world.note(`start ${world.clients.addStaleRouter()}`);
  }
}

async function causeFaults(world: World, names: string[], run: { isOver: boolean }) {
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
    const strikes = [[name, victim] as const];
    const isDouble = second in FAULTS && (second !== name || name !== "control") && dice.chance(0.35);
    if (isDouble) strikes.push([second, dice.pick(world.sites.filter((site) => site !== victim))]);
    world.clients.burst();
    await Promise.all(
      strikes.map(([name, site]) => FAULTS[name]!(world, site, dice.pick([5, 200, 1_500, 1_500, 12_000]))),
    );
  }
}
