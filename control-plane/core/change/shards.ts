// Changes to one shard.
import { sameAddress } from "../../../ring/build/addresses.ts";
import { demote } from "../../../ring/build/balanced/index.ts";
import { type Change, patched, withChanges } from "../../../ring/build/difference.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { sharesOf } from "../../../ring/build/moves.ts";
import { parseFields, refuseIfAny } from "../../../ring/build/spec/fields.ts";
import { checked } from "../../../ring/build/spec/resolve.ts";
import { shardSchema } from "../../../ring/build/spec/schema.ts";
import type { Shard } from "../../../ring/spec.ts";
import { addressErrors } from "../gate/limits.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import {
  bothLayouts,
  hasAutoHandoff,
  pendingLayout,
  type RingState,
  replacePending,
} from "../state/ring-state.ts";
import { proposeWithAddresses } from "./addresses.ts";
import type { Intent, Proposal } from "./proposal.ts";
import { amend, proposeLayout, proposeSpec } from "./propose.ts";

/** The fields that say how a shard is reached, and place no key. */
const REACH_FIELDS = ["url", "down", "binding"] as const;

function findShard({ spec }: Layout, id: string): Shard | undefined {
  return spec.shards.find((shard) => shard.id === id);
}

/** A shard that is still arriving exists only in the staged layout. */
function layoutWith(ring: RingState, id: string): Layout {
  return bothLayouts(ring).find((layout) => findShard(layout, id)) ?? ring.layout;
}

export function shardOf(ring: RingState, id: string): Shard | undefined {
  return findShard(layoutWith(ring, id), id);
}

function requireShard(ring: RingState, id: string): Shard {
  const shard = shardOf(ring, id);
  if (!shard) throw new Problem("shard_not_found", `Ring "${ring.name}" has no shard "${id}".`);
  return shard;
}

export function proposeShards(
  ring: RingState,
  base: Layout,
  shards: readonly Shard[],
  intent: Intent,
): Proposal {
  return proposeSpec(ring, checked({ spec: { ...base.spec, shards }, pins: base.pins }, base), intent);
}

/** `stated` names the fields that the caller speaks of; a `PUT` speaks of all. */
export function putShard(
  plane: Plane,
  ring: RingState,
  id: string,
  given: Partial<Shard>,
  intent: Intent,
  stated: readonly string[] = REACH_FIELDS,
): Proposal {
  if (given.id !== undefined && given.id !== id)
    refuseIfAny([{ pointer: "/id", detail: `the path names "${id}"` }]);
  const base = layoutWith(ring, id);
  const old = findShard(base, id);
  // A renewal must not undo an operator's `down` mark.
  const kept = given.leaseMs !== undefined && old?.down ? { down: true } : {};
  const shard = parseFields(shardSchema, { ...kept, ...given, id });
  refuseIfAny(addressErrors(plane, shard, "/url"));
  const shards = old
    ? base.spec.shards.map((each) => (each === old ? shard : each))
    : [...base.spec.shards, shard];
  const propose = ({ spec }: Pick<Layout, "spec">): Proposal => {
    const proposal = proposeShards(ring, base, spec.shards, intent);
    return alsoStaged(proposal, spec.shards.find((each) => each.id === id) ?? shard, stated);
  };
  // Checked with the new address, which the rest of the proposal may leave for later.
  const wanted = { spec: { ...base.spec, shards }, pins: base.pins };
  if (hasAutoHandoff(ring) && old && !sameAddress(old, shard)) checked(wanted, base);
  const statesAddress = stated.includes("url") || stated.includes("binding");
  return statesAddress ? proposeWithAddresses(ring, wanted, intent, propose, id) : propose(wanted);
}

export function patchShard(
  plane: Plane,
  ring: RingState,
  id: string,
  patch: object,
  intent: Intent,
): Proposal {
  return putShard(plane, ring, id, patched(requireShard(ring, id), patch), intent, Object.keys(patch));
}

/** What the caller has just said of a shard must outlast a commit, even where the live shard was so already. */
function alsoStaged(proposal: Proposal, shard: Shard, stated: readonly string[]): Proposal {
  const { after, result } = proposal;
  const staged = after && pendingLayout(after);
  const later = staged && findShard(staged.layout, shard.id);
  if (!after || !staged || !later) return proposal;
  const changes = REACH_FIELDS.filter(
    (field) => stated.includes(field) && (shard[field] || undefined) !== later[field],
  ).map((field): Change => ({ action: "change", shard: shard.id, field, after: shard[field] || undefined }));
  if (changes.length === 0) return proposal;
  const { layout } = staged;
  const next = {
    ...staged,
    layout: { ...layout, ...checked({ ...layout, spec: withChanges(layout.spec, changes) }, layout) },
  };
  const asked = proposal.asked?.map((change) => (change === staged ? next : change));
  const amended = { ...proposal, after: replacePending(after, staged, next), asked };
  return result === "unchanged"
    ? { ...amended, result: "changed", summary: `set ${shard.id} in the staged change` }
    : amended;
}

export function removeShard(ring: RingState, id: string, intent: Intent): Proposal {
  const shard = requireShard(ring, id);
  const base = layoutWith(ring, id);
  if (base !== ring.layout) {
    throw new Problem(
      "handoff_pending",
      `Shard "${id}" arrives with the staged change. Abort that to be rid of it.`,
    );
  }
  return proposeShards(
    ring,
    base,
    base.spec.shards.filter((each) => each !== shard),
    intent,
  );
}

export function demoteShard(ring: RingState, id: string, intent: Intent): Proposal {
  requireShard(ring, id);
  const { layout } = ring;
  if (layout.spec.replicas === 1 || layout.spec.placement !== "balanced") {
    throw new Problem(
      "unsupported",
      "Demoting needs the balanced placement with replicas above 1, so that another holder can take over.",
    );
  }
  const staged = pendingLayout(ring);
  if (staged && isDemotedIn(staged.layout, id)) return amend(ring, staged, staged.layout);
  const unusable = new Set([
    ...ring.failing,
    ...layout.spec.shards.filter((shard) => shard.down).map((shard) => shard.id),
  ]);
  return {
    ...proposeLayout(ring, { ...layout, table: demote(layout, id, unusable) }, intent),
    summary: `demote ${id}`,
  };
}

function isDemotedIn(layout: Layout, id: string): boolean {
  const index = layout.spec.shards.findIndex((shard) => shard.id === id);
  return sharesOf(layout).owned[index] === 0;
}
