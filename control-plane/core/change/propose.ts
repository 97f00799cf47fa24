// From the layout that an operator wants to a proposal: what goes live now, and what becomes pending.
import { specChanges } from "../../../ring/build/difference.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { nextLayout } from "../../../ring/build/next-layout.ts";
import { type PinChange, type Plan, planChange } from "../../../ring/build/plan.ts";
import type { Wanted } from "../../../ring/build/spec/resolve.ts";
import { Problem } from "../problem.ts";
import {
  isStore,
  newRing,
  type PendingLayout,
  pendingLayout,
  pendingPins,
  type RingState,
  replacePending,
} from "../state/ring-state.ts";
import { classify } from "./classify.ts";
import { asksFor, carry, sameLayout, sizeDangers, tablesDiffer } from "./layouts.ts";
import { changed, type Intent, type Proposal, stagedBy, staging } from "./proposal.ts";

const STEP_MS = 60_000;
const LAST_HOLDERS_KEPT = 1_000;

/** `settle` is for a whole spec: it also finishes a table that an abort left part of the way. */
export function proposeSpec(ring: RingState, wanted: Wanted, intent: Intent, settle = false): Proposal {
  const staged = pendingLayout(ring);
  if (staged && !asksFor(ring.layout, wanted) && asksFor(staged.layout, wanted))
    return amend(ring, staged, nextLayout(wanted, staged.layout, false));
  return proposeLayout(ring, nextLayout(wanted, ring.layout, settle && !staged), intent);
}

export function proposeLayout(ring: RingState, target: Layout, intent: Intent): Proposal {
  const plan = planChange(ring.layout, target);
  if (sameLayout(ring.layout, target, plan)) return changed(ring, ring, plan);
  const dangers = sizeDangers(ring.layout, target, plan);
  const steps = stepsFor(ring, plan, intent);
  const classified = classify({ ring, target });

  if (classified.when === "refused") {
    refuseIfPending(ring);
    return {
      ...create(target, intent, ring),
      plan,
      result: "changed",
      action: "change",
      dangers,
      givesUpAll: classified.why,
    };
  }
  if (classified.when === "now" && !steps)
    return { ...changed(ring, withLive(ring, target, plan), plan), dangers };

  refuseIfMoving(ring);
  if (target.spec.handoff !== ring.layout.spec.handoff) throw handoffNotAlone();
  const change: PendingLayout = { kind: "layout", layout: target, paused: false, steps, ...stagedBy(intent) };
  return { ...staging(ring, { ...ring, pending: [...ring.pending, change] }, plan, [change]), dangers };
}

/** A new ring, or with `replaced`, one that starts afresh. */
export function create(layout: Layout, { ring, version }: Intent, replaced?: RingState): Proposal {
  return {
    ring,
    before: replaced,
    after: { ...newRing(ring, version, layout), formerAddresses: replaced?.formerAddresses ?? [] },
    transition: "created",
    plan: planChange(undefined, layout),
    result: "created",
    action: "create",
  };
}

/** The caller repeats the staged change, perhaps with a `down` mark or a timeout, which go to both layouts. */
export function amend(ring: RingState, staged: PendingLayout, target: Layout): Proposal {
  const plan = planChange(ring.layout, target);
  if (specChanges(staged.layout.spec, target.spec).length === 0) return staging(ring, ring, plan, [staged]);
  const layout = carry(staged.layout, target, ring.layout);
  if (target.spec.handoff !== staged.layout.spec.handoff || tablesDiffer(ring.layout, layout))
    refuseIfMoving(ring);
  const amended = { ...staged, layout: target };
  return staging(ring, { ...replacePending(ring, staged, amended), layout }, plan, [amended]);
}

/** The ring with `layout` live, and the same change made to what is staged, so that a commit does not undo it. */
export function withLive(ring: RingState, layout: Layout, plan: Plan): RingState {
  if (layout.spec.handoff !== ring.layout.spec.handoff) refuseIfPending(ring);
  const upsetsPinMove = pendingPins(ring).some(
    ({ key, pin }) =>
      layout.pins.get(key) !== ring.layout.pins.get(key) ||
      (pin !== null && !layout.spec.shards.some((shard) => shard.id === pin)),
  );
  if (plan.moveCount > 0 || plan.rekeyedBy.length > 0 || upsetsPinMove) refuseIfMoving(ring);

  const after = { ...ring, layout, lastHolders: lastHoldersAfter(ring, plan.pins) };
  const staged = pendingLayout(ring);
  if (!staged) return after;
  const carried = carry(ring.layout, layout, staged.layout);
  if (layout.spec.onUnpinned === "hash" && tablesDiffer(staged.layout, carried)) refuseIfMoving(ring);
  return replacePending(after, staged, { ...staged, layout: carried });
}

/** Unpinning a key leaves its data where it is, so pinning it elsewhere later is a move. */
export function lastHoldersAfter(ring: RingState, pins: readonly PinChange[]): RingState["lastHolders"] {
  if (!isStore(ring) || pins.length === 0) return ring.lastHolders;
  const holders = new Map(ring.lastHolders);
  for (const { key, from, to } of pins) {
    if (to === null && from !== null) holders.set(key, from);
    else holders.delete(key);
  }
  return [...holders].slice(-LAST_HOLDERS_KEPT);
}

/** Keys are on their way. A shard's move to a new address is no obstacle. */
export function refuseIfMoving(ring: RingState): void {
  const staged = pendingLayout(ring);
  if (staged) throw busy(ring, `a change staged in version ${staged.version}`);
  if (pendingPins(ring).length > 0) throw busy(ring, "pins that are being moved");
}

function refuseIfPending(ring: RingState): void {
  refuseIfMoving(ring);
  if (ring.pending.length > 0) throw busy(ring, "a shard that is moving to a new address");
}

function busy({ name }: RingState, pending: string): Problem {
  return new Problem(
    "handoff_pending",
    `Ring "${name}" has ${pending}. Let that finish, commit it or abort it first.`,
  );
}

export function handoffNotAlone(): Problem {
  return new Problem(
    "unsupported",
    "Change handoff in a write of its own, apart from a change that moves data: apply the present spec with only handoff changed, and then repeat this.",
  );
}

function stepsFor(
  ring: RingState,
  plan: Plan,
  { steps: count = 1, everyMs = STEP_MS, at }: Intent,
): PendingLayout["steps"] {
  if (count === 1) return undefined;
  if (isStore(ring))
    throw new Problem("unsupported", "Steps are for cache rings; a store ring moves by handoff.");
  if (plan.rekeyedBy.length > 0)
    throw new Problem("unsupported", `A new ${plan.rekeyedBy[0]} cannot be made in steps.`);
  return plan.moveCount > 0 ? { count, done: 0, everyMs, nextAt: at } : undefined;
}
