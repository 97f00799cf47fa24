// Changes to a ring as a whole.
import { bytesToHex, randomBytes } from "@noble/hashes/utils";
import { planChange } from "../../ring/build/plan.ts";
import { refuseIfAny } from "../../ring/build/spec/fields.ts";
import { resolveSpec } from "../../ring/build/spec/resolve.ts";
import type { ParsedSpec } from "../../ring/build/spec/schema.ts";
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

  // Leased shards come and go by themselves, so a spec file cannot know them.
  const listed = new Set(given.shards.map((shard) => shard.id));
  const leased = ring?.layout.spec.shards.filter((shard) => shard.leaseMs && !listed.has(shard.id)) ?? [];
  const spec = { ...given, shards: [...given.shards, ...leased] };
  return proposeSpec(
    ring,
    resolveSpec(spec, ring?.layout, () => bytesToHex(randomBytes(16))),
    intent,
    true,
  );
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
