// Which keys to spread, and which to gather again.
import type { Spec } from "../../spec.ts";
import { slotOf } from "../../table.ts";
import type { Ledger } from "./ledger.ts";

/** A key is spread when its slot takes this much of a shard's fair share, and the key alone the second. */
const HOT_SLOT = 0.9;
const HOT_KEY = 0.3;
/** It is gathered when either falls below this much of its threshold. The gap keeps it from flapping. */
const COOL = 2 / 3;

/** How far chance may have moved a measured load. */
type Noise = (requests: number) => number;

/** A store's data is only on its holders, and a majority of a spread key's shards would be asked anyway. */
export function canSpread({ mode, reads }: Spec): boolean {
  return mode === "cache" && reads !== "majority";
}

/** Above 1, a key with this many requests is too hot for its owner. */
function heatOf(ledger: Ledger, hash: number, requests: number, others: number, meanFair: number): number {
  const capacity = Math.max(meanFair, ledger.fair[ledger.table.cells[slotOf(ledger.table, hash)]!]!);
  return (Math.min((requests + others) / HOT_SLOT, requests / HOT_KEY) * ledger.ownerPart) / capacity;
}

/** The keys, not yet spread, that are too hot for one shard beyond doubt. */
export function tooHot(ledger: Ledger, noise: Noise): number[] {
  const meanFair = ledger.meanFair();
  return ledger
    .slotKeys()
    .filter(([hash, count]) => {
      const others = ledger.slots[slotOf(ledger.table, hash)]! - count;
      return heatOf(ledger, hash, count - noise(count) / 2, others, meanFair) > 1;
    })
    .map(([hash]) => hash);
}

/** The heavy keys that one shard could carry, but that overload theirs because no other has room. */
export function stranded(ledger: Ledger, limit: (fair: number) => number): number[] {
  const { table, carried, fair, ownerPart } = ledger;
  return ledger
    .slotKeys()
    .filter(([hash, count]) => {
      const owner = table.cells[slotOf(table, hash)]!;
      return (
        fair[owner]! > 0 &&
        carried[owner]! > limit(fair[owner]!) &&
        count * ownerPart > fair[owner]! * HOT_KEY
      );
    })
    .map(([hash]) => hash);
}

/** Returns to their slots the spread keys that have cooled beyond doubt, and fit there. */
export function gatherCooled(ledger: Ledger, noise: Noise): void {
  const { table, slots, keys, fair, fixed, ownerPart } = ledger;
  const meanFair = ledger.meanFair();
  for (const [hash, members] of [...ledger.spread]) {
    const count = keys.get(hash) ?? 0;
    const slot = slotOf(table, hash);
    const owner = table.cells[slot]!;
    const otherFixed = fixed[owner]! - (members.includes(owner) ? count / members.length : 0);
    // A key that was stranded would be stranded again.
    const crowdedOut =
      count * ownerPart > meanFair * HOT_KEY * COOL && otherFixed + count * ownerPart > fair[owner]!;
    if (crowdedOut || heatOf(ledger, hash, count + noise(count), slots[slot]!, meanFair) >= COOL) continue;
    ledger.gatherKey(hash);
  }
}
