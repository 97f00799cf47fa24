// Every ring's traffic. It is kept in memory and stored now and then, because a row written is a row billed.
import type { SampledCall } from "../../../protocol/report.ts";
import type { Plane } from "../../core/plane.ts";
import type { RingState } from "../../core/state/ring-state.ts";
import { AWAKE_MS } from "../../core/time.ts";
import { type Fleet, NO_FLEET } from "./fleet.ts";
import { RingTraffic } from "./ring-traffic.ts";

const STATE_KEY = "traffic";
const WAITING_CALLS_MAX = 50_000;

interface StoredTraffic {
  readonly fleet: Fleet;
  /** There were reports that had not been stored. */
  readonly isBehind: boolean;
  /** When reports were last found to have been lost. */
  readonly lostAt: number;
  readonly freshLoad: readonly string[];
  readonly roundAt: number;
}

export class TrafficStore {
  fleet: Fleet;
  /** The rings whose load has grown since they were last rebalanced. */
  readonly freshLoad: Set<string>;
  /** The last round of automatic rebalancing. */
  roundAt: number;
  readonly #plane: Plane;
  readonly #lostAt: number;
  readonly #rings = new Map<string, RingTraffic>();
  readonly #unstored = new Set<string>();
  #unstoredSince = 0;
  #awakeAt = 0;
  #waitingCalls = 0;

  constructor(plane: Plane) {
    const stored = plane.storage.kv.get<StoredTraffic>(STATE_KEY);
    this.#plane = plane;
    this.fleet = stored?.fleet ?? NO_FLEET;
    this.freshLoad = new Set(stored?.freshLoad);
    this.roundAt = stored?.roundAt ?? 0;
    this.#lostAt = stored?.isBehind ? plane.now() : (stored?.lostAt ?? 0);
    if (stored?.isBehind) this.storeState();
  }

  of(ring: string): RingTraffic {
    let traffic = this.#rings.get(ring);
    if (!traffic) {
      traffic = new RingTraffic(this.#plane, ring);
      traffic.figures?.restartTotalsBefore(this.#lostAt);
      this.#rings.set(ring, traffic);
    }
    return traffic;
  }

  add(ring: RingState, calls: readonly SampledCall[], spanMs: number): void {
    this.of(ring.name).add(ring, calls, spanMs);
    this.freshLoad.add(ring.name);
    const wasStored = this.#unstored.size === 0;
    this.#unstored.add(ring.name);
    if (wasStored) {
      this.#unstoredSince = this.#awakeAt = this.#plane.now();
      this.storeState();
    }
    this.#waitingCalls += calls.length;
    if (this.#waitingCalls < WAITING_CALLS_MAX) return;
    for (const each of this.#unstoredRings()) this.of(each.name).known(each);
    this.#waitingCalls = 0;
  }

  forget(ring: string): void {
    this.of(ring).delete();
    this.#rings.delete(ring);
    this.freshLoad.delete(ring);
  }

  storeState(): void {
    const { fleet, roundAt } = this;
    const isBehind = this.#unstored.size > 0;
    const state: StoredTraffic = {
      fleet,
      roundAt,
      isBehind,
      lostAt: this.#lostAt,
      freshLoad: [...this.freshLoad],
    };
    this.#plane.storage.kv.put(STATE_KEY, state);
  }

  wakeAt(): number {
    return this.#unstored.size > 0 ? Math.min(this.#storeAt(), this.#awakeAt + AWAKE_MS) : Infinity;
  }

  wake(): void {
    this.#awakeAt = this.#plane.now();
    if (this.#awakeAt < this.#storeAt()) return;
    for (const ring of this.#unstoredRings()) this.of(ring.name).store(ring);
    this.#unstored.clear();
    this.#waitingCalls = 0;
    this.storeState();
  }

  #storeAt(): number {
    const { afterMs, perRingMs } = this.#plane.settings.storeTraffic;
    return this.#unstoredSince + Math.max(afterMs, this.#unstored.size * perRingMs);
  }

  #unstoredRings(): RingState[] {
    return [...this.#unstored].flatMap((name) => this.#plane.rings.get(name) ?? []);
  }
}
