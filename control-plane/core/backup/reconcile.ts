// What becomes of one ring when the control plane, KV and a backup each have a word on it.
import { addressChanges } from "../../../ring/build/addresses.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { planChange } from "../../../ring/build/plan.ts";
import { checked } from "../../../ring/build/spec/resolve.ts";
import { classify } from "../change/classify.ts";
import { sameLayout, sizeDangers } from "../change/layouts.ts";
import { type Intent, stagedBy } from "../change/proposal.ts";
import { withLive } from "../change/propose.ts";
import { hasAutoHandoff, isStore, pendingLayout, type RingState } from "../state/ring-state.ts";

export interface Reconciled {
  readonly after: RingState;
  readonly dangers?: readonly string[];
  readonly givesUpAll?: string;
  readonly note?: string;
  readonly isStaged?: boolean;
}

/** A snapshot does not carry the tuning. */
export function looksAlike(a: Layout, b: Layout): boolean {
  const untuned = (layout: Layout): Layout => ({ ...layout, tuning: undefined });
  return sameLayout(untuned(a), untuned(b), planChange(a, b));
}

/** Whether going from one to the other changes where any key of a store is, or how it is read or written. */
export function partsKeysFromData(ring: RingState, target: Layout): boolean {
  const { layout } = ring;
  return (
    classify({ ring, target }).when !== "now" ||
    layout.spec.onUnpinned !== target.spec.onUnpinned ||
    addressChanges(layout.spec, target.spec).length > 0 ||
    planChange(layout, target).pinCount > 0
  );
}

/** `wanted` is older than `base`, which says where the keys are. A store's keys stay there. */
export function reconcile(
  base: RingState,
  wanted: RingState,
  request: Pick<Intent, "version" | "at" | "author">,
): Reconciled {
  const { lastHolders, formerAddresses } = base;
  const plan = planChange(base.layout, wanted.layout);
  const dangers = sizeDangers(base.layout, wanted.layout, plan);
  if (!isStore(base)) return { after: wanted, dangers };

  const classified = classify({ ring: base, target: wanted.layout });
  if (classified.when === "refused") return { after: afresh(wanted), dangers, givesUpAll: classified.why };
  if (hasAutoHandoff(base)) return withOtherRules(base, wanted.layout);
  if (!partsKeysFromData(base, wanted.layout)) {
    // Nobody has asked the shards about a handoff that was staged back then.
    const pending = hasAutoHandoff(wanted) ? [] : wanted.pending;
    return { after: { ...wanted, pending, lastHolders, formerAddresses } };
  }

  const spec = {
    ...wanted.layout.spec,
    handoff: base.layout.spec.handoff,
    rebalance: base.layout.spec.rebalance,
  };
  const layout = { ...wanted.layout, spec };
  return {
    after: { ...base, pending: [{ kind: "layout", layout, paused: false, ...stagedBy(request) }] },
    dangers: ["Keys would go to shards that may not have their data, or be read and written by other rules."],
    note: `It stays as it is, and the older layout is staged${base.pending.length > 0 ? " in place of what was" : ""}. Move the data and commit, or abort.`,
    isStaged: true,
  };
}

/** With no data there is nothing to hand over. */
export function afresh(wanted: RingState): RingState {
  return { ...wanted, pending: [], lastHolders: [] };
}

function withOtherRules(base: RingState, older: Layout): Reconciled {
  const live = base.layout;
  const { shards, placement, slotBits, onUnpinned, replicas, writes, reads, shardsReplicate, handoff } =
    live.spec;
  const kept = { shards, placement, slotBits, onUnpinned, replicas, writes, reads, shardsReplicate, handoff };
  const layout = { ...live, ...checked({ spec: { ...older.spec, ...kept }, pins: live.pins }, live) };
  const plan = planChange(live, layout);
  const isOlderWhole = looksAlike(layout, older) && pendingLayout(base) === undefined;
  return {
    after: plan.changes.length > 0 ? withLive(base, layout, plan) : base,
    note: isOlderWhole
      ? undefined
      : "It keeps its table, pins, shards, addresses and rules of reading and writing, since its data lies by them, and takes only the other rules.",
  };
}
