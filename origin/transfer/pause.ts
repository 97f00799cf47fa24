// Holds a batch's requests while it changes hands. None of this is durable: a restart makes the vote a no.
import type { Batch } from "../../protocol/handoff.ts";
import { conflict } from "../refusal.ts";
import type { Place, Scope } from "../scope.ts";
import type { Shard } from "../shard.ts";
import type { Visit } from "../visits.ts";
import { scopeOf } from "./batch.ts";

/** A write that has run for this long is waited for before the pause, while other keys are still served. */
const SLOW_WRITE_MS = 500;
/** Slow writes that overlap never leave a gap. After this, new writes to their keys are held; later, all are. */
const HOLD_KEYS_AFTER_MS = 10_000;
const HOLD_ALL_AFTER_MS = 120_000;

type Phase = "open" | "frozen" | "voting" | "ended";

export class Pause {
  readonly scope: Scope;
  phase: Phase = "open";
  readonly #shard: Shard;
  readonly #batch: Batch;
  readonly #heldKeys = new Set<string>();
  #holdsAllWrites = false;
  #waitingSince: number | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(shard: Shard, batch: Batch) {
    this.#shard = shard;
    this.#batch = batch;
    this.scope = scopeOf(batch);
  }

  holds(place: Place, isWrite: boolean): boolean {
    if (this.phase === "ended" || !this.scope.has(place)) return false;
    return this.phase !== "open" || (isWrite && (this.#holdsAllWrites || this.#heldKeys.has(place.key)));
  }

  get isStill(): boolean {
    return this.phase !== "open" && this.#writes().length === 0;
  }

  /** Waits a moment for slow writes. Gives the age of the slowest that is still running. */
  async awaitSlowWrites(): Promise<number | undefined> {
    const slow = (): Visit[] =>
      this.#writes().filter((write) => Date.now() - write.startedAt > SLOW_WRITE_MS);
    if (slow().length > 0) {
      this.#waitingSince ??= Date.now();
      const waitedMs = Date.now() - this.#waitingSince;
      if (waitedMs > HOLD_KEYS_AFTER_MS) for (const { key } of slow()) this.#heldKeys.add(key);
      this.#holdsAllWrites = waitedMs > HOLD_ALL_AFTER_MS;
      await this.#shard.visits.until(() => slow().length === 0, SLOW_WRITE_MS);
    }
    // Nothing stays held for a receiver that has stopped asking.
    if (this.phase === "open" && this.#heldKeys.size > 0) this.#endAfter(HOLD_KEYS_AFTER_MS);
    const [slowest] = slow();
    return slowest && Date.now() - slowest.startedAt;
  }

  /** Holds new requests, and lets the writes that are running end. */
  async freeze(): Promise<void> {
    const { pauseMs } = this.#batch;
    if (this.phase === "open") {
      this.phase = "frozen";
      this.#endAfter(pauseMs);
    }
    const drainMs = Math.round(pauseMs / 3);
    if (!(await this.#shard.visits.until(() => this.#writes().length === 0, drainMs))) {
      if (this.phase === "frozen") this.end();
      throw conflict("busy", `a write at ${this.#shard.id} ran for over ${drainMs} ms into the pause`);
    }
    this.checkAlive();
  }

  /** From here only the decision ends it. */
  lock(): void {
    this.checkAlive();
    clearTimeout(this.#timer);
    this.phase = "voting";
  }

  end(): void {
    this.phase = "ended";
    clearTimeout(this.#timer);
    this.#shard.visits.wake();
  }

  checkAlive(): void {
    if (this.phase === "ended")
      throw conflict("batch_ended", `shard ${this.#shard.id} has given up this batch`);
  }

  #writes(): Visit[] {
    return this.#shard.visits.writesIn(this.scope);
  }

  #endAfter(ms: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.end(), ms);
  }
}
