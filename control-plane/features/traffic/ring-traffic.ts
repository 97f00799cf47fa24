import type { SampledCall } from "../../../protocol/report.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import type { Plane } from "../../core/plane.ts";
import { bothLayouts, type RingState } from "../../core/state/ring-state.ts";
import { Figures, type StoredFigures } from "./figures.ts";
import {
  deleteLoad,
  isExpired,
  isRekeyed,
  type KnownLoad,
  noLoad,
  reportsOf,
  storedLoad,
  storeLoad,
  withLoad,
} from "./known-load.ts";

const membersOf = memoized(
  (ring: RingState): ReadonlySet<string> =>
    new Set(bothLayouts(ring).flatMap(({ spec }) => spec.shards.map(({ id }) => id))),
);

/** All that is known of one ring's traffic. */
export class RingTraffic {
  figures: Figures | undefined;
  readonly #plane: Plane;
  readonly #name: string;
  #known: KnownLoad | undefined;
  /** Adding to the load takes a pass over the slots, and a large batch shows better which keys are heavy. */
  #waiting: SampledCall[] = [];
  #reportedAt = 0;

  constructor(plane: Plane, name: string) {
    this.#plane = plane;
    this.#name = name;
    const stored = plane.blobs.getJson<StoredFigures>(`figures/${name}`);
    this.figures = stored && new Figures(stored);
    this.#known = storedLoad(plane.blobs, name);
  }

  add(ring: RingState, calls: readonly SampledCall[], spanMs: number): void {
    this.#reportedAt = this.#plane.now();
    this.figures ??= Figures.since(this.#reportedAt - spanMs);
    this.figures.add(calls, membersOf(ring), spanMs, this.#reportedAt);
    this.#known = this.#current(ring);
    for (const call of calls) this.#waiting.push(call);
  }

  /** With every report so far. It may be empty. */
  known(ring: RingState): KnownLoad {
    const known = this.#current(ring);
    const reports = reportsOf(this.#waiting.splice(0), known.sinceVersion);
    this.#known = reports.length > 0 ? withLoad(known, ring.layout, reports, this.#reportedAt) : known;
    return this.#known;
  }

  replaceLoad(known: KnownLoad): void {
    storeLoad(this.#plane.blobs, this.#name, known);
    this.#known = known;
  }

  store(ring: RingState): void {
    if (this.figures) this.#plane.blobs.putJson(`figures/${ring.name}`, this.figures.stored(membersOf(ring)));
    this.replaceLoad(this.known(ring));
  }

  delete(): void {
    this.#plane.blobs.delete(`figures/${this.#name}`);
    deleteLoad(this.#plane.blobs, this.#name);
  }

  #current(ring: RingState): KnownLoad {
    const known = this.#known;
    const now = this.#plane.now();
    if (!known) return noLoad(ring, 0, now);
    if (isRekeyed(known, ring)) return noLoad(ring, ring.version, now);
    return isExpired(known, now) ? noLoad(ring, known.sinceVersion, now) : known;
  }
}
