import { dequal } from "dequal";
import type { Policy, Tenure } from "../../../protocol/handoff.ts";
import { inTableOrder, type Layout } from "../../../ring/build/layout.ts";
import { HASH_SPACE, movesBetween } from "../../../ring/build/moves.ts";
import { partway, type Reassignment } from "../../../ring/build/partway.ts";
import { SLOT_BITS_MAX } from "../../../ring/limits.ts";
import { firstNot } from "../../../ring/search.ts";
import type { Shard } from "../../../ring/spec.ts";
import { slotCount } from "../../../ring/table.ts";
import { takeOver as takingOver, withPinHolders } from "../../core/change/pending.ts";
import type { Desk } from "./desk.ts";

/** What an enrolled shard told a survey. */
export interface Report {
  readonly shard: string;
  readonly policy: Policy;
  readonly tenures: readonly Tenure[];
  /** The batches that it has committed, and their versions. */
  readonly batches: ReadonlyMap<number, number>;
}

/** Makes the ring say what the shards do, at a version above any of theirs. `shards` has every address. */
export function takeOver(desk: Desk, reports: readonly Report[], shards: ReadonlyMap<string, Shard>): void {
  const { changes, ring } = desk;
  const claims = reports
    .flatMap(({ shard, policy, tenures }) => tenures.map((tenure) => ({ ...tenure, shard, policy })))
    .filter(({ holders }) => holders.every((id) => shards.has(id)))
    .sort((a, b) => a.version - b.version);
  const ranges = claims.filter(({ key }) => key === undefined);
  const reporters = new Set(reports.map(({ shard }) => shard));
  const pins = new Map([...ring.layout.pins].filter(([, id]) => !reporters.has(id)));
  for (const { key, holders, shard } of claims)
    if (key !== undefined && holders.includes(shard)) pins.set(key, shard);

  const layout = reassigned(
    withPinHolders({ ...ring.layout, pins }, shards.values()),
    latest(ranges),
    ranges.at(-1)?.policy,
    shards,
  );
  const isSame = movesBetween(ring.layout, layout).next().done === true && dequal(pins, ring.layout.pins);
  const theirs = claims.at(-1)?.version ?? 0;
  if (isSame && theirs <= ring.version) return;
  changes.make(takingOver(ring, isSame ? ring.layout : layout, theirs), "handoff");
}

/** For each hash that any claim covers, the holders in the last such claim. */
function latest(claims: readonly Tenure[]): Reassignment[] {
  const starts = [...new Set(claims.flatMap(({ start, end }) => [start, end + 1]))].sort((a, b) => a - b);
  const winners: (readonly string[] | undefined)[] = starts.map(() => undefined);
  for (const { start, end, holders } of claims) {
    winners.fill(
      holders,
      firstNot(starts, (at) => at < start),
      firstNot(starts, (at) => at <= end),
    );
  }
  const ranges: Reassignment[] = [];
  for (const [index, holders] of winners.entries()) {
    if (!holders) continue;
    const joins = `${winners[index - 1]}` === `${holders}` && winners[index - 1] !== undefined;
    ranges.push({
      start: joins ? ranges.pop()!.start : starts[index]!,
      end: starts[index + 1]! - 1,
      to: [...holders],
    });
  }
  return ranges;
}

function reassigned(
  live: Layout,
  ranges: readonly Reassignment[],
  policy: Policy | undefined,
  known: ReadonlyMap<string, Shard>,
): Layout {
  let { spec, table } = live;
  if (policy && policy.replicas !== table.replicas) {
    const replicas = Math.min(policy.replicas, table.replicas);
    table = { ...table, replicas, cells: table.cells.subarray(0, replicas * slotCount(table)) };
    spec = { ...spec, ...policy };
  }
  // The table may have doubled since, or have become one of points.
  const fits = (bits: number): boolean =>
    ranges.every(
      ({ start, end }) =>
        start % (HASH_SPACE / 2 ** bits) === 0 && (end + 1) % (HASH_SPACE / 2 ** bits) === 0,
    );
  let { slotBits } = table;
  while (slotBits < SLOT_BITS_MAX && !fits(slotBits)) slotBits++;
  const points = fits(slotBits) ? undefined : new Uint32Array(0);
  const shards = inTableOrder(
    Array.from(known.values(), (shard) => ({ ...shard, weight: shard.weight || 1 })),
    spec.placement,
  );
  const target = { ...live, spec: { ...spec, shards }, table: { ...table, slotBits, points } };
  return partway({ ...live, spec, table }, target, ranges);
}
