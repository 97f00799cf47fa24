// One ring's request counts, errors and latencies, from the calls that routers sampled.
import type * as z from "zod";
import { CACHED, FIRST, isError, KEY_MISSING, type SampledCall } from "../../../protocol/report.ts";
import type { rates, traffic } from "../../api/contract/traffic.ts";
import { iso } from "../../core/time.ts";

/** Rates cover the current period and the one before it. */
const PERIOD_MS = 30_000;
const WINDOW_MIN_MS = 1_000;
const BUCKETS_PER_DOUBLING = 4;
const VERSIONS_MAX = 16;
/** Only a sample of calls is reported, so one sighting of a cache counts for this long. */
const CACHE_SEEN_MS = 600_000;

interface Counts {
  requests: number;
  errors: number;
  missingKey: number;
}

interface Timed extends Counts {
  totalMs: number;
  /** Calls, by the logarithm of their latency. */
  buckets: Record<number, number>;
}

interface Row {
  total: Counts;
  current?: Timed;
  previous?: Timed;
  /** When a cache last answered for the shard. */
  cachedAt?: number;
}

interface VersionSeen {
  readonly version: number;
  lastSeenAt: number;
  current: number;
  previous: number;
}

export interface StoredFigures {
  countedSince: number;
  reportedAt: number;
  windowStartedAt: number;
  periodStartedAt: number;
  readonly ring: Row;
  readonly shards: [string, Row][];
  versions: VersionSeen[];
}

const noCounts = (): Counts => ({ requests: 0, errors: 0, missingKey: 0 });
const noTimes = (): Timed => ({ ...noCounts(), totalMs: 0, buckets: {} });

export class Figures {
  readonly #state: Omit<StoredFigures, "shards">;
  readonly #shards: Map<string, Row>;

  constructor({ shards, ...state }: StoredFigures) {
    this.#state = state;
    this.#shards = new Map(shards);
  }

  static since(time: number): Figures {
    const times = { countedSince: time, reportedAt: time, windowStartedAt: time, periodStartedAt: time };
    return new Figures({ ...times, ring: { total: noCounts() }, shards: [], versions: [] });
  }

