import type { Plane } from "./plane.ts";

/** What a job may use of one alarm's calls to shards. */
export interface CallBudget {
  readonly calls: number;
  /** How many may be open at once. */
  readonly connections: number;
}

/** Background work. The object has one alarm, which every job shares. */
export interface Job {
  readonly name: string;
  /** When it should next run, or Infinity. Asked after every request, so it must be cheap. */
  dueAt(): number;
  run(budget: CallBudget): Promise<void> | void;
  /** It may run again within one alarm. */
  readonly repeats?: boolean;
  /** What it needs to call shards: that much, or whatever the others leave. With too little left it waits for the next alarm. */
  readonly budget?: CallBudget | "rest";
  /** It changes no ring and calls no shard, so it may run while KV holds another's snapshot. */
  readonly runsWhileForeign?: boolean;
}

/** Service bindings allow an event 32 calls, and the runtime 6 open connections. */
const ALARM_BUDGET: CallBudget = { calls: 30, connections: 6 };
/** One job alone leaves a connection for KV. */
const JOB_CONNECTIONS_MAX = 5;
const NO_CALLS: CallBudget = { calls: 0, connections: 0 };
const POLL_MS = 50;
const AFTER_FAULT_MS = 5_000;
/** Cloudflare allows itself a minute. Past this, the alarm is taken for lost. */
const ALARM_LATE_MS_MAX = 90_000;

export class Scheduler {
  readonly #plane: Plane;
  readonly #jobs: readonly Job[];
  readonly #isForeign: () => boolean;
  readonly #notBefore = new Map<Job, number>();
  #armedAt = Infinity;

  constructor(plane: Plane, jobs: readonly Job[], isForeign: () => boolean) {
    this.#plane = plane;
    this.#jobs = jobs.toSorted((a, b) => Number(a.budget === "rest") - Number(b.budget === "rest"));
    this.#isForeign = isForeign;
  }

  /** Sets the alarm for the next job. Each `setAlarm` is a billed write, so only when that is sooner. */
  async arm(): Promise<void> {
    const dueAt = Math.min(...this.#jobs.map((job) => this.#dueAt(job)));
    const now = this.#plane.now();
    // workerd drops an alarm that is set for the very millisecond of the one that is running.
    const alarmAt = Math.max(Math.ceil(dueAt), now + 1);
    const isOverdue = now - this.#armedAt > ALARM_LATE_MS_MAX;
    if (alarmAt === Infinity || (alarmAt >= this.#armedAt && !isOverdue)) return;
    this.#armedAt = alarmAt;
    await this.#plane.storage.setAlarm(alarmAt);
  }

  /** Jobs run side by side, and one that falls due meanwhile starts too: a slow probe never holds up a publish. */
  async runDue(): Promise<void> {
    const running = new Map<Job, Promise<unknown>>();
    const started = new Set<Job>();
    let left = ALARM_BUDGET;
    for (;;) {
      for (const job of this.#jobs) {
        if (running.has(job) || (started.has(job) && !job.repeats) || this.#dueAt(job) > this.#plane.now())
          continue;
        const budget = budgetFor(job, left);
        if (!budget) continue;
        left = { calls: left.calls - budget.calls, connections: left.connections - budget.connections };
        started.add(job);
        running.set(
          job,
          this.#run(job, budget).then(() => running.delete(job)),
        );
      }
      if (running.size === 0) break;
      await Promise.race([...running.values(), this.#plane.world.sleep(POLL_MS)]);
    }
    this.#armedAt = Infinity;
    await this.arm();
  }

  #dueAt(job: Job): number {
    if (!job.runsWhileForeign && this.#isForeign()) return Infinity;
    return Math.max(job.dueAt(), this.#notBefore.get(job) ?? 0);
  }

  /** The runtime gives up on an alarm that keeps throwing, so no fault may escape. */
  async #run(job: Job, budget: CallBudget): Promise<void> {
    try {
      await job.run(budget);
    } catch (error) {
      console.error(`${job.name} failed`, error);
      this.#notBefore.set(job, this.#plane.now() + AFTER_FAULT_MS);
    }
  }
}

function budgetFor({ budget = NO_CALLS }: Job, left: CallBudget): CallBudget | undefined {
  if (budget !== "rest")
    return budget.calls <= left.calls && budget.connections <= left.connections ? budget : undefined;
  const connections = Math.min(JOB_CONNECTIONS_MAX, left.connections);
  return left.calls > 0 && connections > 0 ? { calls: left.calls, connections } : undefined;
}
