import type { Place, Scope } from "./scope.ts";

/** One request at work on a key. */
export interface Visit extends Place {
  readonly startedAt: number;
  /** A pause waits for it. A read is not waited for: it is repeated if its key moves. */
  isWrite: boolean;
  /** The records that it has named as changed. A write that names none may have changed any of the key's. */
  readonly changed: Set<string>;
  /** Called when ownership changes while it runs. */
  onMoved?(): void;
}

/** Knows which requests are running, and lets others wait for a change. */
export class Visits {
  /** Each is told of every write as it ends. */
  readonly watchers = new Set<(write: Visit) => void>();
  readonly #running = new Set<Visit>();
  readonly #waiting = new Set<() => void>();

  /** Writes to this key wait, for `alone`. */
  lockedKey: string | undefined;

  enter({ hash, key }: Place, isWrite: boolean): Visit {
    const visit = { hash, key, isWrite, startedAt: Date.now(), changed: new Set<string>() };
    this.#running.add(visit);
    return visit;
  }

  leave(visit: Visit): void {
    this.#running.delete(visit);
    if (!visit.isWrite) return;
    for (const watcher of this.watchers) watcher(visit);
    this.wake();
  }

  writesIn(scope?: Scope): Visit[] {
    return [...this.#running].filter((visit) => visit.isWrite && (scope?.has(visit) ?? true));
  }

  /** Does `work` with no write to the key beside it, or not at all if one is running. Callers take turns. */
  async alone(key: string, work: () => Promise<void>): Promise<void> {
    if (this.writesIn().some((write) => write.key === key)) return;
    this.lockedKey = key;
    try {
      await work();
    } finally {
      this.lockedKey = undefined;
      this.wake();
    }
  }

  ownershipChanged(): void {
    for (const visit of this.#running) visit.onMoved?.();
    this.wake();
  }

  wake(): void {
    for (const check of this.#waiting) check();
  }

  /** False if `condition` was true at no `wake` within `timeoutMs`. */
  until(condition: () => boolean, timeoutMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (met: boolean): void => {
        clearTimeout(timer);
        this.#waiting.delete(check);
        resolve(met);
      };
      const check = (): void => {
        if (condition()) end(true);
      };
      const timer = setTimeout(() => end(false), timeoutMs);
      this.#waiting.add(check);
      check();
    });
  }
}
