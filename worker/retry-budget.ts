import { forgetUpTo, setLast } from "./by-age.ts";
import type { Platform } from "./platform.ts";

const RETRIES_MAX = 20;
const RETRIES_PER_REQUEST = 0.1;
const RECENT_MS = 10_000;

/**
 * Keeps retries from burying a ring whose shards are all struggling. While most shards are well, retries are free,
 * however many one dead shard causes. Beyond that, those that fail are held to a tenth of the requests.
 */
export class RetryBudget {
  readonly #platform: Platform;
  /** By shard, the longest ago first: the key that it last failed, when, and when it last failed another. */
  readonly #failures = new Map<string, { subject: number; failedAt: number; sharedAt: number }>();
  #retries = RETRIES_MAX;

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  countRequest(): void {
    this.#add(RETRIES_PER_REQUEST);
  }

  /** Asks to retry a request that the shard `id` has failed. `subject` stands for the request's key. */
  take(id: string, subject: number, shardCount: number): boolean {
    const now = this.#platform.now();
    forgetUpTo(this.#failures, now - RECENT_MS);
    const last = this.#failures.get(id);
    const sharedAt = last && last.subject !== subject ? last.failedAt : (last?.sharedAt ?? -Infinity);
    setLast(this.#failures, id, { subject, failedAt: now, sharedAt });

    // A shard that has failed one key alone is struggling only as far as that key goes.
    const struggling = [...this.#failures.values()].filter(
      (failures) => failures.subject === subject || now - failures.sharedAt < RECENT_MS,
    );
    if (struggling.length <= Math.max(1, shardCount / 2)) return true;
    if (this.#retries < 1) return false;
    this.#retries--;
    return true;
  }

  /** A retry that was answered did no harm. */
  refund(): void {
    this.#add(1);
  }

  #add(retries: number): void {
    this.#retries = Math.min(this.#retries + retries, RETRIES_MAX);
  }
}
