// Decides whether a change applies at once, is staged, or must wait.
import { dequal } from "dequal/lite";
import { rekeyingFields, specChanges, withChanges } from "../../../ring/build/difference.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { movesBetween } from "../../../ring/build/moves.ts";
import { nextLayout, placesAlike } from "../../../ring/build/next-layout.ts";
import { type PinChange, type Plan, pinChanges, planChange } from "../../../ring/build/plan.ts";
import { checked, type Wanted } from "../../../ring/build/spec/resolve.ts";
import { movesAtOnce } from "../../features/handoff/index.ts";
import { Problem } from "../problem.ts";
import { hasAutoHandoff, newRing, type RingState, type Staged } from "../state/ring-state.ts";
import type { Intent, Proposal } from "./proposal.ts";

const STEP_MS = 60_000;
const RELEASED_KEPT = 1_000;

/** `settle` is for a whole spec: it also finishes a table that an abort left part of the way. */
export function proposeSpec(ring: RingState, wanted: Wanted, intent: Intent, settle = false): Proposal {
  if (ring.staged && !asksFor(ring.layout, wanted) && asksFor(ring.staged.layout, wanted)) {
    return amendStaged(ring, ring.staged, wanted);
  }
  refuseRehash(ring, wanted);
  return proposeLayout(ring, nextLayout(wanted, ring.layout, settle && !ring.staged), intent);
}

export function proposeLayout(ring: RingState | undefined, target: Layout, intent: Intent): Proposal {
  const plan = planChange(ring?.layout, target);
  if (!ring) {
    return {
      before: ring,
      after: newRing(intent.ring, intent.version, target),
      plan,
      result: "created",
      action: "create",
    };
  }
  if (sameLayout(ring.layout, target, plan)) return unchanged(ring, plan);
  refuseRehash(ring, target);
  const proposal = { before: ring, plan, danger: dangerOf(ring.layout, target, plan) };
  const steps = stepsFor(ring, plan, intent);

  if (!steps && !needsHandoff(ring, target, plan)) {
    return { ...proposal, after: withLive(ring, target, plan), result: "changed", action: "change" };
  }
  refuseIfBusy(ring);
  if (target.spec.handoff !== ring.layout.spec.handoff) {
    throw new Problem(
      "unsupported",
      "Change handoff in a write of its own, apart from a change that moves data.",
    );
  }
  if (hasAutoHandoff(ring) && plan.rekeyedBy.length > 0) {
    throw new Problem(
      "unsupported",
      'The origin kit cannot move data to a new key. Set handoff to "manual" first.',
    );
  }
  const { version, at, author, force = false } = intent;
  const staged: Staged = { layout: target, version, at, ...author, paused: false, forced: force, steps };
  return { ...proposal, after: { ...ring, staged }, result: "staged", action: "stage" };
}

export function unchanged(ring: RingState, plan: Plan = planChange(ring.layout, ring.layout)): Proposal {
  return { before: ring, after: ring, plan, result: "unchanged", action: "change" };
}

export function refuseIfBusy(ring: RingState): void {
  const pending = ring.staged
    ? `a change staged in version ${ring.staged.version}`
    : "pins that are being moved";
  if (!ring.staged && ring.pinMoves.length === 0) return;
  throw new Problem(
    "handoff_pending",
    `Ring "${ring.name}" has ${pending}. Let that finish, commit it or abort it first.`,
  );
}

/** The ring with `layout` live, and the same change made to what is staged, so that a commit does not undo it. */
export function withLive(ring: RingState, layout: Layout, plan: Plan): RingState {
  if (plan.moveCount > 0 || plan.rekeyedBy.length > 0 || layout.spec.handoff !== ring.layout.spec.handoff)
    refuseIfBusy(ring);
  for (const { key, pin } of ring.pinMoves) {
    const keepsTarget = pin === null || layout.spec.shards.some((shard) => shard.id === pin);
    if (!keepsTarget || layout.pins.get(key) !== ring.layout.pins.get(key)) refuseIfBusy(ring);
  }
  const staged = ring.staged && { ...ring.staged, layout: carry(ring.layout, layout, ring.staged.layout) };
  if (staged && layout.spec.onUnpinned === "hash" && differs(ring.staged!.layout, staged.layout))
    refuseIfBusy(ring);
  return { ...ring, layout, staged, released: releasedAfter(ring, plan.pins) };
}

/** Whether a shard other than the new holder has this key's data. */
export function pinMovesData(ring: RingState, { key, to, movesData }: PinChange): boolean {
  return (
    movesData || (to !== null && ring.released.some(([released, shard]) => released === key && shard !== to))
  );
}

/** Unpinning a key leaves its data where it is, so pinning it elsewhere later is a move. */
export function releasedAfter(ring: RingState, pins: readonly PinChange[]): RingState["released"] {
  if (ring.layout.spec.mode !== "store" || pins.length === 0) return ring.released;
  const released = new Map(ring.released);
  for (const { key, from, to } of pins) {
    if (to === null && from !== null) released.set(key, from);
    else released.delete(key);
  }
  return [...released].slice(-RELEASED_KEPT);
}

