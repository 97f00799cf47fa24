const COUNTER_LIMIT = 10_000;
const PARTS = /^(.*)-(\d{4})-[0-9a-f]{8}$/;

interface Sources {
  now(): number;
  random(): number;
}

/** Values for `Ringway-Stamp`. They sort as text, by time where clocks agree. */
export class Stamps {
  readonly #sources: Sources;
  #last = "";

  constructor(sources: Sources = { now: () => Date.now(), random: () => Math.random() }) {
    this.#sources = sources;
  }

  /** Above `held`, and above all that this has made from its clock. One key's early stamp is not passed on to others. */
  next(held = ""): string {
    this.#last = this.#above(this.#last);
    return this.#last > held ? this.#last : this.#above(held);
  }

  #above(stamp: string): string {
    // Two writers may both have learnt `stamp`, and must not make the same from it.
    const lot = digits(Math.floor(this.#sources.random() * 2 ** 32), 16, 8);
    const now = `${digits(Math.floor(this.#sources.now()), 10, 13)}-0000-${lot}`;
    if (now.slice(0, 13) > stamp) return now;
    const [, time = stamp, count = "-1"] = PARTS.exec(stamp) ?? [];
    if (Number(count) + 1 < COUNTER_LIMIT) return `${time}-${digits(Number(count) + 1, 10, 4)}-${lot}`;
    const later = `${digits(Number(time) + 1, 10, 13)}-0000-${lot}`;
    return /^\d{13}$/.test(time) && later > stamp ? later : `${stamp}-0000-${lot}`;
  }
}

/** The least stamp of that millisecond. */
export function firstStampAt(ms: number): string {
  return `${digits(Math.floor(ms), 10, 13)}-0000-00000000`;
}

function digits(value: number, radix: number, count: number): string {
  return value.toString(radix).padStart(count, "0");
}
