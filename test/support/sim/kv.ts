// One key of Workers KV, with all that its documentation allows it to do.
import { FORMAT, FORMAT_AT } from "../../../ring/snapshot/format.ts";
import type { Clock } from "./clock.ts";
import type { Dice } from "./random.ts";

const CACHE_SECONDS = 60;
const WRITE_GAP_MS = 1_000;

export const HEALTHY_KV = {
  /** Each location sees each write up to this much later. */
  lagMs: 0,
  /** Whether locations keep what they read, a miss too, for its `cacheTtl`. */
  caches: false,
  readMs: 5,
  /** From the call until the value lands, which it does even if the caller has died. */
  writeMs: 50,
  writesLeft: Infinity,
  // The rest are chances, from 0 to 1.
  readThrows: 0,
  readsNothing: 0,
  readsOlder: 0,
  readsDamaged: 0,
  writeRefused: 0,
  /** The value lands, yet the call throws. */
  writeUnconfirmed: 0,
};

interface Write {
  readonly at: number;
  readonly value: ArrayBuffer | null;
  readonly seenAt: Map<string, number>;
}

export class Kv {
  faults = { ...HEALTHY_KV };
  /** What has landed, oldest first. */
  readonly writes: Write[] = [];
  /** When each `put` was called, whatever became of it. */
  readonly attempts: number[] = [];
  readonly #cached = new Map<string, { value: ArrayBuffer | null; until: number }>();
  readonly #frozen = new Map<string, ArrayBuffer | null>();

  constructor(
    private readonly clock: Clock,
    private readonly dice: Dice,
  ) {}

  get value() {
    return this.writes.at(-1)?.value ?? null;
  }

  /** A write by someone else. Null deletes the key. */
  set(value: ArrayBuffer | null) {
    this.writes.push({ at: this.clock.now(), value, seenAt: new Map() });
  }

  /** That location never sees a later value than the present one. */
  freeze(location: string) {
    this.#frozen.set(location, this.value);
  }

  heal() {
    this.faults = { ...HEALTHY_KV };
  }

  /** The binding, as a Worker in that location has it. */
  at(location: string) {
    return {
      get: (_key: string, options: string | { cacheTtl: number }) =>
        this.#get(location, typeof options === "string" ? CACHE_SECONDS : options.cacheTtl),
      put: (_key: string, value: ArrayBuffer) => this.#put(value.slice(0)),
    };
  }

  async #get(location: string, cacheSeconds: number) {
    const { clock, dice, faults } = this;
    const visible = this.#visible(location, cacheSeconds);
    await clock.sleep(dice.between(faults.readMs / 2, faults.readMs));
    if (dice.chance(faults.readThrows)) throw new Error("KV GET failed: 500 Internal Server Error");
    if (!visible || dice.chance(faults.readsNothing)) return null;
    const value = dice.chance(faults.readsOlder) ? dice.pick(this.writes).value : visible;
    return value && (dice.chance(faults.readsDamaged) ? this.#damaged(value) : value.slice(0));
  }

  #visible(location: string, cacheSeconds: number) {
    if (this.#frozen.has(location)) return this.#frozen.get(location)!;
    const now = this.clock.now();
    const cached = this.#cached.get(location);
    if (this.faults.caches && cached && now < cached.until) return cached.value;
    const write = this.writes.findLast(({ at, seenAt }) => {
      if (!seenAt.has(location)) seenAt.set(location, this.dice.fraction());
      return at + seenAt.get(location)! * this.faults.lagMs <= now;
    });
    const value = write?.value ?? null;
    this.#cached.set(location, { value, until: now + cacheSeconds * 1000 });
    return value;
  }

  #damaged(value: ArrayBuffer) {
    const bytes = new Uint8Array(value.slice(0));
    const at = this.dice.between(0, bytes.length - 1);
    const kind = this.dice.pick(["truncated", "flipped", "later format"]);
    if (kind === "truncated") return value.slice(0, at);
    if (kind === "flipped") bytes[at]! ^= 1 << this.dice.between(0, 7);
    else bytes[FORMAT_AT] = FORMAT + 1;
    return bytes.buffer;
  }

  async #put(value: ArrayBuffer) {
    const { clock, dice, faults } = this;
    const isTooSoon = clock.now() - (this.attempts.at(-1) ?? -Infinity) < WRITE_GAP_MS;
    this.attempts.push(clock.now());
    await clock.sleep(faults.writeMs);
    if (isTooSoon || dice.chance(faults.writeRefused))
      throw new Error("KV PUT failed: 429 Too Many Requests");
    if (faults.writesLeft-- <= 0) throw new Error("KV put() limit exceeded for the day.");
    this.set(value);
    if (dice.chance(faults.writeUnconfirmed)) throw new Error("Network connection lost.");
  }
}
