import { locator } from "../locate.ts";
import { Lookup } from "../lookup.ts";
import type { Shard } from "../spec.ts";
import { indexedSpread, type Layout } from "./layout.ts";
import { nextLayout } from "./next-layout.ts";
import { encodePins } from "./pins.ts";
import { shardFlags } from "./snapshot.ts";
import { resolveSpec } from "./spec/resolve.ts";
import { parseSpec, type SpecInput } from "./spec/schema.ts";

export interface Ring extends Layout {
  /** The first holder, `down` or not. Throws for a key that the ring rejects as unpinned. */
  owner(key: string): Shard;
  /** The shards that hold `key`, owner first. */
  holders(key: string): Shard[];
  /** Where the router sends a request first: in cache mode it passes over shards that are `down`. */
  target(key: string): Shard | undefined;
}

/** The router's lookup, over a layout instead of a snapshot. */
export function lookupOf(layout: Layout, failing?: ReadonlySet<string>): Lookup {
  const { spec, table, pins } = layout;
  return new Lookup({
    rules: spec,
    table,
    flags: shardFlags(spec.shards, failing),
    pins: pins.size > 0 ? encodePins(layout) : undefined,
    spread: indexedSpread(layout),
    shardAt: (index) => spec.shards[index]!,
  });
}

/** Pure: with no seed given it takes the previous ring's, else 0. Throws `SpecError`. */
export function buildRing(spec: SpecInput, previous?: Layout): Ring {
  const wanted = resolveSpec(parseSpec(spec), previous, () => "0".repeat(32));
  const layout = nextLayout(wanted, previous, true);
  const lookup = lookupOf(layout);
  const { shards, mode } = layout.spec;
  const locate = locator(lookup, mode, (index) => shards[index]!);
  return {
    ...layout,
    owner(key: string): Shard {
      const shard = shards[lookup.owner(key)];
      if (shard === undefined) throw new RangeError('the key has no pin, and onUnpinned is "reject"');
      return shard;
    },
    target: (key) => locate(key, false).target ?? undefined,
    holders(key: string): Shard[] {
      const hash = lookup.hash(key);
      return lookup.holders(key, hash, lookup.slot(hash)).map((index) => shards[index]!);
    },
  };
}
