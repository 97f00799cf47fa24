import { seeded } from "../placement/fleets.ts";

/** Every choice in a simulation, so that its seed replays it. */
export class Dice {
  /** From 0 up to, but not including, 1. */
  readonly fraction: () => number;

  constructor(seed: number) {
    const random = seeded(seed);
    this.fraction = () => random.fraction();
  }

  /** A whole number, both ends included. */
  between(least: number, most: number) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  chance(probability: number) {
    return probability > 0 && this.fraction() < probability;
  }

  pick<T>(items: readonly T[]) {
    return items[this.between(0, items.length - 1)]!;
  }

  bytes(length: number) {
    return Uint8Array.from({ length }, () => this.between(0, 255));
  }
}
