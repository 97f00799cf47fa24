// The operator's ways of replacing a ring: from a backup, after the control plane's loss, and by deleting it.
import type { Bookmark } from "../../support/sim/storage.ts";
import { RING_PATH } from "../../support/store/admin.ts";
import { type Action, apply, maybeForced, outsider, RESHAPES } from "./calls.ts";
import { Failure } from "./failure.ts";
import type { World } from "./world.ts";

interface Backup {
  readonly name: string;
  readonly document: unknown;
  readonly bookmark: Bookmark;
  /** How many writes KV had taken. */
  readonly kvWrites: number;
}

export function recoveryActions() {
  const backups: Backup[] = [];

  async function backUp(world: World) {
    const { control, kv } = world.sim;
    const { body: document } = await world.ask("GET", "/v1/backup");
    const name = `backup ${backups.length}`;
    backups.push({ name, document, bookmark: control.storage.bookmark(), kvWrites: kv.writes.length });
    world.note(`take ${name}`);
  }

  function restore(world: World) {
    const { name, document } = world.sim.dice.pick(backups);
    return world.call("POST", maybeForced(world, "/v1/restore"), document, name);
  }

  /** The control plane can notice only what KV shows it, so KV must have the operator's last change. */
  const loseControl: Action = async (world, ring) => {
    const { control, dice, kv, clock } = world.sim;
    const changesAddressOrMode =
      ring.status.addressMoves?.length > 0 || (!ring.isAuto && ring.specs.length > 1);
    if (changesAddressOrMode || !(await world.publishes())) return;
    const point = dice.pick([
      undefined,
      ...backups.filter(({ kvWrites }) => kvWrites + 1 < kv.writes.length),
    ]);
    world.note(point ? `rewind the control plane to ${point.name}` : "the control plane loses its state");
    control.rewind(point?.bookmark);
    await clock.sleep(dice.between(500, 3_000));
    if (dice.chance(0.3)) await apply(world, ring.spec, { seed: undefined });
    const { status } = await dice.pick([
      () => restore(world),
      () => world.call("POST", maybeForced(world, "/v1/snapshot/adopt")),
      () => world.call("POST", maybeForced(world, "/v1/snapshot/overwrite")),
    ])();
    if (status !== 200) await world.call("POST", "/v1/snapshot/adopt?force=true");
    await bringBack(world, ring.spec);
  };

  const recreate: Action = async (world, ring) => {
    const { dice, clock } = world.sim;
    const { spec, version } = ring;
    const { status } = await world.call("DELETE", `${RING_PATH}?force=${dice.chance(0.9)}`);
    if (status !== 200) return;
    await clock.sleep(dice.pick([0, 1_500, 12_000]));
    if (dice.chance(0.3)) world.note(`start ${world.clients.addStaleRouter()}`);
    await dice.pick([
      () => apply(world, spec, { seed: undefined }),
      () => apply(world, spec, dice.pick(RESHAPES)),
      async () =>
        apply(world, spec, {
          shards: [...spec.shards.slice(dice.between(0, 1)), await outsider(world, ring)],
        }),
      () =>
        world.call("POST", maybeForced(world, `${RING_PATH}/rollback`), { version: dice.pick([1, version]) }),
      () => restore(world),
    ])();
    await bringBack(world, spec);
  };

  return { backUp, actions: { restore, loseControl: alone(loseControl), recreate: alone(recreate) } };
}

const alone =
  (action: Action): Action =>
  async (world, ring) => {
    if (world.loss) return;
    world.loss = "ring";
    await action(world, ring);
    world.loss = undefined;
  };

/** Creates the ring again if it is gone. That may be refused while a shard is out of reach. */
async function bringBack(world: World, spec: object) {
  for (let tries = 0; !(await world.status()); tries++) {
    if (tries > 0) await world.sim.clock.sleep(10_000);
    if (tries === 12) throw new Failure("ring cannot come back", "its last spec is refused");
    await apply(world, spec, {}, `${RING_PATH}?force=true`);
  }
}
