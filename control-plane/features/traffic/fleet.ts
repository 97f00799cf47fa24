// How often each router isolate may report, so that all of them together stay within one budget.
import { PERIOD_MS } from "../../../protocol/report.ts";

const MEMORY_MS = 60_000;
/** 25,000 reports a day: a quarter of the Durable Object requests that the Free plan has. */
const REPORTS_PER_SECOND_MIN = 25_000 / 86_400;
/** More traffic earns more reports. The Free plan's 100,000 requests a day earn only 500. */
const REQUESTS_PER_REPORT = 200;
const REPORTS_PER_SECOND_MAX = 20;
const GAP_MAX_MS = 3_600_000;
const PUBLISH_EVERY_MS = 900_000;

/** The routers, as their reports show them. Plain JSON. */
export interface Fleet {
  /** Means over about the last minute before `at`. */
  readonly isolates: number;
  readonly requestsPerSecond: number;
  readonly at: number;
  /** The gap in the snapshot, which is all that a new isolate knows. */
  readonly published: { readonly gapMs: number; readonly at: number };
}

export const NO_FLEET: Fleet = { isolates: 0, requestsPerSecond: 0, at: 0, published: { gapMs: 0, at: 0 } };

function agedTo(fleet: Fleet, now: number): Fleet {
  const kept = Math.exp(-Math.max(0, now - fleet.at) / MEMORY_MS);
  const { isolates, requestsPerSecond } = fleet;
  return { ...fleet, isolates: isolates * kept, requestsPerSecond: requestsPerSecond * kept, at: now };
}

/** A report that comes once in `gapMs` stands for that much of one isolate's time. */
export function withReport(fleet: Fleet, gapMs: number, requests: number, now: number): Fleet {
  const aged = agedTo(fleet, now);
  return {
    ...aged,
    isolates: aged.isolates + gapMs / MEMORY_MS,
    requestsPerSecond: aged.requestsPerSecond + (requests * 1000) / MEMORY_MS,
  };
}

export function gapFor(fleet: Fleet, now: number): number {
  const { isolates, requestsPerSecond } = agedTo(fleet, now);
  const reportsPerSecond = Math.min(
    REPORTS_PER_SECOND_MAX,
    REPORTS_PER_SECOND_MIN + requestsPerSecond / REQUESTS_PER_REPORT,
  );
  return Math.min(GAP_MAX_MS, Math.round((isolates / reportsPerSecond) * 1000));
}

/** When the snapshot should get a new gap. Each costs a KV write, so only for a large change. */
export function republishAt(fleet: Fleet, now: number): number {
  const { gapMs, at } = fleet.published;
  const wanted = gapFor(fleet, now);
  // A fleet that is growing may outrun the last gap at once, but can treble it only a few times.
  if (wanted > Math.max(PERIOD_MS, gapMs) * 3) return at + MEMORY_MS;
  const isOff = wanted > Math.max(PERIOD_MS, gapMs * 1.25) || wanted < gapMs / 3;
  if (isOff) return at + PUBLISH_EVERY_MS;
  // With no reports, nothing but the alarm would notice that the fleet has gone.
  return gapMs > 0 ? Math.max(at, fleet.at) + PUBLISH_EVERY_MS : Infinity;
}

export function republished(fleet: Fleet, now: number): Fleet {
  const gapMs = gapFor(fleet, now);
  return { ...fleet, published: { gapMs: gapMs > PERIOD_MS / 2 ? gapMs : 0, at: now } };
}
