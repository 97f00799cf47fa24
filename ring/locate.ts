// Where a key goes and why, for the API, the command and the library.
import { failoverOrder } from "./failover.ts";
import type { Lookup } from "./lookup.ts";
import { DOWN, FAILING, WEIGHTLESS } from "./snapshot/format.ts";
import type { Rules } from "./spec.ts";

const FAILOVER_SHOWN = 5;

export interface Placement<Named = string> {
  key: string;
  slot: number;
  /** The holders, owner first. */
  shards: Named[];
  /** Where a request goes now. Null if the router would refuse it. */
  target: Named | null;
  hash?: number;
  pinned?: boolean;
  failover?: Named[];
}

export type Locator<Named = string> = (key: string, explain: boolean) => Placement<Named>;

export function locator<Named>(
  lookup: Lookup,
  mode: Rules["mode"],
  named: (index: number) => Named,
): Locator<Named> {
  const { flags } = lookup.ring;
  // As at the router, a failing shard is the last resort.
  const avoided = [DOWN | FAILING, DOWN].find((mask) => flags.some((flag) => !(flag & (mask | WEIGHTLESS))));
  const tried = (key: string, hash: number, count: number): Named[] => {
    const shards: Named[] = [];
    for (const index of avoided === undefined ? [] : failoverOrder(lookup, key, hash)) {
      if (!(flags[index]! & avoided!) && shards.push(named(index)) === count) break;
    }
    return shards;
  };

  return (key, explain) => {
    const hash = lookup.hash(key);
    const slot = lookup.slot(hash);
    const holders = lookup.holders(key, hash, slot);
    const owner = holders[0];
    const failsOver = mode === "cache" && owner !== undefined;
    const ownerServes = owner !== undefined && !(flags[owner]! & (failsOver ? (avoided ?? DOWN) : DOWN));
    const target = ownerServes ? named(owner) : failsOver ? (tried(key, hash, 1)[0] ?? null) : null;
    const placement = { key, slot, shards: holders.map(named), target };
    if (!explain) return placement;
    const failover = failsOver ? tried(key, hash, FAILOVER_SHOWN) : [];
    return { ...placement, hash: hash >>> 0, pinned: lookup.pinned(key) >= 0, failover };
  };
}
