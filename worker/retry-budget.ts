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
  /** When each shard last caused a retry, the longest ago first. */
  readonly #failedAt = new Map<string, number>();
  #retries = RETRIES_MAX;

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  countRequest(): void {
    this.#add(RETRIES_PER_REQUEST);
  }

  /** Asks to retry a request that the shard `id` has failed. */
  take(id: string, shardCount: number): boolean {
    const now = this.#platform.now();
    this.#failedAt.delete(id);
    this.#failedAt.set(id, now);
    for (const [other, failedAt] of this.#failedAt) {
      if (now - failedAt < RECENT_MS) break;
      this.#failedAt.delete(other);
    }
    if (this.#failedAt.size <= Math.max(1, shardCount / 2)) return true;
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
