// An isolate's time is cut into periods. It draws by lot whether to sample a period, and reports at its end.
import { CONTROL_OBJECT } from "../../protocol/names.ts";
import * as report from "../../protocol/report.ts";
import { type Context, type Platform, type RouterEnv, waitAtMost } from "../platform.ts";
import type { Snapshots } from "../snapshots.ts";
import { writeDataPoints } from "./analytics.ts";

const GAP_MIN_MS = 2_000;
/** Isolates that all start at once spread their first reports over about twice this. */
const FIRST_GAP_MS = 6_000;
const AFTER_FAILURE_GAP_MS = 60_000;
/** By then the snapshot has caught up with the control plane's answer. */
const ANSWER_LASTS_MS = 300_000;
const LOCAL_WAIT_MS = 250;
const WAIT_MIN_MS = 200;
/** A period's requests are all sampled up to this many, shared among its rings, and ever fewer of them beyond. */
const SAMPLES = 1_024;
/** The runtime gives background work this long. A report that is still unsent by then was dropped. */
const BACKGROUND_MS = 30_000;

/** Requests by ring. */
type Counts = Map<string, { requests: number }>;

export class Sampler {
  readonly #platform: Platform;
  readonly #snapshots: Snapshots;
  #calls: report.SampledCall[] = [];
  #counts: Counts = new Map();
  #earlierCounts: Counts = new Map();
  #periodEndsAt = 0;
  #gapMs = 0;
  /** How many periods this one stands for. 0 if it is skipped. */
  #periods = 0;
  #answer = { gapMs: 0, until: 0 };
  #sendsBy = 0;

  constructor(platform: Platform, snapshots: Snapshots) {
    this.#platform = platform;
    this.#snapshots = snapshots;
  }

  /** How many requests this one stands for. 0 leaves it out. */
  weigh(ring: string, now: number): number {
    if (now >= this.#periodEndsAt) this.#startPeriod(now);
    if (this.#periods === 0) return 0;
    let count = this.#counts.get(ring);
    if (!count) {
      count = { requests: 0 };
      this.#counts.set(ring, count);
    }
    const expected = Math.max(++count.requests, this.#earlierCounts.get(ring)?.requests ?? 0);
    const oneIn = Math.ceil((expected * this.#counts.size) / SAMPLES);
    // By lot, since every nth request would fall in step with clients that repeat a cycle.
    return oneIn === 1 || this.#platform.random() * oneIn < 1 ? oneIn * this.#periods : 0;
  }

  record(call: report.SampledCall, env: RouterEnv, context: Context): void {
    if (!env.RINGWAY_CONTROL && !env.RINGWAY_ANALYTICS) {
      this.#periods = 0;
      this.#periodEndsAt = Infinity;
      return;
    }
    if (this.#calls.length < report.REPORT_CALLS_MAX) this.#calls.push(call);
    const now = this.#platform.now();
    if (now < this.#sendsBy) return;
    // The wait belongs to this request, so the last calls are reported even if no other request comes.
    this.#sendsBy = now + BACKGROUND_MS;
    const waitMs = env.RINGWAY_LOCAL ? LOCAL_WAIT_MS : Math.max(WAIT_MIN_MS, this.#periodEndsAt - now);
    context.waitUntil(waitAtMost(this.#platform, waitMs).then(() => this.#send(env, now)));
  }

  #startPeriod(now: number): void {
    const { gapMs, until } = this.#answer;
    this.#gapMs = Math.max(
      now < until ? gapMs : this.#snapshots.reportGapMs,
      this.#gapMs === 0 ? FIRST_GAP_MS : GAP_MIN_MS,
    );
    const periods = Math.max(1, this.#gapMs / report.PERIOD_MS);
    this.#periods = periods === 1 || this.#platform.random() * periods < 1 ? periods : 0;
    this.#periodEndsAt = now + (this.#gapMs / periods) * (0.1 + 1.8 * this.#platform.random());
  }

  async #send(env: RouterEnv, startedAt: number): Promise<void> {
    const calls = this.#calls;
    const sent: report.Report = { gapMs: this.#gapMs, spanMs: this.#platform.now() - startedAt, calls };
    this.#calls = [];
    this.#sendsBy = 0;
    this.#earlierCounts = this.#counts;
    this.#counts = new Map();

    let gapMs = Math.max(AFTER_FAILURE_GAP_MS, this.#gapMs);
    try {
      writeDataPoints(env.RINGWAY_ANALYTICS, calls, this.#platform);
      const response = await env.RINGWAY_CONTROL?.getByName(CONTROL_OBJECT).fetch(
        `https://control${report.REPORT_PATH}`,
        { method: "POST", body: JSON.stringify(sent) },
      );
      gapMs = ((await response?.json()) as report.ReportAnswer | undefined)?.gapMs ?? gapMs;
    } catch (error) {
      this.#platform.warn(`a traffic report was lost: ${error}`);
    }
    if (!env.RINGWAY_LOCAL) this.#answer = { gapMs, until: this.#platform.now() + ANSWER_LASTS_MS };
  }
}
