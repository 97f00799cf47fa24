// Changes to a ring as a whole.
import { bytesToHex, randomBytes } from "@noble/hashes/utils";
import type { Layout } from "../../../ring/build/layout.ts";
import { nextLayout } from "../../../ring/build/next-layout.ts";
import { planChange } from "../../../ring/build/plan.ts";
import { refuseIfAny } from "../../../ring/build/spec/fields.ts";
import { resolveSpec } from "../../../ring/build/spec/resolve.ts";
import type { ParsedSpec } from "../../../ring/build/spec/schema.ts";
import { addressErrors, checkRingCount } from "../gate/limits.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import { isStore, pendingLayout, type RingState } from "../state/ring-state.ts";
import { checkStored } from "../state/stored-layout.ts";
import { proposeWithAddresses } from "./addresses.ts";
import { abandonsAll, STARTS_AFRESH } from "./classify.ts";
import { asksFor, tablesDiffer } from "./layouts.ts";
import type { Intent, Proposal } from "./proposal.ts";
import { amend, create, proposeLayout, proposeSpec, refuseIfMoving } from "./propose.ts";

export function applySpec(plane: Plane, given: ParsedSpec, intent: Intent): Proposal {
  const { rings } = plane;
  checkRingCount(rings.records().filter(({ name, live }) => live && name !== intent.ring).length + 1);
  refuseIfAny(given.shards.flatMap((shard, i) => addressErrors(plane, shard, `/shards/${i}/url`)));

  const apply = (ring: RingState): Proposal => {
    // Leased shards come and go by themselves, so a spec file cannot know them.
    const listed = new Set(given.shards.map((shard) => shard.id));
    const leased = ring.layout.spec.shards.filter((shard) => shard.leaseMs && !listed.has(shard.id));
    const resolved = resolveSpec({ ...given, shards: [...given.shards, ...leased] }, ring.layout, drawSeed);
    return proposeWithAddresses(ring, resolved, intent, (wanted) => proposeSpec(ring, wanted, intent, true));
  };
  const ring = rings.get(intent.ring);
  if (ring) return apply(ring);

  const anew = (): Layout => nextLayout(resolveSpec(given, undefined, drawSeed), undefined, false);
  return bringBack(rings.lastLive(intent.ring), given.mode, intent, anew, apply);
}

function drawSeed(): string {
  return bytesToHex(randomBytes(16));
}

/** A deleted store's last layout goes live again, and `change` is made to that, unless its data is given up. */
function bringBack(
  deleted: RingState | undefined,
  mode: ParsedSpec["mode"],
  intent: Intent,
  anew: () => Layout,
  change: (ring: RingState) => Proposal,
): Proposal {
  if (!deleted) return create(anew(), intent);
  if (mode === "cache" || abandonsAll(deleted, intent.abandon))
    return { ...create(anew(), intent, deleted), givesUpAll: STARTS_AFRESH };

  checkStored(deleted.layout);
  const proposal = change(deleted);
  if (proposal.givesUpAll) return { ...proposal, result: "created", action: "create", dangers: [] };
  const isStaged = proposal.result === "staged";
  const note = isStaged
    ? "This store was deleted. It comes back as it last was, and the difference is staged."
    : "Every key goes where it did before this ring was deleted.";
  return {
    ...proposal,
    transition: "revived",
    plan: { ...proposal.plan, notes: [...proposal.plan.notes, note] },
    result: isStaged ? "staged" : "created",
    action: "create",
    summary: isStaged ? "brought back, with a change staged" : "brought back",
  };
}

/** A store keeps its routes and its last layout, unless the call gives up its data, now or later. */
export function deleteRing(plane: Plane, intent: Intent): Proposal {
  const { ring: name, abandon = [] } = intent;
  const deleted = plane.rings.get(name) || abandon.length === 0 ? undefined : plane.rings.lastLive(name);
  const ring = deleted ?? plane.rings.require(name);
  const forgets = isStore(ring) && abandon.length > 0;
  return {
    ring: name,
    before: ring,
    after: undefined,
    transition: "deleted",
    plan: planChange(ring.layout, undefined),
    result: "deleted",
    action: "delete",
    dangers: ["Deleting a ring stops all of its traffic."],
    givesUpAll: forgets
      ? "Ringway would forget where this store's keys are, and free its routes."
      : undefined,
  };
}

/** Also brings back a deleted ring. */
export function rollBack(plane: Plane, version: number, intent: Intent): Proposal {
  const past = layoutAt(plane, intent.ring, version);
  const goBack = (ring: RingState): Proposal =>
    proposeWithAddresses(ring, past, intent, (target) => {
      const staged = pendingLayout(ring);
      const isRepeat = staged && asksFor(staged.layout, target) && !tablesDiffer(staged.layout, target);
      if (isRepeat) return amend(ring, staged, target);
      refuseIfMoving(ring);
      return proposeLayout(ring, target, intent);
    });
  const ring = plane.rings.get(intent.ring);
  const proposal = ring
    ? goBack(ring)
    : bringBack(plane.rings.lastLive(intent.ring), past.spec.mode, intent, () => past, goBack);
  return {
    ...proposal,
    result: proposal.result === "created" ? "changed" : proposal.result,
    action: "rollback",
    summary: `back to version ${version}`,
    isFromPast: true,
  };
}

function layoutAt(plane: Plane, ring: string, version: number): Layout {
  const { history } = plane.rings.requireRecord(ring);
  const parts = history.find((entry) => entry.version === version)?.layout;
  if (parts) return checkStored(plane.rings.load(parts));
  const kept = history.filter((entry) => entry.layout).map((entry) => entry.version);
  const hint =
    kept.length > 0 ? `History has versions from ${kept[0]} to ${kept.at(-1)}.` : "History has none.";
  throw new Problem("version_not_found", `Ring "${ring}" has no version ${version} to go back to. ${hint}`);
}
