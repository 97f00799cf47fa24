// A retired shard keeps its requests until its new address serves. If they waited there and the move were
// aborted, they would be lost with it.
import type { Peers } from "../peers.ts";
import type { KitState } from "./state.ts";

/** The new address answers as soon as it serves, and otherwise after this long. */
export const SERVING_WAIT_MS = 900;

export class Successor {
  readonly #state: KitState;
  readonly #peers: Peers;
  /** The sequence of the retirement for which the new address has answered. */
  #heardFor: number | undefined;
  #asking: Promise<void> | undefined;

  constructor(state: KitState, peers: Peers) {
    this.#state = state;
    this.#peers = peers;
  }

  get isServing(): boolean {
    return this.#heardFor === this.#state.profile.sequence;
  }

  confirm(): Promise<void> {
    const { sequence, movedTo = "" } = this.#state.profile;
    this.#asking ??= this.#peers
      .call(this.#peers.selfAt(movedTo), "serving", {}, { timeoutMs: 2 * SERVING_WAIT_MS })
      .then(
        () => {
          this.#heardFor = sequence;
        },
        (cause: unknown) => this.#peers.logFailure("its new address", cause),
      )
      .finally(() => {
        this.#asking = undefined;
      });
    return this.#asking;
  }
}
