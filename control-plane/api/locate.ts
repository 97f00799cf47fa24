import { memoized } from "../../ring/build/memoized.ts";
import { lookupOf } from "../../ring/build/ring.ts";
import { refuseIfAny } from "../../ring/build/spec/fields.ts";
import { keyError } from "../../ring/build/spec/schema.ts";
import { failoverOrder } from "../../ring/failover.ts";
import type { Lookup } from "../../ring/lookup.ts";
import { DOWN, FAILING } from "../../ring/snapshot/format.ts";
import type { Placement } from "../contract/rings.ts";
import type { RingState } from "../state/ring-state.ts";

const FAILOVER_SHOWN = 5;

const lookupFor = memoized((ring: RingState): Lookup => lookupOf(ring.layout, new Set(ring.failing)));

export function locate(ring: RingState, keys: readonly string[], explain: boolean): Placement[] {
  const { shards, mode } = ring.layout.spec;
  const lookup = lookupFor(ring);
  const { flags } = lookup.ring;
  const idOf = (index: number): string => shards[index]!.id;
  // As at the router, a failing shard is the last resort.
  const avoided = [DOWN | FAILING, DOWN].find((mask) =>
    shards.some(({ weight }, i) => weight > 0 && !(flags[i]! & mask)),
  );
  const tried = (key: string, hash: number, count: number): string[] => {
    const ids: string[] = [];
    for (const index of avoided === undefined ? [] : failoverOrder(lookup, key, hash)) {
      if (!(flags[index]! & avoided!) && ids.push(idOf(index)) === count) break;
    }
    return ids;
  };

  return keys.map((key, i): Placement => {
    const detail = keyError(key);
    if (detail !== undefined) refuseIfAny([{ pointer: `/keys/${i}`, detail }]);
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
  });
}
