// What can become of a staged change.
import { partway, type Reassignment } from "../../../ring/build/partway.ts";
import { planChange } from "../../../ring/build/plan.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import { hasAutoHandoff, type RingState, type Staged } from "../state/ring-state.ts";
import type { Proposal } from "./proposal.ts";
import { releasedAfter, unchanged } from "./propose.ts";

export function requireStaged(ring: RingState): Staged {
  if (!ring.staged) throw new Problem("no_handoff", `Ring "${ring.name}" has no staged change.`);
  return ring.staged;
}

export function checkFenced(ring: RingState, fenced: boolean): void {
  if (hasAutoHandoff(ring)) {
    throw new Problem(
      "not_fenced",
      "This ring's handoffs are automatic: each batch commits once the origin kit has fenced its old holders.",
    );
  }
  if (fenced || ring.layout.spec.mode === "cache") return;
  throw new Problem(
    "not_fenced",
    "Routers learn of a commit late, so some will go on sending writes to the old holders, and those writes would be lost. " +
      "Copy the data that the plan lists, make the old holders refuse those keys, then repeat the call with ?fenced=true.",
  );
}

export function commit(ring: RingState): Proposal {
  const { layout, version } = requireStaged(ring);
  const plan = planChange(ring.layout, layout);
  const after = { ...ring, layout, staged: undefined, released: releasedAfter(ring, plan.pins) };
  return {
    before: ring,
    after,
    plan,
    result: "changed",
    action: "commit",
    summary: `the change staged in version ${version}`,
  };
}

/** What has moved already stays moved. */
export function abort(ring: RingState): Proposal {
  const summary = `dropped the change staged in version ${requireStaged(ring).version}`;
  return {
    ...unchanged(ring),
    after: { ...ring, staged: undefined },
    result: "changed",
    action: "abort",
    summary,
  };
}

export function pause(ring: RingState, paused: boolean): Proposal {
  const staged = requireStaged(ring);
  if (staged.paused === paused) return unchanged(ring);
  if (staged.steps)
    throw new Problem("unsupported", "A cache ring has no data to copy, so its writes are never paused.");
  const after = { ...ring, staged: { ...staged, paused } };
  return {
    ...unchanged(ring),
    after,
    result: "changed",
    action: paused ? "pause" : "resume",
    summary: "writes to the keys being moved",
  };
}

/** Makes part of the staged change live, as a version that history leaves out. Returns that version. */
export function advance(plane: Plane, ring: RingState, ranges: readonly Reassignment[]): number {
  const version = plane.rings.nextVersion(ring.name);
  const layout = partway(ring.layout, requireStaged(ring).layout, ranges);
  plane.transaction(() => plane.rings.save({ ...ring, version, layout }));
  return version;
}
