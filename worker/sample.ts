import type { Context, RouterEnv } from "./platform.ts";

/** One call to a shard, or one request that was refused for having no key. */
export interface Sample {
  readonly ring: string;
  readonly version: number;
  /** How many requests this one stands for: what `Sampler.weigh` answered. */
  readonly weight: number;
  /** False for a retry, a hedge, or a further copy of a request that has been counted already. */
  readonly isFirst: boolean;
  readonly isKeyMissing: boolean;
  readonly isPinned: boolean;
  /** Unsigned. Absent, like `slot`, when the request has no key. */
  readonly hash?: number;
  readonly slot?: number;
  readonly slotBits: number;
  /** The shard's id. Absent when none was called. */
  readonly shard?: string;
  /** The shard's status, or 0 if it gave none. */
  readonly status: number;
  /** Until the response's headers. */
  readonly latencyMs: number;
}

export interface Sampler {
  /** Called once for each request that matches a ring. 0 leaves the request out. */
  weigh(ring: string, now: number): number;
  record(sample: Sample, env: RouterEnv, context: Context): void;
}
