import type { Env } from "./platform.ts";

/** All that differs between a deployed control plane and one in a local runtime, which has no quotas. */
export interface Settings {
  /** A deployed Worker cannot fetch an IP address, and Cloudflare's proxy ignores most ports. */
  readonly reachesAnyAddress: boolean;
  /** Between rounds of probes. Each alarm is a billed request and a billed write. */
  readonly probeGapMs: number;
  /** All rings share a round of automatic rebalancing, which costs one KV write. */
  readonly rebalanceRoundMs: number;
  /** Traffic is stored after this long, or after `perRingMs` for each ring that has some, if that is longer. */
  readonly storeTraffic: { readonly afterMs: number; readonly perRingMs: number };
  /** Routers are told to report less often as they grow in number. */
  readonly pacesReports: boolean;
}

const DEPLOYED: Settings = {
  reachesAnyAddress: false,
  probeGapMs: 2_000,
  rebalanceRoundMs: 300_000,
  storeTraffic: { afterMs: 30_000, perRingMs: 10_000 },
  pacesReports: true,
};

const LOCAL: Settings = {
  reachesAnyAddress: true,
  probeGapMs: 0,
  rebalanceRoundMs: 3_000,
  storeTraffic: { afterMs: 1_000, perRingMs: 0 },
  pacesReports: false,
};

export function settingsFor(env: Env): Settings {
  return env.RINGWAY_LOCAL ? LOCAL : DEPLOYED;
}
