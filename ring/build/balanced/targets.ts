import type { Spec } from "../../spec.ts";
import type { Layout } from "../layout.ts";
import type { Tuning } from "../load/tuning.ts";
import type { Draft } from "./draft.ts";
import type { OwnerTargets } from "./owners.ts";
import { apportion, type Band, bandAround, type Claims, copyQuotas, oneWay } from "./quotas.ts";
import { coverage, EPSILON, scaledTo, weightsOf } from "./shares.ts";
import { zonesOf } from "./zones.ts";

const COPY_TOLERANCE = 0.01;
/** Inside the 2% that is promised. Slack here spares slots a change of owner. */
const OWNER_TOLERANCE = 0.015;

/** What each shard should end up with. */
export interface Targets {
  readonly copies: Int32Array;
  readonly owners: OwnerTargets;
  readonly ownersDue: Float64Array;
}

interface Due {
  readonly copies: Float64Array;
  readonly owners: Float64Array;
}

/**
 * Zones can bend the share of copies, but never the share of owners: any holder can be put first.
 * A tuning scales each shard's weight by how much more or less a rebalance gave it.
 */
export function dueOf({ shards, replicas }: Spec, slots: number, tuning?: Tuning): Due {
  const tuned = new Map(tuning?.shards.map((shard) => [shard[0], shard]));
  const scaled = (field: 1 | 2): Float64Array =>
    weightsOf(shards).map((weight, i) => weight * Math.max(EPSILON, tuned.get(shards[i]!.id)?.[field] ?? 1));
  const owners = scaledTo(slots, scaled(2));
  if (replicas === 1) return { copies: owners, owners };
  return {
    copies: coverage(scaled(1), zonesOf(shards, replicas), replicas).map((part) => part * slots),
    owners,
  };
}

/** `heirs` has an entry for each slot that a shard would inherit through failover. */
export function targetsFor(
  draft: Draft,
  spec: Spec,
  previous: Layout | undefined,
  heirs: readonly number[],
): Targets {
  const { slots, replicas, random } = draft;
  const due = dueOf(spec, slots, previous?.tuning);
  const comparable = previous !== undefined && !previous.partial && previous.table.replicas === replicas;
  const dueBefore = comparable ? dueOf(previous.spec, slots, previous.tuning) : undefined;
  const claims = (exact: Float64Array, band: Band, held: Int32Array, before?: Float64Array): Claims => ({
    due: exact,
    wanted: held.slice(),
    bands: before ? [oneWay(band, held, exact, renumber(draft, before)), band] : [band],
  });

  const copyClaims = claims(
    due.copies,
    bandAround(due.copies, COPY_TOLERANCE, slots),
    draft.held,
    dueBefore?.copies,
  );
  for (const heir of heirs) copyClaims.wanted[heir]!++;
  const copies = copyQuotas(copyClaims, draft.zones, slots, replicas, random);
  if (replicas === 1)
    return { copies, owners: { quotas: copies, least: copies, most: copies }, ownersDue: due.owners };

  const ownersDue = withoutDemoted(draft, spec, due.owners);
  const band = bandAround(ownersDue, OWNER_TOLERANCE, slots);
  const ownerClaims = claims(ownersDue, band, draft.owned, dueBefore?.owners);
  // On a tie, the shard that gives up a copy also gives up an owned slot: one move then does for both.
  copies.forEach((quota, shard) => {
    ownerClaims.wanted[shard]! += Math.sign(quota - draft.held[shard]!);
  });
  const quotas = new Int32Array(copies.length);
  apportion(quotas, [...quotas.keys()], slots, ownerClaims, random);
  return { copies, owners: { quotas, ...band }, ownersDue };
}

function renumber({ renumbered, vacant }: Draft, values: Float64Array): Float64Array {
  const result = new Float64Array(vacant + 1);
  values.forEach((value, shard) => {
    result[renumbered[shard]!] = value;
  });
  return result;
}

/** A shard that was demoted owns far less than its part of the slots that it holds. While down, it is due none. */
function withoutDemoted(
  { owned, held, before, slots }: Draft,
  { shards }: Spec,
  due: Float64Array,
): Float64Array {
  const demoted = (shard: number): boolean => 4 * before.replicas * (owned[shard]! + 1) < held[shard]!;
  const kept = due.map((exact, shard) => (shards[shard]!.down && demoted(shard) ? 0 : exact));
  return kept.some((exact) => exact > 0) ? scaledTo(slots, kept) : due;
}
