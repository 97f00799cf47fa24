import type { Platform } from "../platform.ts";

const COUNTER_LIMIT = 10_000;

/** Values for `Ringway-Stamp`. They sort as text by time, and one isolate's always rise. */
export class Stamps {
  readonly #platform: Platform;
  #isolateId = "";
  #lastMs = 0;
  #counter = 0;

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  next(): string {
    // Drawn here, because isolates could share the random numbers of their start-up.
    this.#isolateId ||= digits(Math.floor(this.#platform.random() * 2 ** 32), 16, 8);
    const now = this.#platform.now();
    if (now > this.#lastMs || ++this.#counter === COUNTER_LIMIT) {
      this.#lastMs = Math.max(Math.floor(now), this.#lastMs + 1);
      this.#counter = 0;
    }
    return `${digits(this.#lastMs, 10, 13)}-${digits(this.#counter, 10, 4)}-${this.#isolateId}`;
  }
}

function digits(value: number, radix: number, count: number): string {
  return value.toString(radix).padStart(count, "0");
}
