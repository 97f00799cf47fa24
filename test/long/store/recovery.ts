// The operator's ways of replacing a ring: from a backup, after the control plane's loss, and by deleting it.
import { RING_PATH } from "../../support/store/admin.ts";
import { type Action, apply, maybeForced, outsider, RESHAPES } from "./calls.ts";
import { Failure } from "./failure.ts";
import type { Ring, World } from "./world.ts";

export const RECOVERIES: Record<string, Action> = {
  restore,
  loseControl: alone(loseControl),
  recreate: alone(recreate),
};

export async function backUp(world: World) {
  const { control, kv } = world.sim;
  const { body: document } = await world.ask("GET", "/v1/backup");
  const name = `backup ${world.backups.length}`;
  world.backups.push({ name, document, bookmark: control.storage.bookmark(), kvWrites: kv.writes.length });
  world.note(`take ${name}`);
}

function restore(world: World) {
  const { name, document } = world.sim.dice.pick(world.backups);
  return world.call("POST", maybeForced(world, "/v1/restore"), document, name);
}

/** The control plane can notice only what KV shows it, so KV must have every change that the shards cannot report. */
async function loseControl(world: World, { spec, specs, status }: Ring) {
  const { control, dice, kv, clock } = world.sim;
  const isChangingMode = specs.some(({ handoff }) => handoff !== spec.handoff);
  if (isChangingMode || status.addressMoves?.length > 0 || !(await world.publishes())) return;
  // One write may have been on its way when the bookmark was taken.
  const point = dice.pick([
    undefined,
    ...world.backups.filter(({ kvWrites }) => kvWrites + 1 < kv.writes.length),
  ]);
  world.note(
    point ? `! the control plane is rewound to ${point.name}` : "! the control plane loses its state",
  );
  control.rewind(point?.bookmark);
  await clock.sleep(dice.between(500, 3_000));
  if (dice.chance(0.3)) await applyWithoutSeed(world, spec);
  const answer = await dice.pick([
    () => restore(world),
    () => world.call("POST", maybeForced(world, "/v1/snapshot/adopt")),
    () => world.call("POST", maybeForced(world, "/v1/snapshot/overwrite")),
  ])();
  if (answer.status !== 200) await world.call("POST", "/v1/snapshot/adopt?force=true");
  await bringBack(world, spec);
}

async function recreate(world: World, ring: Ring) {
  const { dice, clock } = world.sim;
  const { spec, version } = ring;
  const { status } = await world.call("DELETE", `${RING_PATH}?force=${dice.chance(0.9)}`);
  if (status !== 200) return;
  await clock.sleep(dice.pick([0, 1_500, 12_000]));
  if (dice.chance(0.3)) world.note(`start ${world.clients.addStaleRouter()}`);
  await dice.pick([
    () => applyWithoutSeed(world, spec),
    () => apply(world, spec, dice.pick(RESHAPES)),
    async () =>
      apply(world, spec, {
        shards: [...spec.shards.slice(0, dice.pick([-1, 9])), await outsider(world, ring)],
      }),
    () =>
      world.call("POST", maybeForced(world, `${RING_PATH}/rollback`), { version: dice.pick([1, version]) }),
    () => restore(world),
  ])();
  await bringBack(world, spec);
}

/** As the operator's own file has it. */
function applyWithoutSeed(world: World, spec: object) {
  return world.call("PUT", maybeForced(world, RING_PATH), { ...spec, seed: undefined }, "with no seed");
}

/** Creates the ring again if it is gone. That may be refused while a shard is out of reach. */
async function bringBack(world: World, spec: object) {
  for (let tries = 0; !(await world.status()); tries++) {
    if (tries > 0) await world.sim.clock.sleep(10_000);
    if (tries === 15) throw new Failure("ring cannot come back", "its last spec is refused");
    await apply(world, spec, {}, `${RING_PATH}?force=true`);
  }
}

function alone(action: Action): Action {
  return async (world, ring) => {
    if (world.loss) return;
    world.loss = "ring";
    await action(world, ring);
    world.loss = undefined;
  };
}
