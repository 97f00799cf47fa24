import type { Platform } from "./platform.ts";
import type { Target } from "./ring.ts";

const FAILURES_TO_EJECT = 5;
const PAUSE_MS_MIN = 1_000;
const PAUSE_MS_MAX = 16_000;
/** So that shards which have left their ring do not pile up. */
const FORGET_MS = 600_000;

interface Streak {
  failures: number;
  failedAt: number;
  pauseMs: number;
  pausedUntil: number;
}

/** The shards that keep failing, as one isolate sees them. */
export class Ejections {
  readonly #platform: Platform;
  /** Only shards whose last call failed, the longest ago first. */
  readonly #streaks = new Map<string, Streak>();

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  /** Whether to try the shard in its turn. After each pause this lets one request through, so ask only to send. */
  admit(target: Target): boolean {
    const streak = this.#streaks.size > 0 ? this.#streaks.get(target.identity) : undefined;
    if (!streak || streak.failures < FAILURES_TO_EJECT) return true;
    const now = this.#platform.now();
    if (now < streak.pausedUntil) return false;
    // The next pause starts now: the request that is let through may be cancelled and never report back.
    streak.pauseMs = Math.min(2 * streak.pauseMs, PAUSE_MS_MAX);
    streak.pausedUntil = now + streak.pauseMs;
    return true;
  }

  succeeded(target: Target): void {
    if (this.#streaks.size > 0) this.#streaks.delete(target.identity);
  }

  failed({ identity }: Target): void {
    const now = this.#platform.now();
    const streak = this.#streaks.get(identity) ?? {
      failures: 0,
      failedAt: 0,
      pauseMs: PAUSE_MS_MIN,
      pausedUntil: 0,
    };
    streak.failedAt = now;
    if (++streak.failures === FAILURES_TO_EJECT) streak.pausedUntil = now + streak.pauseMs;
    this.#streaks.delete(identity);
    this.#streaks.set(identity, streak);
    for (const [other, { failedAt }] of this.#streaks) {
      if (now - failedAt < FORGET_MS) break;
      this.#streaks.delete(other);
    }
  }
}
