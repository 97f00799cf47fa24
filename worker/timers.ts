import type { Platform } from "./platform.ts";

/** One request's timeouts. They share one timer of the runtime, since each of those costs about 8% of a request. */
export class Timers {
  readonly #platform: Platform;
  readonly #dueAt = new Map<() => void, number>();
  #timer: unknown;
  #firesAt = Infinity;
  #isClosed = false;

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  set(callback: () => void, ms: number): void {
    const now = this.#platform.now();
    this.#dueAt.set(callback, now + ms);
    this.#fireBy(now + ms, now);
  }

  clear(callback: () => void): void {
    this.#dueAt.delete(callback);
    if (this.#isClosed && this.#dueAt.size === 0) this.#stop();
  }

  /** The request has been answered. Calls that go on in the background keep their timeouts. */
  close(): void {
    this.#isClosed = true;
    if (this.#dueAt.size === 0) this.#stop();
  }

  #fireBy(time: number, now: number): void {
    if (time >= this.#firesAt) return;
    this.#stop();
    this.#firesAt = time;
    this.#timer = this.#platform.setTimeout(() => this.#fire(), time - now);
  }

  #fire(): void {
    const now = Math.max(this.#firesAt, this.#platform.now());
    this.#firesAt = Infinity;
    for (const [callback, dueAt] of [...this.#dueAt]) {
      if (dueAt > now) this.#fireBy(dueAt, now);
      else if (this.#dueAt.delete(callback)) callback();
    }
  }

  #stop(): void {
    if (this.#firesAt !== Infinity) this.#platform.clearTimeout(this.#timer);
    this.#firesAt = Infinity;
  }
}
