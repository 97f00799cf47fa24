// Automatic handoffs: what the rest of the control plane calls. docs/protocol.md describes the protocol.
import type { Layout } from "../../../ring/build/layout.ts";
import { sharesOf } from "../../../ring/build/moves.ts";
import type { Handlers } from "../../api/call.ts";
import type { handoffOperations } from "../../api/contract/handoff.ts";
import type { Plane } from "../../core/plane.ts";
import { Problem } from "../../core/problem.ts";
import { isForeign } from "../../core/publish/publisher.ts";
import type { Job } from "../../core/scheduler.ts";
import { hasAutoHandoff, type RingState } from "../../core/state/ring-state.ts";
import { Desk, Superseded } from "./desk.ts";
import { Driver } from "./driver.ts";
import { findDeadLeavers, refuseLoss } from "./only-copies.ts";
import { movesAtOnce } from "./planner.ts";
import { progressOf } from "./progress.ts";
import { blankState, loadState, saveState } from "./state.ts";
import { verifyStep } from "./verify.ts";

export { movesAtOnce };

/** A change of `replicas` or `writes` pauses the whole ring, for longer the more shards must vote. */
const RESIZE_SHARDS_MAX = 100;
/** A shard stores its part of the batch as one value, which must fit a 2 MB row. */
const RESIZE_SLOTS_MAX = 20_000;

/** Null for a ring that has never had automatic handoffs. The ring served last comes last. */
const drivers = (): Map<string, Driver | null> => new Map();

export const handoffJob: Job = {
  name: "handing off",
  dueAt: (plane) => Math.min(...activeDrivers(plane).map((driver) => driver.dueAt())),
  async run(plane) {
    const due = activeDrivers(plane).filter((driver) => driver.dueAt() <= plane.now());
    const driver = due.find(({ isUrgent }) => isUrgent) ?? due[0];
    if (!driver) return;
    const { name } = driver.desk;
    const memory = plane.memory(drivers);
    memory.delete(name);
    memory.set(name, driver);
    try {
      await driver.run();
    } catch (error) {
      // Memory may be ahead of storage, so go on as after a restart.
      if (memory.get(name) === driver) dropDriver(plane, name);
      if (!(error instanceof Superseded)) throw error;
    }
  },
};

export function mayPublish(plane: Plane, ring: RingState): boolean {
  return !hasAutoHandoff(ring) || !driverOf(plane, ring)!.desk.state.isNew;
}

export function handoffStatus(plane: Plane, ring: RingState): ReturnType<typeof progressOf> | undefined {
  const driver = ring.staged && hasAutoHandoff(ring) ? driverOf(plane, ring)! : undefined;
  return driver && progressOf(driver.desk, driver.error);
}

/** The shards that the control plane cannot get through to, and why. */
export function kitErrors(plane: Plane, ring: RingState): { shard: string; error: string }[] {
  const troubles = driverOf(plane, ring)?.desk.troubles ?? [];
  return Array.from(troubles, ([shard, { error }]) => ({ shard, error }));
}

/** Before `target` is staged. It calls shards, so the ring may have changed by the time that it returns. */
export async function guardOnlyCopies(
  plane: Plane,
  ring: RingState,
  target: Layout,
  { force, dryRun }: { force?: boolean; dryRun?: boolean },
): Promise<void> {
  if (!hasAutoHandoff(ring) || ring.staged) return;
  if (movesAtOnce(ring.layout, target)) for (const layout of [ring.layout, target]) checkFitsOneBatch(layout);
  const { desk } = driverOf(plane, ring)!;
  const dead = await findDeadLeavers(desk, target);
  if (!force) refuseLoss(ring.layout, target, dead);
  else if (!dryRun && !desk.isSuperseded && !desk.ring.staged) {
    desk.state.abandoned = dead;
    desk.save();
  }
}

function checkFitsOneBatch(layout: Layout): void {
  const { spec, table } = layout;
  const fitsShards = spec.shards.length <= RESIZE_SHARDS_MAX;
  if (fitsShards && Math.max(...sharesOf(layout).copies) * table.cells.length <= RESIZE_SLOTS_MAX) return;
  throw new Problem(
    "limit_exceeded",
    `An automatic handoff can change replicas or writes on up to ${RESIZE_SHARDS_MAX} shards, with up to ${RESIZE_SLOTS_MAX} slots each.`,
  );
}

/** The ring was deleted or replaced from outside. If it lives on, its shards are asked what they hold. */
export function forgetHandoff(plane: Plane, name: string): void {
  dropDriver(plane, name);
  // A restored ring may be serving already, so it is not held back as a new one is.
  const ring = plane.rings.get(name);
  saveState(plane, name, ring && hasAutoHandoff(ring) ? blankState(false) : undefined);
}

export const handoffHandlers: Handlers<keyof typeof handoffOperations> = {
  "POST /v1/rings/{ring}/verify": ({ plane, params, query, body }) => {
    const ring = plane.rings.require(params.ring);
    if (hasAutoHandoff(ring))
      return verifyStep(driverOf(plane, ring)!, query.repair && !query.dryRun, body.cursor);
    throw new Problem(
      "unsupported",
      'Only the shards of a ring with handoff: "auto" know what they should hold.',
    );
  },
};

function activeDrivers(plane: Plane): Driver[] {
  if (isForeign(plane)) return [];
  const live = new Set(plane.rings.all().map((ring) => driverOf(plane, ring)));
  return [...plane.memory(drivers).values()].filter(
    (driver) => driver !== null && live.has(driver),
  ) as Driver[];
}

function driverOf(plane: Plane, ring: RingState): Driver | null {
  const { name } = ring;
  const memory = plane.memory(drivers);
  const known = memory.get(name);
  if (known || (known === null && !hasAutoHandoff(ring))) return known;
  const isNew = plane.rings.record(name)!.history.at(-1)!.action === "create";
  const state = loadState(plane, name) ?? (hasAutoHandoff(ring) ? blankState(isNew) : undefined);
  memory.set(name, state ? new Driver(new Desk(plane, name, state)) : null);
  return memory.get(name)!;
}

function dropDriver(plane: Plane, name: string): void {
  const memory = plane.memory(drivers);
  const driver = memory.get(name);
  if (driver) driver.desk.isSuperseded = true;
  memory.delete(name);
}
