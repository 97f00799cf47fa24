// Synthetic traffic: a fixed set of keys with Zipf-distributed popularity.
import type { Layout } from "../../../ring/build/layout.ts";
import {
  emptyLoad,
  type Load,
  type LoadReport,
  type Tally,
  withReports,
} from "../../../ring/build/load/index.ts";
import { lookupOf } from "../../../ring/build/ring.ts";
import { hasher } from "../../../ring/hash/index.ts";
import { seeded } from "./fleets.ts";
import { peakOf } from "./measure.ts";

export class Traffic {
  private readonly hashes: Uint32Array;
  private readonly cumulative: Float64Array;
  private readonly random;

  /** An exponent of 0 is uniform. Another `name` has other keys. For rings with the default hash and seed. */
  constructor(name: string, keys: number, exponent: number) {
    const hash = hasher("murmur3", 0);
    let total = 0;
    this.hashes = new Uint32Array(keys).map((_, rank) => hash(`${name}:${rank}`));
    this.cumulative = new Float64Array(keys).map((_, rank) => {
      total += (rank + 1) ** -exponent;
      return total;
    });
    this.random = seeded(name);
  }

  /** Fresh requests, counted by key hash. */
  draw(requests: number): Tally[] {
    const { cumulative, hashes, random } = this;
    const counts = new Uint32Array(hashes.length);
    for (let request = 0; request < requests; request++) {
      const point = random.fraction() * cumulative.at(-1)!;
      let low = 0;
      for (let high = hashes.length - 1; low < high; ) {
        const middle = (low + high) >> 1;
        if (cumulative[middle]! <= point) low = middle + 1;
        else high = middle;
      }
      counts[low]!++;
    }
    const tallies: Tally[] = [];
    counts.forEach((count, rank) => {
      if (count > 0) tallies.push([hashes[rank]!, count]);
    });
    return tallies;
  }

  report(requests: number): LoadReport {
    return { slotBits: 20, slots: [], keys: this.draw(requests), weight: 1 };
  }

  sample({ table }: Layout, requests: number): Load {
    return withReports(emptyLoad(table.slotBits), [this.report(requests)]);
  }

  /** The busiest shard over its share, with fresh requests sent where the router's lookup says. */
  peak(layout: Layout, requests: number): number {
    const lookup = lookupOf(layout);
    const { spec, spread } = layout;
    const spreadHashes = new Set(spread.map(({ hash }) => hash));
    const served = new Float64Array(spec.shards.length);
    for (const [hash, count] of this.draw(requests)) {
      const holders = lookup.holders("key", hash, lookup.slot(hash));
      const serving = spreadHashes.has(hash) || spec.reads === "any" ? holders : holders.slice(0, 1);
      for (const shard of serving) served[shard]! += count / serving.length;
    }
    return peakOf(layout, served);
  }
}
