// Shares one run of the alarm, and its calls, among the rings that have work.
import pLimit from "p-limit";
import type { World } from "../../core/platform.ts";
import type { CallBudget } from "../../core/scheduler.ts";
import type { Driver } from "./driver.ts";
import type { Drivers } from "./drivers.ts";
import { Superseded } from "./roster.ts";

/** How soon work that falls due during a slow call is started. */
const LOOK_AGAIN_MS = 50;

export async function runAlarm(drivers: Drivers, budget: CallBudget, world: World): Promise<void> {
  const connect = pLimit(budget.connections);
  const running = new Set<Promise<void>>();
  const touched = new Set<Driver>();
  const faults: unknown[] = [];
  let left = budget.calls;
  const fail = (driver: Driver, error: unknown): void => {
    // Its memory may be ahead of storage, so it goes on as after a restart.
    drivers.drop(driver);
    if (!(error instanceof Superseded)) faults.push(error);
  };

  /** False if there is none, or it must wait. */
  function startNext(driver: Driver): boolean {
    const action = driver.next();
    if (!action) return false;
    const calls = Math.min(driver.callsFor(action), budget.calls);
    // Nothing less urgent may take its place, or a pause might never find enough calls.
    if (calls > left) left = -1;
    // A shard that hangs must not keep a batch's requests waiting for a connection.
    const atOnce = budget.connections - Number(driver.batches.length > 0 && action.kind !== "batch");
    if (left < 0 || (calls > 0 && running.size >= atOnce)) return false;
    left -= calls;
    touched.add(driver);
    drivers.putLast(driver);
    const step: Promise<void> = driver
      .perform(action, { calls, connect })
      .catch((error: unknown) => fail(driver, error))
      .finally(() => running.delete(step));
    running.add(step);
    return true;
  }

  do {
    if (running.size > 0) await Promise.race([...running, world.sleep(LOOK_AGAIN_MS)]);
    for (const driver of faults.length === 0 ? drivers.all() : []) while (left >= 0 && startNext(driver));
  } while (running.size > 0);
  for (const driver of touched) if (!driver.context.roster.isSuperseded) driver.finishRun();
  if (faults.length > 0) throw faults[0];
}
