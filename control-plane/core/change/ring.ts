// Changes to a ring as a whole.
import { bytesToHex, randomBytes } from "@noble/hashes/utils";
import { nextLayout } from "../../../ring/build/next-layout.ts";
import { planChange } from "../../../ring/build/plan.ts";
import { refuseIfAny } from "../../../ring/build/spec/fields.ts";
import { resolveSpec } from "../../../ring/build/spec/resolve.ts";
import type { ParsedSpec } from "../../../ring/build/spec/schema.ts";
import type { Spec } from "../../../ring/spec.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import type { RingState } from "../state/ring-state.ts";
import { checkStored } from "../state/stored-layout.ts";
import { addressErrors, checkRingCount, otherRingBytes } from "./checks.ts";
import type { Intent, Proposal } from "./proposal.ts";
import { proposeLayout, proposeSpec, refuseIfBusy } from "./propose.ts";

export function applySpec(plane: Plane, given: ParsedSpec, intent: Intent): Proposal {
  const ring = plane.rings.get(intent.ring);
  checkRingCount(otherRingBytes(plane, intent.ring).length + 1);
  refuseIfAny(given.shards.flatMap((shard, i) => addressErrors(plane, shard, `/shards/${i}/url`)));

  if (!ring) return createRing(plane, given, intent);

  // Leased shards come and go by themselves, so a spec file cannot know them.
  const listed = new Set(given.shards.map((shard) => shard.id));
  const leased = ring.layout.spec.shards.filter((shard) => shard.leaseMs && !listed.has(shard.id));
  const spec = { ...given, shards: [...given.shards, ...leased] };
  return proposeSpec(ring, resolveSpec(spec, ring.layout, drawSeed), intent, true);
}

function drawSeed(): string {
  return bytesToHex(randomBytes(16));
}

/** A deleted store's shards still have its data, so the same shards get the same seed and table again. */
function createRing(plane: Plane, given: ParsedSpec, intent: Intent): Proposal {
  const entry =
    given.mode === "store"
      ? plane.rings.record(intent.ring)?.history.findLast(({ layout }) => layout)
      : undefined;
  const last = entry && plane.rings.load(entry.layout!);
  const deleted = last?.spec.mode === "store" ? last : undefined;
  const ids = ({ shards }: Pick<Spec, "shards">): string =>
    shards
      .map((shard) => shard.id)
      .sort()
      .join();
  const previous = deleted && ids(deleted.spec) === ids(given) ? checkStored(deleted) : undefined;
  const proposal = proposeLayout(
    undefined,
    nextLayout(resolveSpec(given, previous, drawSeed), previous, false),
    intent,
  );
  if (!deleted) return proposal;

  const { moved, pinsMoved } = planChange(deleted, proposal.after!.layout);
  const note =
    moved + pinsMoved === 0
      ? "Every key goes where it did before this ring was deleted."
      : `Keys do not go where they did before this ring was deleted. To have its data back, roll back to version ${entry!.version} instead.`;
  return { ...proposal, plan: { ...proposal.plan, notes: [...proposal.plan.notes, note] } };
}

export function deleteRing(ring: RingState): Proposal {
  const danger = "Deleting a ring stops all of its traffic.";
  return {
    before: ring,
    after: undefined,
    plan: planChange(ring.layout, undefined),
    result: "deleted",
    action: "delete",
    danger,
  };
}

/** Also brings back a deleted ring. */
export function rollBack(plane: Plane, version: number, intent: Intent): Proposal {
  const { history } = plane.rings.requireRecord(intent.ring);
  const parts = history.find((entry) => entry.version === version)?.layout;
  if (!parts) {
    const kept = history.filter((entry) => entry.layout).map((entry) => entry.version);
    const hint =
      kept.length > 0 ? `History has versions from ${kept[0]} to ${kept.at(-1)}.` : "History has none.";
    throw new Problem(
      "version_not_found",
      `Ring "${intent.ring}" has no version ${version} to go back to. ${hint}`,
    );
  }
  const ring = plane.rings.get(intent.ring);
  if (ring) refuseIfBusy(ring);
  const proposal = proposeLayout(ring, checkStored(plane.rings.load(parts)), intent);
  return {
    ...proposal,
    result: ring ? proposal.result : "changed",
    action: "rollback",
    summary: `back to version ${version}`,
  };
}
