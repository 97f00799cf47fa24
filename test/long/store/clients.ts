// Reads, writes and deletes, through routers of every age. Requests cost time, so they come where a race is likely.
import type { Sim } from "../../support/sim/index.ts";
import type { History } from "../../support/store/history.ts";

export const KEYS = Array.from({ length: 12 }, (_, i) => `k${i}`);
/** Past this many requests, only a trickle goes on. */
const REQUESTS_BUDGET = 200;

export class Clients {
  /** The first follows KV. Each of the others keeps the snapshot that it started with. */
  readonly routers: ReturnType<Sim["router"]>[];
  isRunning = false;
  readonly #pending = new Set<Promise<unknown>>();
  readonly #inBurst = new Set<string>();
  #values = 0;

  constructor(
    private readonly sim: Sim,
    private readonly history: History,
  ) {
    this.routers = [sim.router("router")];
  }

  addStaleRouter() {
    const location = `stale${this.routers.length}`;
    this.sim.kv.freeze(location);
    this.routers.push(this.sim.router(location));
    return location;
  }

  async start() {
    const { fetch, location } = this.routers[0]!;
    for (const key of KEYS) await this.history.write(fetch, key, `v${this.#values++}`, location);
    this.isRunning = true;
    this.#track(this.#trickle());
  }

  async stop() {
    this.isRunning = false;
    await Promise.all(this.#pending);
  }

  /** A few overlapping requests for one key. */
  burst(key = this.sim.dice.pick(KEYS)) {
    if (!this.isRunning || this.#inBurst.has(key) || this.history.requests > REQUESTS_BUDGET) return;
    this.#inBurst.add(key);
    this.#track(this.#repeat(key).then(() => this.#inBurst.delete(key)));
  }

  async #repeat(key: string) {
    const { clock, dice } = this.sim;
    for (let left = dice.between(3, 6); left > 0 && this.isRunning; left--) {
      this.#send(key);
      await clock.sleep(dice.between(0, 60));
    }
  }

  async #trickle() {
    const { clock, dice } = this.sim;
    while (this.isRunning) {
      this.#send(dice.pick(KEYS));
      await clock.sleep(dice.between(1, this.history.requests > REQUESTS_BUDGET ? 2_500 : 700));
    }
  }

  #send(key: string) {
    const { sim, history } = this;
    const { fetch, location } = sim.dice.pick(this.routers);
    if (sim.dice.chance(0.55)) this.#track(history.read(fetch, key, false, location));
    else
      this.#track(history.write(fetch, key, sim.dice.chance(0.25) ? null : `v${this.#values++}`, location));
  }

  #track(work: Promise<unknown>) {
    this.#pending.add(work);
    work.then(() => this.#pending.delete(work));
  }
}
