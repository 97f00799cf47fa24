import { setImmediate as settle } from "node:timers/promises";

const START = Date.UTC(2030, 0, 1);
const STEPS_AT_ONE_TIME_MAX = 20_000;

/** Whose code is running: a shard, or one request or alarm of a Worker. */
export interface Actor {
  /** How far ahead its `Date.now` is. */
  readonly skewMs?: number;
}

interface Timer {
  readonly at: number;
  readonly actor: Actor;
  readonly callback: () => void;
}

export const never = <T = never>() => new Promise<T>(() => {});

/** Virtual time: it jumps to the next timer whenever nothing else can run. */
export class Clock {
  /**
   * A timer resumes the actor that set it, and work passes between actors only through timers. So this does what
   * `AsyncLocalStorage` would, without slowing every promise.
   */
  actor: Actor = {};
  #now = START;
  /** The next to fire is last. */
  readonly #timers: Timer[] = [];

  readonly now = () => this.#now;

  /** The time as the running actor sees it. */
  readonly localNow = () => this.#now + (this.actor.skewMs ?? 0);

  readonly setTimeout = (callback: () => void, ms = 0, actor = this.actor): unknown => {
    const timer = { at: this.#now + Math.max(0, ms), actor, callback };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return timer;
  };

  readonly clearTimeout = (timer: unknown) => {
    const index = this.#timers.indexOf(timer as Timer);
    if (index >= 0) this.#timers.splice(index, 1);
  };

  readonly sleep = (ms: number, actor = this.actor) =>
    new Promise<void>((resolve) => this.setTimeout(resolve, ms, actor));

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
      this.actor = timer.actor;
      timer.callback();
    }
  }
}
