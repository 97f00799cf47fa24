// Which shards share a spread key. Each gets an equal part of it.
import type { Spec, SpreadKey } from "../../spec.ts";
import { sum } from "../balanced/shares.ts";
import type { Ledger } from "./ledger.ts";

/** Spread keys may fill this much of a shard. The more it is, the more of its slots the shard must give away. */
const FILL = 0.7;
/** A key keeps its shards while they are within this factor of what it needs. */
const SLACK = 1.25;

/** Shares each of `fresh` among just enough shards, and revises those spread keys whose shards no longer suit. */
export function spreadKeys(ledger: Ledger, fresh: readonly number[]): void {
  const { fair, fixed, spread } = ledger;
  // Taken off their slots first, so that no shard looks busy with a key that is about to leave it.
  for (const hash of fresh) ledger.spreadKey(hash, []);
  const meanFair = ledger.meanFair();
  const fill = fillFor(ledger);
  const overfull = (shard: number, more = 0): boolean =>
    fixed[shard]! + more > fair[shard]! * Math.min(1, fill * SLACK);

  for (const [hash, count] of ledger.keys) {
    const members = spread.get(hash);
    if (members === undefined) continue;
    const tooMany = members.length > Math.ceil(count / meanFair / fill) * SLACK + 1;
    if (members.length > 1 && !tooMany && !members.some((shard) => overfull(shard))) continue;

    ledger.spreadKey(hash, []);
    const size = shardsNeeded(ledger, count, fill);
    const staying = new Set(members.filter((shard) => !overfull(shard, count / size)));
    const chosen = bestShards(ledger, size, count / size, fill, staying);
    if (chosen.length > 1) ledger.spreadKey(hash, chosen);
    else ledger.gatherKey(hash);
  }
}

/** When the spread keys are most of the load, they must be packed more tightly. */
function fillFor({ fair, keys, spread }: Ledger): number {
  const spreadLoad = sum([...spread.keys()].map((hash) => keys.get(hash) ?? 0));
  return Math.min(1, Math.max(FILL, (spreadLoad / sum(fair)) * SLACK ** 2));
}

/** The fewest shards with room for equal parts; failing that, the number that can take the most. */
function shardsNeeded({ fair, fixed, ownerPart }: Ledger, count: number, fill: number): number {
  const fewest = Math.floor(1 / ownerPart) + 1;
  const capacities = (limit: number): Float64Array =>
    fair
      .map((share, shard) => share * limit - fixed[shard]!)
      .filter((_, shard) => fair[shard]! > 0)
      .sort()
      .reverse()
      .map((room, i) => (i + 1 >= fewest ? room * (i + 1) : -Infinity));
  for (const limit of [fill, 1]) {
    const enough = capacities(limit).findIndex((capacity) => capacity >= count);
    if (enough !== -1) return enough + 1;
  }
  const atFull = capacities(1);
  return atFull.lastIndexOf(atFull.reduce((a, b) => Math.max(a, b))) + 1;
}

/** Those that have the key already; then the least loaded that a part fits into; then the least full. */
function bestShards(
  ledger: Ledger,
  size: number,
  part: number,
  fill: number,
  staying: ReadonlySet<number>,
): number[] {
  const { fair, fixed, carried } = ledger;
  const tier = 4 * sum(fair);
  const scores = fair.map((share, shard) => {
    if (share === 0) return -Infinity;
    if (staying.has(shard)) return 2 * tier + share - carried[shard]!;
    return fixed[shard]! + part <= share * fill ? tier + share - carried[shard]! : share - fixed[shard]!;
  });
  const lowest = scores.toSorted().at(-size)!;
  return [...fair.keys()]
    .filter((shard) => scores[shard]! >= lowest)
    .sort((a, b) => scores[b]! - scores[a]!)
    .slice(0, size)
    .sort((a, b) => a - b);
}

export function spreadOf({ spread }: Ledger, { shards }: Spec): SpreadKey[] {
  return [...spread]
    .map(([hash, members]) => ({ hash, shards: members.map((shard) => shards[shard]!.id) }))
    .sort((a, b) => a.hash - b.hash);
}
