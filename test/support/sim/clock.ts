import { setImmediate as settle } from "node:timers/promises";

const START = Date.UTC(2030, 0, 1);
const STEPS_AT_ONE_TIME_MAX = 20_000;

interface Timer {
  readonly at: number;
  readonly callback: () => void;
}

export const never = <T = never>() => new Promise<T>(() => {});

/** Virtual time: it jumps to the next timer whenever nothing else can run. */
export class Clock {
  #now = START;
  /** The next to fire is last. */
  readonly #timers: Timer[] = [];

  readonly now = () => this.#now;

  readonly setTimeout = (callback: () => void, ms = 0): unknown => {
    const timer = { at: this.#now + Math.max(0, ms), callback };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return timer;
  };

  readonly clearTimeout = (timer: unknown) => {
    const index = this.#timers.indexOf(timer as Timer);
    if (index >= 0) this.#timers.splice(index, 1);
  };

  readonly sleep = (ms: number) => new Promise<void>((resolve) => this.setTimeout(resolve, ms));

  get elapsedMs() {
    return this.#now - START;
  }

  async until<T>(what: string, check: () => T | Promise<T>, withinMs = 600_000, everyMs = 500) {
    for (const deadline = this.#now + withinMs; this.#now <= deadline; await this.sleep(everyMs)) {
      const value = await check();
      if (value) return value;
    }
    throw new Error(`${withinMs} ms passed without this: ${what}`);
  }

  /** Fires timers in order until `work` has ended. */
  async drive<T>(work: Promise<T>) {
    let hasEnded = false;
    const end = () => {
      hasEnded = true;
    };
    work.then(end, end);
    for (let steps = 0; ; steps++) {
      await settle();
      if (hasEnded) return work;
      const timer = this.#timers.pop();
      if (!timer) throw new Error("the simulation waits for something that will never happen");
      if (timer.at > this.#now) steps = 0;
      if (steps > STEPS_AT_ONE_TIME_MAX) throw new Error("something spins without letting time pass");
      this.#now = timer.at;
      timer.callback();
    }
  }
}
