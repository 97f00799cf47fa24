import { avalanche } from "../../hash/murmur3.ts";
import type { Shard } from "../../spec.ts";

/** Choices that look random, yet are the same wherever and whenever a table is built. */
export class Random {
  private state = 0;

  /** Each set of shards draws its own sequence, or shards added in turn would crowd into the same slots. */
  constructor(shards: readonly Shard[]) {
    for (const { id, weight } of shards) {
      if (weight === 0) continue;
      for (let i = 0; i < id.length; i++) this.state = avalanche(this.state + id.charCodeAt(i));
      this.state = avalanche(this.state ^ (weight * 1024));
    }
  }

  /** From 0 up to, but not including, 1. */
  fraction(): number {
    this.state = (this.state + 0x9e3779b9) | 0;
    return (avalanche(this.state) >>> 0) / 2 ** 32;
  }

  below(bound: number): number {
    return (this.fraction() * bound) | 0;
  }

  /** A shuffle of the 2^`slotBits` slots that takes no memory: position → slot. */
  slotOrder(slotBits: number): (position: number) => number {
    const mask = (1 << slotBits) - 1;
    const shift = (slotBits + 1) >> 1;
    const offset = this.below(mask + 1);
    const first = this.below(2 ** 30) | 1;
    const second = this.below(2 ** 30) | 1;
    return (position) => {
      const once = Math.imul(position + offset, first) & mask;
      const twice = Math.imul(once ^ (once >>> shift), second) & mask;
      return twice ^ (twice >>> shift);
    };
  }
}