  /** Shards that have left the ring are dropped here. */
  stored(members: ReadonlySet<string>): StoredFigures {
    for (const id of this.#shards.keys()) if (!members.has(id)) this.#shards.delete(id);
    return { ...this.#state, shards: [...this.#shards] };
  }

  /** Prometheus takes any fall in a counter for a fall to zero, so totals that have lost anything start again. */
  restartTotalsBefore(lostAt: number): void {
    if (this.#state.reportedAt >= lostAt) return;
    this.#state.countedSince = lostAt;
    for (const row of this.#rows()) row.total = noCounts();
  }

  add(calls: readonly SampledCall[], members: ReadonlySet<string>, spanMs: number, now: number): void {
    const state = this.#state;
    this.#advance(now);
    if (!state.ring.current && !state.ring.previous) {
      state.windowStartedAt = now - spanMs;
      state.periodStartedAt = now;
    }
    state.reportedAt = now;
    for (const call of calls) {
      const [, version, shard, , marks, , , weight] = call;
      const requests = marks & FIRST ? weight : 0;
      count(state.ring, call, requests);
      this.#see(version, requests, now);
      if (shard === null || !members.has(shard)) continue;
      if (!this.#shards.has(shard)) this.#shards.set(shard, { total: noCounts() });
      const row = this.#shards.get(shard)!;
      count(row, call, weight);
      if (marks & CACHED) row.cachedAt = now;
    }
    state.versions = state.versions
      .filter(({ lastSeenAt }) => now - lastSeenAt < 2 * PERIOD_MS)
      .sort((a, b) => b.version - a.version);
    // The oldest is the one that an operator is waiting for.
    state.versions.splice(VERSIONS_MAX - 1, state.versions.length - VERSIONS_MAX);
  }

  view(now: number): { ring: z.infer<typeof traffic>; shard(id: string): z.infer<typeof rates> } {
    this.#advance(now);
    const { ring, versions, countedSince, reportedAt, windowStartedAt } = this.#state;
    const windowMs = Math.max(WINDOW_MIN_MS, now - windowStartedAt);
    const requests = recent(ring, "requests");
    return {
      ring: {
        ...ratesOf(ring, windowMs),
        missingKeyPerSecond: (recent(ring, "missingKey") * 1000) / windowMs,
        missingKey: Math.round(ring.total.missingKey),
        windowMs,
        countedSince: iso(countedSince),
        reportedAt: iso(reportedAt),
        ageMs: now - reportedAt,
        versionsSeen: versions.map(({ version, current, previous, lastSeenAt }) => ({
          version,
          share: requests > 0 ? (current + previous) / requests : 0,
          lastSeenAt: iso(lastSeenAt),
        })),
      },
      shard: (id) => ratesOf(this.#shards.get(id) ?? { total: noCounts() }, windowMs),
    };
  }

  isBehindCache(shard: string, now: number): boolean {
    return now - (this.#shards.get(shard)?.cachedAt ?? -Infinity) < CACHE_SEEN_MS;
  }

  #see(version: number, requests: number, now: number): void {
    const { versions } = this.#state;
    const seen = versions.find((each) => each.version === version);
    if (seen) {
      seen.current += requests;
      seen.lastSeenAt = now;
    } else versions.push({ version, lastSeenAt: now, current: requests, previous: 0 });
  }

  #advance(now: number): void {
    const state = this.#state;
    const periods = Math.floor((now - state.periodStartedAt) / PERIOD_MS);
    if (periods < 1) return;
    state.periodStartedAt += periods * PERIOD_MS;
    state.windowStartedAt = state.periodStartedAt - PERIOD_MS;
    for (const row of this.#rows()) {
      row.previous = periods === 1 ? row.current : undefined;
      row.current = undefined;
    }
    for (const seen of state.versions) {
      seen.previous = periods === 1 ? seen.current : 0;
      seen.current = 0;
    }
  }

  #rows(): Row[] {
    return [this.#state.ring, ...this.#shards.values()];
  }
}

function count(
  row: Row,
  [, , shard, , marks, status, latencyMs, weight]: SampledCall,
  requests: number,
): void {
  row.current ??= noTimes();
  const { total, current } = row;
  for (const counts of [total, current]) {
    counts.requests += requests;
    if (marks & KEY_MISSING) counts.missingKey += requests;
    if (shard !== null && isError(status)) counts.errors += weight;
  }
  if (shard === null) return;
  const bucket = Math.round(Math.log2(latencyMs + 1) * BUCKETS_PER_DOUBLING);
  current.buckets[bucket] = (current.buckets[bucket] ?? 0) + weight;
  current.totalMs += latencyMs * weight;
}

function recent({ current, previous }: Row, field: keyof Counts | "totalMs"): number {
  return (current?.[field] ?? 0) + (previous?.[field] ?? 0);
}

function ratesOf(row: Row, windowMs: number): z.infer<typeof rates> {
  return {
    requestsPerSecond: (recent(row, "requests") * 1000) / windowMs,
    errorsPerSecond: (recent(row, "errors") * 1000) / windowMs,
    latencyMs: latencyOf(row),
    requests: Math.round(row.total.requests),
    errors: Math.round(row.total.errors),
  };
}

function latencyOf(row: Row): z.infer<typeof rates>["latencyMs"] {
  let calls = 0;
  const cumulative = [row.current, row.previous]
    .flatMap((timed) => Object.entries(timed?.buckets ?? {}))
    .sort((a, b) => Number(a[0]) - Number(b[0]))
    .map(([bucket, weight]) => {
      calls += weight;
      return { ms: Math.round(2 ** (Number(bucket) / BUCKETS_PER_DOUBLING) - 1), calls };
    });
  if (calls === 0) return null;
  const quantile = (part: number): number => cumulative.find((each) => each.calls >= calls * part)!.ms;
  return { mean: recent(row, "totalMs") / calls, p50: quantile(0.5), p99: quantile(0.99) };
}
