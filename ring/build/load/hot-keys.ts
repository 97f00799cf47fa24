import { slotOf } from "../../table.ts";
import { sum } from "../balanced/shares.ts";
import type { Ledger } from "./ledger.ts";

// All as parts of a shard's fair share. The gaps between the thresholds keep a key from flapping.
/** A key is spread when its slot takes this much of a shard, and the key alone the second. */
const HOT_SLOT = 0.9;
const HOT_KEY = 0.3;
/** It is gathered when either falls below this much of its threshold. */
const COOL = 2 / 3;
/** A shard keeps the rest for its slots: the less that is, the more slots it must give away. */
const SPREAD_FILL = 0.7;
/** A key keeps its shards while their number is within this factor of what it needs. */
const RESIZE_FACTOR = 1.25;

/** Above 1, the key is too hot for one shard. `doubt` is added to its measured load. */
function heatOf(ledger: Ledger, hash: number, meanFair: number, doubt: (load: number) => number): number {
  const slot = slotOf(ledger.table, hash);
  const capacity = Math.max(meanFair, ledger.fair[ledger.table.cells[slot]!]!);
  const count = ledger.keys.get(hash) ?? 0;
  const key = (count + doubt(count)) * ledger.ownerPart;
  const others = (ledger.slots[slot]! - (ledger.spread.has(hash) ? 0 : count)) * ledger.ownerPart;
  return Math.min((key + others) / HOT_SLOT, key / HOT_KEY) / capacity;
}

function meanFairOf({ fair }: Ledger): number {
  return sum(fair) / fair.filter((share) => share > 0).length;
}

/** Returns to their slots the spread keys that have cooled beyond doubt. */
export function gatherCooled(ledger: Ledger, noise: (load: number) => number): void {
  const meanFair = meanFairOf(ledger);
  const cooled = [...ledger.spread.keys()].filter((hash) => heatOf(ledger, hash, meanFair, noise) < COOL);
  for (const hash of cooled) ledger.gatherKey(hash);
}

/** The keys, not yet spread, that are too hot for one shard beyond doubt. */
export function tooHot(ledger: Ledger, noise: (load: number) => number): number[] {
  const meanFair = meanFairOf(ledger);
  const isFree = (hash: number): boolean => !ledger.pinned.has(hash) && !ledger.spread.has(hash);
  const atLeast = (load: number): number => -Math.min(load, noise(load)) / 2;
  return [...ledger.keys.keys()].filter(
    (hash) => isFree(hash) && heatOf(ledger, hash, meanFair, atLeast) > 1,
  );
}

/** Shares each of `fresh` among just enough shards, and revises the keys that are spread already. */
export function spreadKeys(ledger: Ledger, fresh: readonly number[]): void {
  const { fair, fixed, carried } = ledger;
  const earlier = new Map(ledger.spread);
  // Taken off their slots first, so that no shard looks busy with a key that is about to leave it.
  for (const hash of fresh) ledger.spreadKey(hash, []);

  for (const [hash, count] of ledger.keys) {
    if (!ledger.spread.has(hash)) continue;
    ledger.gatherKey(hash);
    ledger.spreadKey(hash, []);
    const had = new Set(earlier.get(hash)?.filter((shard) => fair[shard]! > 0));
    const rooms = fair.map((share, shard) => (share > 0 ? share * SPREAD_FILL - fixed[shard]! : -Infinity));
    const needed = shardsNeeded(ledger, rooms, count);
    const suffices = had.size <= needed * RESIZE_FACTOR && had.size * RESIZE_FACTOR >= needed;
    const size = suffices ? had.size : needed;
    const part = count / size;
    const rank = (shard: number): number => {
      if (had.has(shard) && rooms[shard]! * RESIZE_FACTOR >= part) return 2;
      return rooms[shard]! >= part ? 1 : 0;
    };
    const members = [...fair.keys()]
      .filter((shard) => fair[shard]! > 0)
      .map((shard) => ({ shard, rank: rank(shard) }))
      .map((each) => ({ ...each, room: fair[each.shard]! - (each.rank > 0 ? carried : fixed)[each.shard]! }))
      .sort((a, b) => b.rank - a.rank || b.room - a.room)
      .slice(0, size)
      .map(({ shard }) => shard);
    ledger.gatherKey(hash);
    if (members.length > 1)
      ledger.spreadKey(
        hash,
        members.sort((a, b) => a - b),
      );
  }
}

/** The fewest shards with room for equal parts; failing that, the number that leaves the busiest least busy. */
function shardsNeeded({ fair, fixed, ownerPart }: Ledger, rooms: Float64Array, count: number): number {
  const fewest = Math.floor(1 / ownerPart) + 1;
  const fits = rooms
    .toSorted()
    .reverse()
    .findIndex((room, i) => i + 1 >= fewest && room * (i + 1) >= count);
  if (fits !== -1) return fits + 1;
  const limits = fair.map((share, shard) => share - fixed[shard]!).filter((_, shard) => fair[shard]! > 0);
  const capacities = limits
    .sort()
    .reverse()
    .map((limit, i) => limit * (i + 1));
  return Math.max(fewest, capacities.lastIndexOf(capacities.reduce((a, b) => Math.max(a, b), -Infinity)) + 1);
}
