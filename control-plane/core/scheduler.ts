import type { Plane } from "./plane.ts";

/** Background work. The object has one alarm, which every job shares. */
export interface Job {
  readonly name: string;
  /** When it should next run, or Infinity. Asked after every request, so it must be cheap. */
  dueAt(plane: Plane): number;
  run(plane: Plane): Promise<void> | void;
  /** It calls no shard, so it may run again within one alarm without using up that alarm's subrequests. */
  readonly repeats?: boolean;
}

const POLL_MS = 50;
const AFTER_FAULT_MS = 5_000;
/** Cloudflare allows itself a minute. Past this, the alarm is taken for lost. */
const ALARM_LATE_MS_MAX = 90_000;

export class Scheduler {
  readonly #plane: Plane;
  readonly #jobs: readonly Job[];
  readonly #notBefore = new Map<Job, number>();
  #armedAt = Infinity;

  constructor(plane: Plane, jobs: readonly Job[]) {
    this.#plane = plane;
    this.#jobs = jobs;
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
    for (;;) {
      for (const job of this.#jobs) {
        if (running.has(job) || (started.has(job) && !job.repeats) || this.#dueAt(job) > this.#plane.now())
          continue;
        started.add(job);
        running.set(
          job,
          this.#run(job).then(() => running.delete(job)),
        );
      }
      if (running.size === 0) break;
      await Promise.race([...running.values(), this.#plane.world.sleep(POLL_MS)]);
    }
    this.#armedAt = Infinity;
    await this.arm();
  }

  #dueAt(job: Job): number {
    return Math.max(job.dueAt(this.#plane), this.#notBefore.get(job) ?? 0);
  }

  /** The runtime gives up on an alarm that keeps throwing, so no fault may escape. */
  async #run(job: Job): Promise<void> {
    try {
      await job.run(this.#plane);
    } catch (error) {
      console.error(`${job.name} failed`, error);
      this.#notBefore.set(job, this.#plane.now() + AFTER_FAULT_MS);
    }
  }
}
