// The one path by which a ring changes: check the proposal, then commit it, with no `await` in between.
import type { Plan } from "../../../ring/build/plan.ts";
import type { Outcome } from "../../api/contract/plan.ts";
import { forgetHandoff } from "../../features/handoff/index.ts";
import { forgetTraffic } from "../../features/traffic/book.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import { checkDeployable, checkFits, checkRoutes, portNotes } from "./checks.ts";
import type { Intent, Proposal } from "./proposal.ts";

const SUMMARY_ITEMS = 5;

/** For changes that the control plane makes by itself. */
export function ownIntent(plane: Plane, ring: string, by: string): Intent {
  return { ring, version: plane.rings.nextVersion(ring), at: plane.now(), author: { by } };
}

export function enact(plane: Plane, proposal: Proposal, intent: Intent): Outcome {
  const { before, result, action, danger } = proposal;
  const { ring, version, at, author, dryRun = false, force = false } = intent;
  const plan = { ...proposal.plan, notes: [...proposal.plan.notes, ...portNotes(plane, proposal.plan)] };
  const fromVersion = before?.version ?? 0;
  const outcome = {
    ring,
    result,
    dryRun,
    needsForce: danger !== undefined,
    fromVersion,
    version: fromVersion,
    plan,
  };
  if (proposal.after === before) return outcome;

  const after = proposal.after && { ...proposal.after, version };
  if (after) {
    checkDeployable(plane, after);
    checkRoutes(plane, after, intent.onlyRings);
    checkFits(plane, after);
  }
  if (dryRun) return outcome;
  if (danger !== undefined && !force) {
    throw new Problem(
      "large_move",
      `${danger} Nothing was changed. Repeat the call with ?force=true if you mean it.`,
    );
  }

  const event = {
    action,
    at,
    ...author,
    summary: proposal.summary ?? summarise(proposal),
    moved: plan.moved,
  };
  plane.transaction(() => {
    if (after) return plane.rings.save(after, event);
    plane.rings.delete(ring, event);
    forgetHandoff(plane, ring);
    forgetTraffic(plane, ring);
  });
  return { ...outcome, version };
}

function summarise({ before, after, plan }: Proposal): string {
  if (!before) return `created with ${plan.shards.length} ${plan.shards.length === 1 ? "shard" : "shards"}`;
  if (!after) return "deleted";
  const items = [
    ...plan.changes.slice(0, SUMMARY_ITEMS).map(describeChange),
    ...plan.pins.slice(0, SUMMARY_ITEMS).map(describePin),
  ];
  const more = plan.changes.length + plan.pinCount - SUMMARY_ITEMS;
  return items.slice(0, SUMMARY_ITEMS).join(", ") + (more > 0 ? ` and ${more} more` : "") || "moved slots";
}

function describeChange({ action, shard, field, after }: Plan["changes"][number]): string {
  if (action !== "change") return `${action} ${shard}`;
  if (field === "down") return `${shard} ${after ? "down" : "up"}`;
  const name = shard === undefined ? field : `${shard}.${field}`;
  return typeof after === "number" && field !== "seed" ? `set ${name} to ${after}` : `set ${name}`;
}

function describePin({ key, pin }: Plan["pins"][number]): string {
  return pin === null ? `unpin ${key.slice(0, 60)}` : `pin ${key.slice(0, 60)} to ${pin}`;
}
