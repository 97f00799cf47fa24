// What a router tells the control plane of its traffic. docs/traffic.md explains the sampling.

export const REPORT_PATH = "/report";
export const REPORT_CALLS_MAX = 8_192;
/** The mean length of an isolate's longest periods. A longer gap between reports is made by skipping periods. */
export const PERIOD_MS = 12_000;

/** Bits of a call's `marks`. A retry, a hedge or a further copy of a request is not `FIRST`. */
export const FIRST = 1;
export const KEY_MISSING = 2;
export const WRITE = 4;
/** A cache that the router cannot bypass answered for the shard, whatever the router then did. */
export const CACHED = 8;

/** One sampled call to a shard, or with no shard, a request that was refused for having no key. */
export type SampledCall = readonly [
  ring: string,
  version: number,
  shard: string | null,
  /** Keys may be secrets, so only their hashes leave the router. */
  hash: number | null,
  marks: number,
  /** 0 if the shard gave none. */
  status: number,
  latencyMs: number,
  /** How many calls it stands for. */
  weight: number,
];

export interface Report {
  /** The mean gap between reports that the isolate kept to, from which the number of isolates follows. */
  readonly gapMs: number;
  /** Since the first of the calls. */
  readonly spanMs: number;
  readonly calls: readonly SampledCall[];
}

export interface ReportAnswer {
  /** The mean gap to keep to from now on. */
  readonly gapMs: number;
}

export function isError(status: number): boolean {
  return status === 0 || status >= 500;
}
