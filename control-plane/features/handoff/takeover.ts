// Makes the ring say what its shards report.
import { dequal } from "dequal";
import type { Policy, Tenure } from "../../../protocol/handoff.ts";
import { type ShardAddress, withAddresses } from "../../../ring/build/addresses.ts";
import { inTableOrder, type Layout } from "../../../ring/build/layout.ts";
import { HASH_SPACE, movesBetween } from "../../../ring/build/moves.ts";
import { partway, type Reassignment } from "../../../ring/build/partway.ts";
import { SLOT_BITS_MAX } from "../../../ring/limits.ts";
import { firstNot } from "../../../ring/search.ts";
import type { Shard } from "../../../ring/spec.ts";
import { slotCount } from "../../../ring/table.ts";
import { takeOver, withPinHolders } from "../../core/change/pending.ts";
import { bothLayouts } from "../../core/state/ring-state.ts";
import { AUTHOR, type Context } from "./context.ts";
import { holdersAt } from "./holdings.ts";

/** What a shard with a sound disk told a survey. */
export interface Testimony {
  readonly shard: string;
  readonly policy: Policy;
  /** Its tenures, apart from those that an enrolment gave and the table still says. */
  readonly news: readonly Tenure[];
  readonly holdsItsShare: boolean;
  /** The latest version that it has acted on. */
  readonly version: number;
}

/** True if the ring has changed. */
export function takeOverAddresses({ roster, changes }: Context, moved: readonly ShardAddress[]): boolean {
  const { ring } = roster;
  if (moved.length === 0) return false;
  changes.make(takeOver(ring, withAddresses(ring.layout, moved), 0), AUTHOR);
  return true;
}

/** True if any key has other holders now. The ring's version ends above any of the shards'. */
export function takeOverOwnership({ roster, changes }: Context, testimonies: readonly Testimony[]): boolean {
  const { ring, state } = roster;
  const newest = testimonies.toSorted((a, b) => a.version - b.version).at(-1);
  if (!newest) return false;
  const specs = new Map(
    bothLayouts(ring)
      .reverse()
      .flatMap(({ spec }) => spec.shards.map((one) => [one.id, one])),
  );
  const shards = Array.from(
    state.members,
    ([id, { address }]) => specs.get(id) ?? { id, url: address.url, weight: 1 },
  );
  const claims = claimsIn(testimonies, ring.layout, roster.versionAtStart)
    .filter(({ holders }) => holders.every((id) => state.members.has(id)))
    .sort((a, b) => a.version - b.version);

  const witnesses = new Set(testimonies.map(({ shard }) => shard));
  const pins = new Map([...ring.layout.pins].filter(([, id]) => !witnesses.has(id)));
  for (const { key, holders, shard } of claims)
    if (key !== undefined && holders.includes(shard)) pins.set(key, shard);
  const ranges = latest(claims.filter(({ key }) => key === undefined));
  const layout = reassigned(withPinHolders({ ...ring.layout, pins }, shards), ranges, newest.policy, shards);
  const isSame =
    movesBetween(ring.layout, layout).next().done === true &&
    dequal(pins, ring.layout.pins) &&
    !differs(newest.policy, ring.layout.spec);
  if (!isSame || newest.version > ring.version)
    changes.make(takeOver(ring, isSame ? ring.layout : layout, newest.version), AUTHOR);
  return !isSame;
}

function claimsIn(
  testimonies: readonly Testimony[],
  layout: Layout,
  knownUpTo: number,
): (Tenure & { shard: string })[] {
  const byShard = new Map(testimonies.map((testimony) => [testimony.shard, testimony]));
  return testimonies.flatMap(({ shard, policy, news }) =>
    news
      .filter(({ key, start, holders, version }) => {
        // A note of what it was about to copy, or of what it lost without a vote, is no claim.
        if (version === 0 || holders.length !== (key === undefined ? policy.replicas : 1)) return false;
        const inTable = holdersAt(layout, start);
        // Its word counts on what it holds, and on what the table wrongly says it holds.
        if (!holders.includes(shard) && !inTable.includes(shard)) return false;
        const outranks = (id: string): boolean => {
          const rival = byShard.get(id);
          if (!rival) return version < knownUpTo - 1;
          return (
            rival.holdsItsShare &&
            rival.version > version &&
            !rival.news.some((one) => one.start <= start && start <= one.end)
          );
        };
        // A shard that has missed a commit must not overrule a holder that is silent, or was enrolled later.
        return key !== undefined || !inTable.some((id) => !holders.includes(id) && outranks(id));
      })
      .map((tenure) => ({ ...tenure, shard })),
  );
}

function differs(policy: Policy, spec: Policy): boolean {
  return policy.replicas !== spec.replicas || policy.writes !== spec.writes;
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
  policy: Policy,
  known: readonly Shard[],
): Layout {
  let { spec, table } = live;
  if (differs(policy, spec)) {
    const { writes, reads } = policy;
    const replicas = Math.min(policy.replicas, table.replicas);
    table = { ...table, replicas, cells: table.cells.subarray(0, replicas * slotCount(table)) };
    const shardsReplicate = spec.shardsReplicate || (writes === "primary" && policy.replicas > 1);
    spec = { ...spec, writes, reads, replicas: policy.replicas, shardsReplicate };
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
    known.map((shard) => ({ ...shard, weight: shard.weight || 1 })),
    spec.placement,
  );
  const target = { ...live, spec: { ...spec, shards }, table: { ...table, slotBits, points } };
  return partway({ ...live, spec, table }, target, ranges);
}
