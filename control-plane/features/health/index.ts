// Health checks as jobs, and as `status` shows them. docs/health.md has the rules.
import type * as z from "zod";
import type { healthChecks } from "../../api/contract/status.ts";
import type { Feature, StatusPart } from "../../api/feature.ts";
import type { Core } from "../../core/index.ts";
import type { Job } from "../../core/scheduler.ts";
import { iso } from "../../core/time.ts";
import { Checker } from "./checker.ts";
import type { Verdict } from "./verdict.ts";
import type { Watch } from "./watch.ts";

export function healthFeature({ plane }: Core): Feature {
  const checker = new Checker(plane);
  const jobs: Job[] = [
    {
      name: "checking health",
      budget: "rest",
      dueAt: () => checker.dueAt(),
      run: (budget) => checker.run(budget),
    },
    {
      // After a change or a restore, a mark may outlast the shard, the address or the checks that it came from.
      name: "clearing marks",
      repeats: true,
      dueAt: () => (checker.outOfStep().length > 0 ? 0 : Infinity),
      run: () => checker.publishMarks(),
    },
  ];
  return {
    handlers: {},
    jobs,
    // Where there are more shards than can be probed in an interval, this one goes first.
    onShardError(ring, shard): void {
      const watch = checker.watchOf(ring);
      if (watch?.verdicts.has(shard)) watch.hurried.add(shard);
    },
    status(ring) {
      const watch = checker.watchOf(ring.name);
      return watch ? statusOf(watch) : {};
    },
  };
}

function statusOf(watch: Watch): StatusPart {
  return {
    ring: { healthChecks: overviewOf(watch) },
    shard({ id, down, binding }) {
      const verdict = watch.verdicts.get(id);
      if (verdict)
        return { health: verdict.health, reason: reasonFor(watch, verdict), avoided: verdict.isMarked };
      return { reason: down ? "marked down, so not probed" : `the control plane has no binding ${binding}` };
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
