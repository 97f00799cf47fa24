import type { Lookup } from "./lookup.ts";
import { probe } from "./probe.ts";
import { WEIGHTLESS } from "./snapshot/format.ts";
import { holdersOf, slotCount, type Table } from "./table.ts";

/** nginx stops hashing, and takes servers in turn, after this many picks that it could not use. */
const NGINX_MISSES_MAX = 20;
/** A ring can have a million points, so a walk ends once it has met nearly every shard. */
const ARC_STEPS_MIN = 2048;
const ARC_STEPS_PER_SHARD = 6;
/** Without `consistent`, nginx uses 15 bits of the hash. */
export const NGINX_MODULO_VALUES = 0x8000;

/**
 * The key's holders, then every other shard that has weight, each once and in the same order everywhere.
 * Shards that are down are listed too: health is a filter over this order, so it moves no other key.
 * For a request with no key, pass "" and a random hash.
 */
export function* failoverOrder(lookup: Lookup, key: string, hash: number): Generator<number> {
  const { table, flags } = lookup.ring;
  const slot = lookup.slot(hash);
  const holders = key === "" ? holdersOf(table, slot) : lookup.holders(key, hash, slot);
  if (holders.length === 0) return;
  yield* holders;

  const listed = new Set(holders);
  for (const shard of candidates(lookup, key, hash, slot)) {
    if (listed.has(shard) || flags[shard]! & WEIGHTLESS) continue;
    yield shard;
    if (listed.add(shard).size === flags.length) return;
  }
}

/** Every shard at least once. */
function* candidates(lookup: Lookup, key: string, hash: number, slot: number): Generator<number> {
  const { table, flags, rules } = lookup.ring;
  if (table.points) {
    const slots = slotCount(table);
    const steps = Math.min(slots, ARC_STEPS_MIN + ARC_STEPS_PER_SHARD * flags.length);
    for (let step = 0; step < steps; step++) yield table.cells[(slot + step) % slots]!;
  } else {
    if (rules.placement === "nginx-modulo" && key !== "") yield* nginxRehashes(lookup, key, hash);
    yield* probe(table, slot);
  }
  // A shard can be too light for a walk to meet.
  yield* flags.keys();
}

function* nginxRehashes(lookup: Lookup, key: string, hash: number): Generator<number> {
  const { table } = lookup.ring;
  const totalWeight = moduloPeriod(table);
  const picked = new Set<number>();
  let sum = (hash >>> 16) % NGINX_MODULO_VALUES;
  for (let round = 1; round - picked.size <= NGINX_MISSES_MAX + 1; round++) {
    const shard = table.cells[sum % totalWeight]!;
    yield shard;
    picked.add(shard);
    sum += (lookup.hash(round + key) >>> 16) % NGINX_MODULO_VALUES;
  }
}

/** The table lists the shards in order, each as often as its weight, and then starts again. */
function moduloPeriod({ cells }: Table): number {
  let period = 1;
  while (period < NGINX_MODULO_VALUES && cells[period]! >= cells[period - 1]!) period++;
  return period;
}
