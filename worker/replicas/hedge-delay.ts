const DELAY_MS_MIN = 5;
const TIMES_MEDIAN = 2;
const STEP = 1.1;

/** How long a read waits for a holder before it asks another too. */
export class HedgeDelay {
  /** Each answer nudges this up or down, so it settles on the median, which one slow holder does not move. */
  #medianMs = 8;

  get ms(): number {
    return Math.max(DELAY_MS_MIN, TIMES_MEDIAN * this.#medianMs);
  }

  observe(latencyMs: number): void {
    this.#medianMs = Math.max(1, latencyMs > this.#medianMs ? this.#medianMs * STEP : this.#medianMs / STEP);
  }
}
