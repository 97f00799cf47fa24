const COUNTER_LIMIT = 10_000;

interface Sources {
  now(): number;
  random(): number;
}

/** Values for `Ringway-Stamp`. They sort as text by time, and one isolate's always rise. */
export class Stamps {
  readonly #sources: Sources;
  #isolateId = "";
  #lastMs = 0;
  #counter = 0;

  constructor(sources: Sources = { now: () => Date.now(), random: () => Math.random() }) {
    this.#sources = sources;
  }

  next(notBeforeMs = 0): string {
    // Drawn here, because isolates could share the random numbers of their start-up.
    this.#isolateId ||= digits(Math.floor(this.#sources.random() * 2 ** 32), 16, 8);
    const now = Math.max(this.#sources.now(), notBeforeMs);
    if (now > this.#lastMs || ++this.#counter === COUNTER_LIMIT) {
      this.#lastMs = Math.max(Math.floor(now), this.#lastMs + 1);
      this.#counter = 0;
    }
    return `${digits(this.#lastMs, 10, 13)}-${digits(this.#counter, 10, 4)}-${this.#isolateId}`;
  }
}

function digits(value: number, radix: number, count: number): string {
  return value.toString(radix).padStart(count, "0");
}
