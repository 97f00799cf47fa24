// Which shards share a spread key. Each gets an equal part of it.
import type { Spec, SpreadKey } from "../../spec.ts";
import { slotOf } from "../../table.ts";
import { EPSILON, sum } from "../balanced/shares.ts";
import { largest } from "./largest.ts";
import type { Ledger } from "./ledger.ts";

/** Spread keys may fill this much of a shard. The more it is, the more of its slots the shard must give away. */
const FILL = 0.6;
/** A key keeps its shards while they are within this factor of what it needs. */
const SLACK = 1.25;
const FILL_STEP = 1.05;
const FILL_MAX = 100;

/** Shares each of `fresh` among just enough shards, and revises those spread keys whose shards no longer suit. */
export function spreadKeys(ledger: Ledger, fresh: readonly number[]): void {
  const { fair, fixed, spread } = ledger;
  // Taken off their slots first, so that no shard looks busy with a key that is about to leave it.
  for (const hash of fresh) ledger.spreadKey(hash, []);
  const meanFair = ledger.meanFair();
  const fill = fillFor(ledger);
  const overfull = (shard: number, more = 0): boolean =>
    fair[shard] === 0 || fixed[shard]! + more > fair[shard]! * Math.min(1, fill * SLACK);

  for (const [hash, count] of ledger.keys) {
    const members = spread.get(hash);
    if (members === undefined) continue;
    const tooMany = members.length > Math.ceil(count / meanFair / fill) * SLACK + 1;
    if (members.length > 1 && !tooMany && !members.some((shard) => overfull(shard))) continue;

    ledger.spreadKey(hash, []);
    const chosen = shardsFor(ledger, hash, count, fill, (part) =>
      members.filter((shard) => !overfull(shard, part)),
    );
    if (chosen.length > 1) ledger.spreadKey(hash, chosen);
    else ledger.gatherKey(hash);
  }
}

/** Allows shards to be fuller and fuller until the key fits. None, if it fits its owner first. */
function shardsFor(
  ledger: Ledger,
  hash: number,
  count: number,
  fill: number,
  staying: (part: number) => number[],
): number[] {
  const { table, fair, fixed, ownerPart } = ledger;
  const owner = table.cells[slotOf(table, hash)]!;
  for (let limit = fill; limit <= FILL_MAX; limit = Math.max(1, limit * FILL_STEP)) {
    const size = shardsNeeded(ledger, count, limit);
    if (size > 0) return bestShards(ledger, size, count / size, limit, staying(count / size));
    if (limit >= 1 && fixed[owner]! + count * ownerPart <= fair[owner]! * limit) break;
  }
  return [];
}

/** When the spread keys are most of the load, they must be packed more tightly. */
function fillFor({ fair, keys, spread }: Ledger): number {
  const spreadLoad = sum([...spread.keys()].map((hash) => keys.get(hash) ?? 0));
  return Math.min(1, Math.max(FILL, (spreadLoad / sum(fair)) * SLACK ** 2));
}

/** The fewest shards that have room for equal parts, or 0. */
function shardsNeeded({ fair, fixed, ownerPart }: Ledger, count: number, fill: number): number {
  /** By a number of parts: how many shards have room for one of that many, and not of fewer. */
  const fitting = new Int32Array(fair.length + 1);
  for (let shard = 0; shard < fair.length; shard++) {
    const room = fair[shard]! * fill - fixed[shard]!;
    if (room > 0 && count < room * fair.length) fitting[Math.ceil(count / room)]!++;
  }
  for (let parts = 0, shards = 0; parts < fitting.length; parts++) {
    shards += fitting[parts]!;
    // To fewer shards than already share it as its holders, spreading would do no good.
    if (parts * ownerPart > 1 + EPSILON && shards >= parts) return parts;
  }
  return 0;
}

/** Those that have the key already, then the least loaded that a part fits into. */
function bestShards(
  ledger: Ledger,
  size: number,
  part: number,
  fill: number,
  staying: readonly number[],
): number[] {
  const { fair, fixed, carried } = ledger;
  const tier = 4 * sum(fair);
  const scores = new Float64Array(fair.length).fill(-Infinity);
  for (let shard = 0; shard < fair.length; shard++) {
    const share = fair[shard]!;
    if (share === 0) continue;
    scores[shard] =
      fixed[shard]! + part <= share * fill ? tier + share - carried[shard]! : share - fixed[shard]!;
  }
  for (const shard of staying) scores[shard] = 2 * tier + fair[shard]! - carried[shard]!;
  return largest(scores, size, -Infinity).sort((a, b) => a - b);
}

export function spreadOf({ spread }: Ledger, { shards }: Spec): SpreadKey[] {
  return [...spread]
    .map(([hash, members]) => ({ hash, shards: members.map((shard) => shards[shard]!.id) }))
    .sort((a, b) => a.hash - b.hash);
}
