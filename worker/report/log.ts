// One line for each request that failed, or that met a failure on its way. docs/errors.md has the fields.
import type { ErrorCode } from "../errors.ts";
import type { Platform } from "../platform.ts";

const LINES_PER_PERIOD = 10;
const PERIOD_MS = 10_000;

/** One call to a shard. It holds no key, path or URL. */
export interface Call {
  readonly shard: string;
  /** Until the answer's headers, or the failure. */
  readonly latencyMs: number;
  /** The shard's, if it answered. */
  readonly status?: number;
  readonly code?: ErrorCode;
  /** An error type of RFC 9209. */
  readonly cause?: string;
}

export interface Incident {
  readonly requestId: string;
  readonly ring?: string;
  readonly version?: number;
  /** The one that answered, or else the last one tried. */
  readonly shard?: string;
  /** What the client got. */
  readonly status: number;
  /** Absent if the client got a shard's answer after all. */
  readonly code?: ErrorCode;
  readonly cause?: string;
  readonly attempts: number;
  readonly failures: readonly Call[];
}

/** Limits each kind of line by itself, so that a flood of one hides no other. */
export class IncidentLog {
  readonly #platform: Platform;
  readonly #kinds = new Map<string, { lines: number; periodEndsAt: number; suppressed: number }>();

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  write(incident: Incident): void {
    const message = incident.code ? "a request failed" : "a request was answered after a failure";
    this.#warn(`${incident.ring} ${incident.code} ${incident.cause}`, message, incident);
  }

  hookFailed(error: unknown): void {
    this.#warn("hook", `onAttempt failed: ${error}`);
  }

  #warn(name: string, message: string, fields?: object): void {
    const now = this.#platform.now();
    const kind = this.#kinds.get(name) ?? { lines: 0, periodEndsAt: 0, suppressed: 0 };
    this.#kinds.set(name, kind);
    if (now >= kind.periodEndsAt) Object.assign(kind, { lines: 0, periodEndsAt: now + PERIOD_MS });
    if (kind.lines++ >= LINES_PER_PERIOD) kind.suppressed++;
    else {
      this.#platform.warn(message, { ...fields, suppressed: kind.suppressed });
      kind.suppressed = 0;
    }
  }
}
