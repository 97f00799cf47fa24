// Automatic handoffs, as a feature of the control plane. docs/protocol.md describes the protocol.
import type { handoffOperations } from "../../api/contract/handoff.ts";
import type { Feature } from "../../api/feature.ts";
import type { Core } from "../../core/index.ts";
import { Problem } from "../../core/problem.ts";
import type { Job } from "../../core/scheduler.ts";
import { hasAutoHandoff } from "../../core/state/ring-state.ts";
import { runAlarm } from "./alarm.ts";
import type { Driver } from "./driver.ts";
import { Drivers } from "./drivers.ts";
import { inspect } from "./inspection.ts";
import { Superseded } from "./roster.ts";
import { statusOf } from "./status.ts";
import { verifyStep } from "./verify.ts";

/** Errors that routers report bring a shard's greeting forward, but no more often than this. */
const HURRY_AFTER_MS = 1_000;

export function handoffFeature(core: Core): Feature<keyof typeof handoffOperations> {
  const { plane } = core;
  const drivers = new Drivers(core);
  const job: Job = {
    name: "handing off",
    budget: { calls: 20, connections: 4 },
    dueAt: () => Math.min(...drivers.all().map((driver) => driver.dueAt())),
    run: (budget) => runAlarm(drivers, budget, plane.world),
  };

  /** For a request that calls shards, during which the ring may be restored or made anew. */
  async function withDriver<Result>(
    name: string,
    work: (driver: Driver) => Promise<Result>,
  ): Promise<Result> {
    const driver = drivers.of(name);
    if (!driver) throw new Error(`ring ${name} has no driver`);
    try {
      return await work(driver);
    } catch (error) {
      if (!(error instanceof Superseded)) throw error;
      throw new Problem(
        "stale_version",
        `Ring "${name}" was replaced while its shards were asked. Repeat the call.`,
      );
    } finally {
      driver.wake();
    }
  }

  return {
    jobs: [job],
    handlers: {
      "POST /v1/rings/{ring}/verify": ({ params, query, body, caller }) => {
        if (!hasAutoHandoff(plane.rings.require(params.ring)))
          throw new Problem(
            "unsupported",
            'Only the shards of a ring with handoff: "auto" know what they should hold.',
          );
        const { repair, dryRun, abandon = [], rehome = [] } = query;
        const order =
          repair && dryRun ? { repair: false, abandon: [], rehome: [] } : { repair, abandon, rehome };
        return withDriver(params.ring, (driver) =>
          verifyStep(driver, { ...order, by: caller.name }, body.cursor),
        );
      },
    },
    holdsBack: (ring) => hasAutoHandoff(ring) && drivers.of(ring.name)?.context.roster.state.isNew === true,
    onVersion: (made) => drivers.onVersion(made),
    inspect: (proposed) => withDriver(proposed.before.name, (driver) => inspect(driver, proposed)),
    onShardError(ring, shard) {
      const driver = plane.rings.get(ring) && drivers.of(ring);
      const member = driver?.context.roster.state.members.get(shard);
      if (!member || plane.now() - member.greetedAt < HURRY_AFTER_MS) return;
      member.greetedAt = 0;
      driver?.wake();
    },
    status(ring) {
      const driver = drivers.of(ring.name);
      return driver ? statusOf(driver) : {};
    },
  };
}
