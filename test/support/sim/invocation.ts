import { type Actor, type Clock, never } from "./clock.ts";
import type { Network } from "./network.ts";

/** The Free plan's limit on calls that leave Cloudflare. */
export const SUBREQUESTS_MAX = 50;
const WAIT_UNTIL_MS = 30_000;

/** One request or alarm of a Worker, and what the runtime allows it. */
export class Invocation implements Actor {
  #subrequests = 0;
  #hasEnded = false;
  readonly #background: Promise<unknown>[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly network: Network,
    /** The Worker's name on the network. */
    private readonly caller: string,
  ) {}

  fetch(input: string | Request, init?: RequestInit) {
    return this.io(() => {
      if (++this.#subrequests <= SUBREQUESTS_MAX) return this.network.send(this.caller, input, init);
      this.network.overLimit.add(this.caller);
      return Promise.reject(new Error("Too many subrequests."));
    });
  }

  setTimeout(callback: () => void, ms: number) {
    return this.clock.setTimeout(() => this.#hasEnded || callback(), ms, this);
  }

  /** Never settles once the invocation has ended. What it had sent by then may still arrive. */
  async io<T>(start: () => Promise<T>): Promise<T> {
    if (this.#hasEnded) return never();
    try {
      return await start();
    } finally {
      if (this.#hasEnded) await never();
      this.clock.actor = this;
    }
  }

  readonly waitUntil = (work: Promise<unknown>) => {
    this.#background.push(work.catch(() => {}));
  };

  /** Call it once the response has been given. */
  async end() {
    const end = () => {
      this.#hasEnded = true;
    };
    if (this.#background.length === 0) return end();
    const deadline = this.clock.setTimeout(end, WAIT_UNTIL_MS);
    // Work in the background may add more.
    for (const work of this.#background) await work;
    this.clock.clearTimeout(deadline);
    end();
  }
}
