import type { Lookup } from "../ring/lookup.ts";
import { slotCount } from "../ring/table.ts";

const KEYS_MAX = 50_000;
const KEY_CHARS_MAX = 8 * 2 ** 20;

/** Counts requests in bounded memory: heavy keys by name, and the rest by slot. No request is lost. */
export class Tally {
  readonly #lookup: Lookup;
  readonly #bySlot: Float64Array;
  /** A pinned key's load is not its slot's, so these keep their names. */
  readonly #pinned = new Map<string, number>();
  readonly #byKey = new Map<string, number>();
  #chars = 0;

  constructor(lookup: Lookup) {
    this.#lookup = lookup;
    this.#bySlot = new Float64Array(slotCount(lookup.ring.table));
  }

  add(key: string, requests: number): void {
    if (requests === 0) return;
    const counts = this.#lookup.pinned(key) >= 0 ? this.#pinned : this.#byKey;
    const known = counts.get(key);
    // A new key is copied, since a slice of a chunk would keep the whole chunk alive.
    counts.set(known === undefined ? Buffer.from(key).toString() : key, (known ?? 0) + requests);
    if (known !== undefined || counts === this.#pinned) return;
    this.#chars += key.length;
    if (counts.size > KEYS_MAX || this.#chars > KEY_CHARS_MAX) this.#foldLighterHalf();
  }

  /** Heaviest first. */
  keys(): [string, number][] {
    return [...this.#pinned, ...this.#byKey].sort((left, right) => right[1] - left[1]);
  }

  *slots(): Generator<[number, number]> {
    for (const entry of this.#bySlot.entries()) if (entry[1] > 0) yield entry;
  }

  #foldLighterHalf(): void {
    const median = Float64Array.from(this.#byKey.values()).sort()[this.#byKey.size >> 1]!;
    for (const [key, requests] of this.#byKey) {
      if (requests > median) continue;
      this.#bySlot[this.#lookup.slot(this.#lookup.hash(key))]! += requests;
      this.#byKey.delete(key);
      this.#chars -= key.length;
    }
  }
}
