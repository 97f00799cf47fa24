import { expect, test } from "vitest";
import { type Job, Scheduler } from "../../control-plane/core/scheduler.ts";
import { bareCore } from "./bare-core.ts";

const HANDOFF = { calls: 20, connections: 4 };

/** The budgets that one alarm gives, by job. */
async function alarm(jobs: Record<string, Partial<Job>>, isForeign = false) {
  const given = {};
  const all = Object.entries(jobs).map(([name, job]) => ({
    name,
    ...job,
    dueAt: () => (name in given ? Infinity : (job.dueAt?.call(given) ?? 0)),
    run(budget) {
      given[name] = budget;
    },
  }));
  await new Scheduler(bareCore().plane, all, () => isForeign).runDue();
  return given;
}

test("a handoff gets its calls first, and probes the rest of 30", async () => {
  expect(await alarm({ probes: { budget: "rest" }, handoff: { budget: HANDOFF } })).toEqual({
    handoff: HANDOFF,
    probes: { calls: 10, connections: 2 },
  });
});

test("a handoff that falls due once the calls are given out waits for the next alarm", async () => {
  function afterProbes() {
    return "probes" in this ? 0 : Infinity;
  }
  expect(
    await alarm({ probes: { budget: "rest" }, handoff: { budget: HANDOFF, dueAt: afterProbes } }),
  ).toEqual({
    probes: { calls: 30, connections: 5 },
  });
});

test("while KV holds another's snapshot, only the jobs that say so run", async () => {
  expect(Object.keys(await alarm({ steps: {}, publishing: { runsWhileForeign: true } }, true))).toEqual([
    "publishing",
  ]);
});
