// Automatic handoffs: what the rest of the control plane calls. docs/protocol.md describes the protocol.
import type { Layout } from "../../../ring/build/layout.ts";
import { sharesOf } from "../../../ring/build/moves.ts";
import type { handoffOperations } from "../../api/contract/handoff.ts";
import type { Feature } from "../../api/feature.ts";
import type { Core } from "../../core/index.ts";
import { Problem } from "../../core/problem.ts";
import type { Job } from "../../core/scheduler.ts";
import { hasAutoHandoff, pendingLayout, type RingState } from "../../core/state/ring-state.ts";
import { CALLS_PER_RUN, CONNECTIONS, Desk, Superseded } from "./desk.ts";
import { Driver } from "./driver.ts";
import { findDeadLeavers, lossesOf } from "./only-copies.ts";
import { movesAtOnce } from "./planner.ts";
import { progressOf } from "./progress.ts";
import { blankState, loadState, saveState } from "./state.ts";
import { verifyStep } from "./verify.ts";

/** A change of `replicas` or `writes` pauses the whole ring, for longer the more shards must vote. */
const RESIZE_SHARDS_MAX = 100;
/** A shard stores its part of the batch as one value, which must fit a 2 MB row. */
const RESIZE_SLOTS_MAX = 20_000;

export function handoffFeature(core: Core): Feature<keyof typeof handoffOperations> {
  const { plane } = core;
  /** Null for a ring that has never had automatic handoffs. The ring served last comes last. */
  const drivers = new Map<string, Driver | null>();

  function driverOf(ring: RingState): Driver | null {
    const { name } = ring;
    const known = drivers.get(name);
    if (known || (known === null && !hasAutoHandoff(ring))) return known;
    const state = loadState(plane, name) ?? (hasAutoHandoff(ring) ? blankState(false) : undefined);
    const driver = state ? new Driver(new Desk(core, name, state)) : null;
    drivers.set(name, driver);
    return driver;
  }

  function activeDrivers(): Driver[] {
    const live = new Set(plane.rings.all().map(driverOf));
    return [...drivers.values()].flatMap((driver) => (driver && live.has(driver) ? driver : []));
  }

  function dropDriver(name: string): void {
    const driver = drivers.get(name);
    if (driver) driver.desk.isSuperseded = true;
    drivers.delete(name);
  }

  const job: Job = {
    name: "handing off",
    budget: { calls: CALLS_PER_RUN, connections: CONNECTIONS },
    dueAt: () => Math.min(...activeDrivers().map((driver) => driver.dueAt())),
    async run() {
      const due = activeDrivers().filter((driver) => driver.dueAt() <= plane.now());
      const driver = due.find(({ isUrgent }) => isUrgent) ?? due[0];
      if (!driver) return;
      const { name } = driver.desk;
      drivers.delete(name);
      drivers.set(name, driver);
      try {
        await driver.run();
      } catch (error) {
        // Memory may be ahead of storage, so go on as after a restart.
        if (drivers.get(name) === driver) dropDriver(name);
        if (!(error instanceof Superseded)) throw error;
      }
    },
  };

  return {
    jobs: [job],
    handlers: {
      "POST /v1/rings/{ring}/verify": ({ params, query, body }) => {
        const ring = plane.rings.require(params.ring);
        if (hasAutoHandoff(ring))
          return verifyStep(driverOf(ring)!, query.repair && !query.dryRun, body.cursor);
        throw new Problem(
          "unsupported",
          'Only the shards of a ring with handoff: "auto" know what they should hold.',
        );
      },
    },
    holdsBack: (ring) => hasAutoHandoff(ring) && driverOf(ring)!.desk.state.isNew,
    onVersion({ ring, transition, after }) {
      if (transition === "changed") return;
      dropDriver(ring);
      saveState(
        plane,
        ring,
        after && hasAutoHandoff(after) ? blankState(transition === "created") : undefined,
      );
    },
    async inspect({ before, asked }) {
      const target = asked.find((change) => change.kind === "layout")?.layout;
      const driver = plane.rings.get(before.name) && driverOf(before);
      if (!target || !driver) return { losses: [], notes: [] };
      if (movesAtOnce(before.layout, target))
        for (const layout of [before.layout, target]) checkFitsOneBatch(layout);
      return {
        losses: lossesOf(before.layout, target, await findDeadLeavers(driver.desk, target)),
        notes: [],
      };
    },
    status(ring) {
      const driver = driverOf(ring);
      if (!driver) return {};
      return {
        ring: { kitErrors: Array.from(driver.desk.troubles, ([shard, { error }]) => ({ shard, error })) },
        handoff:
          pendingLayout(ring) && hasAutoHandoff(ring) ? progressOf(driver.desk, driver.error) : undefined,
      };
    },
  };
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
