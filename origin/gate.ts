import type { Place, Scope } from "./scope.ts";

/** One request at work on a key. */
export interface Visit extends Place {
  /** The records that it changed: these ids, or with `"all"` any of the key's. */
  changed: Set<string> | "all" | undefined;
}

/** Knows which requests are running, and lets others wait for a change. */
export class Gate {
  /** Told of each visit as it ends. */
  onLeave: ((visit: Visit) => void) | undefined;
  private readonly running = new Set<Visit>();
  private readonly waiting = new Set<() => void>();

  enter(visit: Visit): void {
    this.running.add(visit);
  }

  leave(visit: Visit): void {
    this.running.delete(visit);
    this.onLeave?.(visit);
    if (this.onLeave) this.wake();
  }

  isIdle(scope: Scope): boolean {
    for (const visit of this.running) if (scope.has(visit)) return false;
    return true;
  }

  wake(): void {
    for (const check of this.waiting) check();
  }

  /** False if `condition` was true at no `wake` within `timeoutMs`. */
  until(condition: () => boolean, timeoutMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (met: boolean): void => {
        clearTimeout(timer);
        this.waiting.delete(check);
        resolve(met);
      };
      const check = (): void => {
        if (condition()) end(true);
      };
      const timer = setTimeout(() => end(false), timeoutMs);
      this.waiting.add(check);
      check();
    });
  }
}