function needsHandoff(ring: RingState, target: Layout, plan: Plan): boolean {
  const live = ring.layout;
  if (live.spec.mode !== "store") return false;
  if (plan.rekeyedBy.includes("key")) return true;
  // Shards that keep their own ownership must learn of every change to it, data or none.
  if (hasAutoHandoff(ring)) return plan.pinCount > 0 || differs(live, target) || movesAtOnce(live, target);
  return (
    plan.moveCount > 0 ||
    plan.pinsMoved > 0 ||
    plan.pins.some((pin) => pinMovesData(ring, pin)) ||
    // The table may have changed freely while it placed no key.
    (live.spec.onUnpinned === "reject" && target.spec.onUnpinned === "hash")
  );
}

function stepsFor(
  ring: RingState,
  plan: Plan,
  { steps: count = 1, everyMs = STEP_MS, at }: Intent,
): Staged["steps"] {
  if (count === 1) return undefined;
  if (ring.layout.spec.mode === "store")
    throw new Problem("unsupported", "Steps are for cache rings; a store ring moves by handoff.");
  if (plan.rekeyedBy.length > 0)
    throw new Problem("unsupported", `A new ${plan.rekeyedBy[0]} cannot be made in steps.`);
  return plan.moveCount > 0 ? { count, done: 0, everyMs, nextAt: at } : undefined;
}

/** The caller repeats the staged spec, perhaps with a new URL or a `down` mark, which apply to both layouts. */
function amendStaged(ring: RingState, staged: Staged, wanted: Wanted): Proposal {
  const target = nextLayout(wanted, staged.layout, false);
  const layout = carry(staged.layout, target, ring.layout);
  if (target.spec.handoff !== staged.layout.spec.handoff || differs(ring.layout, layout)) refuseIfBusy(ring);
  const isRepeat = specChanges(staged.layout.spec, target.spec).length === 0;
  const after = isRepeat ? ring : { ...ring, layout, staged: { ...staged, layout: target } };
  return { before: ring, after, plan: planChange(ring.layout, target), result: "staged", action: "stage" };
}

/** Makes the difference between `from` and `to` on `onto`. */
function carry(from: Layout, to: Layout, onto: Layout): Layout {
  const spec = withChanges(onto.spec, specChanges(from.spec, to.spec));
  return nextLayout(checked({ spec, pins: withPins(onto.pins, pinChanges(from, to)) }, onto), onto, false);
}

export function withPins(
  pins: Layout["pins"],
  changes: readonly Pick<PinChange, "key" | "pin">[],
): Layout["pins"] {
  if (changes.length === 0) return pins;
  const next = new Map(pins);
  for (const { key, pin } of changes) {
    if (pin === null) next.delete(key);
    else next.set(key, pin);
  }
  return next;
}

/** Whether `wanted` puts every key where `layout` does. */
function asksFor(layout: Layout, { spec, pins }: Wanted): boolean {
  return (
    placesAlike(layout, spec) &&
    (spec.handoff !== "auto" || spec.replicas === 1 || layout.spec.writes === spec.writes) &&
    layout.spec.onUnpinned === spec.onUnpinned &&
    rekeyingFields(layout.spec, spec).length === 0 &&
    pins.size === layout.pins.size &&
    (pins === layout.pins || [...pins].every(([key, id]) => layout.pins.get(key) === id))
  );
}

function differs(before: Layout, after: Layout): boolean {
  return !movesBetween(before, after).next().done;
}

export function sameLayout(before: Layout, after: Layout, plan: Plan): boolean {
  const [old, next] = [before.table, after.table];
  const sameCells = (a: ArrayLike<number> = [], b: ArrayLike<number> = []): boolean => {
    let i = 0;
    while (i < a.length && a[i] === b[i]) i++;
    return i === a.length && i === b.length;
  };
  return (
    plan.changes.length === 0 &&
    plan.pinCount === 0 &&
    before.spec.shards.every((shard, i) => shard.id === after.spec.shards[i]!.id) &&
    dequal([before.spread, before.tuning, before.partial], [after.spread, after.tuning, after.partial]) &&
    (old === next || (sameCells(old.cells, next.cells) && sameCells(old.points, next.points)))
  );
}

function refuseRehash({ layout }: RingState, { spec }: Wanted): void {
  const field = rekeyingFields(layout.spec, spec).find((name) => name === "hash" || name === "seed");
  if (layout.spec.mode !== "store" || field === undefined) return;
  const detail = `A store ring cannot take a new ${field}, even by force: every key would be looked for on the wrong shard. To go back to a deleted ring of this name, delete this one, then roll back.`;
  throw new Problem("store_rehash", detail, [{ pointer: `/${field}`, detail }]);
}

export function dangerOf(before: Layout, after: Layout, plan: Plan): string | undefined {
  if (plan.rekeyedBy.length > 0) return `A new ${plan.rekeyedBy.join(" and ")} counts as moving every key.`;
  if (plan.moved > 0.5) return `The change would move ${(plan.moved * 100).toFixed(1)}% of the keys.`;
  if (after.spec.onUnpinned === "hash") return undefined;
  if (before.spec.mode === "store" && before.spec.onUnpinned === "hash") {
    return "Every key without a pin would be rejected, and its place forgotten. Pin each key that has data first.";
  }
  if (plan.pinCount === 0) return undefined;
  const dropped = [...before.pins.keys()].filter((key) => !after.pins.has(key)).length;
  return dropped > before.pins.size / 2
    ? `The change would unpin, and so reject, ${dropped} of ${before.pins.size} keys.`
    : undefined;
}
