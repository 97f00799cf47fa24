// Where a key goes and why, for the API and the command.
import { failoverOrder } from "./failover.ts";
import type { Lookup } from "./lookup.ts";
import { DOWN, FAILING, WEIGHTLESS } from "./snapshot/format.ts";
import type { Rules } from "./spec.ts";

const FAILOVER_SHOWN = 5;

export interface Placement {
  key: string;
  slot: number;
  /** The holders, owner first. */
  shards: string[];
  /** Where a request goes now. Null if the router would refuse it. */
  target: string | null;
  hash?: number;
  pinned?: boolean;
  failover?: string[];
}

export type Locator = (key: string, explain: boolean) => Placement;

export function locator(lookup: Lookup, mode: Rules["mode"], idOf: (index: number) => string): Locator {
  const { flags } = lookup.ring;
  // As at the router, a failing shard is the last resort.
  const avoided = [DOWN | FAILING, DOWN].find((mask) => flags.some((flag) => !(flag & (mask | WEIGHTLESS))));
  const tried = (key: string, hash: number, count: number): string[] => {
    const ids: string[] = [];
    for (const index of avoided === undefined ? [] : failoverOrder(lookup, key, hash)) {
      if (!(flags[index]! & avoided!) && ids.push(idOf(index)) === count) break;
    }
    return ids;
  };

  return (key, explain) => {
    const hash = lookup.hash(key);
    const slot = lookup.slot(hash);
    const holders = lookup.holders(key, hash, slot);
    const owner = holders[0];
    const failsOver = mode === "cache" && owner !== undefined;
    const ownerServes = owner !== undefined && !(flags[owner]! & (failsOver ? (avoided ?? DOWN) : DOWN));
    const target = ownerServes ? idOf(owner) : failsOver ? (tried(key, hash, 1)[0] ?? null) : null;
    const placement = { key, slot, shards: holders.map(idOf), target };
    if (!explain) return placement;
    const failover = failsOver ? tried(key, hash, FAILOVER_SHOWN) : [];
    return { ...placement, hash: hash >>> 0, pinned: lookup.pinned(key) >= 0, failover };
  };
}
