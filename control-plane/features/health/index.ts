// Health checks as jobs, and as `status` shows them. docs/health.md has the rules.
import type * as z from "zod";
import type { Shard } from "../../../ring/spec.ts";
import type { healthChecks } from "../../api/contract/status.ts";
import type { Plane } from "../../core/plane.ts";
import { isForeign } from "../../core/publish/publisher.ts";
import type { Job } from "../../core/scheduler.ts";
import { iso } from "../../core/time.ts";
import { Checker } from "./checker.ts";
import type { Verdict } from "./verdict.ts";
import type { Watch } from "./watch.ts";

const create = (plane: Plane): Checker => new Checker(plane);

export const healthJobs: readonly Job[] = [
  {
    name: "checking health",
    dueAt: (plane) => (isForeign(plane) ? Infinity : plane.memory(create).dueAt()),
    run: (plane) => plane.memory(create).run(),
  },
  {
    // After a change or a restore, a mark may outlast the shard, the address or the checks that it came from.
    name: "clearing marks",
    repeats: true,
    dueAt: (plane) => (plane.memory(create).outOfStep().length > 0 && !isForeign(plane) ? 0 : Infinity),
    run: (plane) => plane.memory(create).publishMarks(),
  },
];

/** Where there are more shards than can be probed in an interval, this one goes first. */
export function hurryProbe(plane: Plane, ring: string, shard: string): void {
  const watch = plane.memory(create).watchOf(ring);
  if (watch?.verdicts.has(shard)) watch.hurried.add(shard);
}

interface HealthView {
  readonly ring: z.infer<typeof healthChecks> | null;
  shard(shard: Shard): { health: Verdict["health"]; reason: string; avoided: boolean };
}

export function healthView(plane: Plane, ring: string): HealthView {
  const watch = plane.memory(create).watchOf(ring);
  return {
    ring: watch ? overviewOf(watch) : null,
    shard(shard: Shard): ReturnType<HealthView["shard"]> {
      const verdict = watch?.verdicts.get(shard.id);
      if (watch && verdict)
        return { health: verdict.health, reason: reasonFor(watch, verdict), avoided: verdict.isMarked };
      const unprobed = shard.down
        ? "marked down, so not probed"
        : `the control plane has no binding ${shard.binding}`;
      return { health: "unknown", reason: watch ? unprobed : "no health checks", avoided: false };
    },
  };
}

function isWithheld({ health, isMarked }: Verdict): boolean {
  return isMarked !== (health === "failing");
}

function overviewOf({ verdicts, isSuspect }: Watch): z.infer<typeof healthChecks> {
  const all = [...verdicts.values()];
  const checkedAt = all.reduce((latest, { probedAt }) => Math.max(latest, probedAt), 0);
  return {
    checkedAt: checkedAt > 0 ? iso(checkedAt) : null,
    suspect: isSuspect,
    withheld: all.filter(isWithheld).length,
  };
}

function reasonFor({ health: { fall, rise }, isSuspect }: Watch, verdict: Verdict): string {
  const { last, streak, isMarked } = verdict;
  if (!last) return "not probed yet";
  const progress = last.isGood ? ` (${streak} of ${rise} to recover)` : ` (${streak} of ${fall} to fail)`;
  const found = last.detail + (streak > 0 ? progress : "");
  if (!isWithheld(verdict)) return found;
  if (isMarked) return `${found}; still avoided, to damp flapping`;
  return `${found}; not avoided${isSuspect ? ", since most probes fail and the fault may be the prober's" : " yet"}`;
}
