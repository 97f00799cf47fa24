import { buildRing, lookupOf } from "../../ring/build/ring.ts";
import { failoverOrder } from "../../ring/failover.ts";

export function fleet(count, fields = () => ({})) {
  return Array.from({ length: count }, (_, i) => ({ id: `s${i}`, url: "https://shard.test", ...fields(i) }));
}

export function cacheRing(shards, rules = {}, previous = undefined) {
  return buildRing({ mode: "cache", shards, ...rules }, previous);
}

/** Key → the shards in its failover order. */
export function failoverIn(layout) {
  const lookup = lookupOf(layout);
  return (key, hash = lookup.hash(key)) =>
    [...failoverOrder(lookup, key, hash)].map((i) => layout.spec.shards[i]);
}

export const keys = (count) => Array.from({ length: count }, (_, i) => `key-${i}`);
