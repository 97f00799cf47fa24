import type { ObjectStorage } from "../platform.ts";
import type { Blobs } from "./blobs.ts";
import { partKey } from "./layouts.ts";

const PREFIX = "garbage/";

/** Parts that nothing refers to. Deleting them waits while a backup may still read them, or a restore claim them. */
export class Garbage {
  readonly #kv: ObjectStorage["kv"];
  readonly #blobs: Blobs;
  readonly #holds = new Set<{ until: number }>();

  constructor(storage: ObjectStorage, blobs: Blobs) {
    this.#kv = storage.kv;
    this.#blobs = blobs;
  }

  discard(id: string): void {
    if (this.#holds.size > 0) this.#kv.put(PREFIX + id, true);
    else this.#blobs.delete(partKey(id));
  }

  keep(id: string): void {
    this.#kv.delete(PREFIX + id);
  }

  /** A hold ends by itself, because a request that is cancelled runs none of its clean-up. */
  hold(until: number): { release(): void; readonly isHeld: boolean } {
    const hold = { until };
    const holds = this.#holds;
    holds.add(hold);
    return {
      release: () => void holds.delete(hold),
      get isHeld(): boolean {
        return holds.has(hold);
      },
    };
  }

  collect(now: number): void {
    for (const hold of this.#holds) if (hold.until <= now) this.#holds.delete(hold);
    if (this.#holds.size > 0) return;
    for (const [key] of [...this.#kv.list({ prefix: PREFIX })]) {
      this.#blobs.delete(partKey(key.slice(PREFIX.length)));
      this.#kv.delete(key);
    }
  }
}
