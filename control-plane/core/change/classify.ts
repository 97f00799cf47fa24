// Whether a change applies at once, is staged, or is refused. Every path to a version asks here.
import { rekeyingFields } from "../../../ring/build/difference.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import { movesBetween, sharesOf } from "../../../ring/build/moves.ts";
import { keyMoves, type PinChange, pinChanges } from "../../../ring/build/plan.ts";
import type { Spec } from "../../../ring/spec.ts";
import { hasAutoHandoff, isStore, type RingState } from "../state/ring-state.ts";

export const STARTS_AFRESH = "A store of this name was deleted, and its shards may still have its data.";

export interface LayoutChange {
  readonly ring: RingState;
  readonly target: Layout;
}

export type Classification =
  | { readonly when: "now" | "staged" }
  /** No handoff can make it. It is open only to an operator who gives up all of the store's data. */
  | { readonly when: "refused"; readonly why: string };

export function classify({ ring, target }: LayoutChange): Classification {
  if (!isStore(ring)) return { when: "now" };
  const why = refusalOf(ring.layout.spec, target.spec);
  if (why !== undefined) return { when: "refused", why };
  const waits =
    judgesOtherwise(ring.layout.spec, target.spec) ||
    movesSlots(ring, target) ||
    pinChanges(ring.layout, target).some((pin) => pinNeedsHandoff(ring, pin));
  return { when: waits ? "staged" : "now" };
}

function refusalOf(live: Spec, target: Spec): string | undefined {
  const fields = rekeyingFields(live, target);
  const rehash = fields.find((field) => field === "hash" || field === "seed");
  if (rehash) return `With a new ${rehash}, every key of a store would be looked for on the wrong shard.`;
  if (fields.includes("mode"))
    return "A cache sends any key to any shard, so a store's records would not be found.";
  if (fields.includes("key") && live.handoff === "auto")
    return 'The origin kit cannot move data to a new key. To move it by hand, set handoff to "manual" first.';
  return undefined;
}

/** Under other rules, a read could miss a write that only some of the holders have. */
function judgesOtherwise(live: Spec, target: Spec): boolean {
  // The origin kit has put each write on a majority, so a majority of reads is sure to meet it.
  const readsMore = live.handoff === "auto" && live.writes !== "primary" && target.reads === "majority";
  return (
    rekeyingFields(live, target).length > 0 ||
    live.replicas !== target.replicas ||
    live.writes !== target.writes ||
    (live.reads !== target.reads && !readsMore) ||
    // The table may have changed freely while it placed no key.
    (live.onUnpinned === "reject" && target.onUnpinned === "hash")
  );
}

/** Shards that keep their own ownership must learn of every change to it, data or none. */
function movesSlots(ring: RingState, target: Layout): boolean {
  const [move] = hasAutoHandoff(ring) ? movesBetween(ring.layout, target) : keyMoves(ring.layout, target);
  return move !== undefined;
}

const byKey = memoized((lastHolders: RingState["lastHolders"]) => new Map(lastHolders));

export function pinNeedsHandoff(ring: RingState, { key, to, movesData }: PinChange): boolean {
  if (!isStore(ring)) return false;
  const isLeftBehind = to !== null && (byKey(ring.lastHolders).get(key) ?? to) !== to;
  return hasAutoHandoff(ring) || movesData || isLeftBehind;
}

/** The shards that may have some of a store's data. */
export function dataHolders({ layout, lastHolders }: RingState): string[] {
  const { copies } = sharesOf(layout);
  const pinned = new Set([...layout.pins.values(), ...lastHolders.map(([, shard]) => shard)]);
  return layout.spec.shards.filter(({ id }, i) => copies[i] || pinned.has(id)).map(({ id }) => id);
}

export function abandonsAll(ring: RingState, abandon: readonly string[] = []): boolean {
  const named = new Set(abandon);
  return named.size > 0 && dataHolders(ring).every((id) => named.has(id));
}
