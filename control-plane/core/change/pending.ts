// What can become of a pending change: it goes live, whole or in parts, or is paused or dropped.
import { withAddresses } from "../../../ring/build/addresses.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import { partway, type Reassignment } from "../../../ring/build/partway.ts";
import { keyMoves, pinChanges, planChange } from "../../../ring/build/plan.ts";
import { quoted } from "../../../ring/build/spec/fields.ts";
import type { Shard } from "../../../ring/spec.ts";
import { Problem } from "../problem.ts";
import {
  hasAutoHandoff,
  isStore,
  type Pending,
  type PendingLayout,
  type PendingPin,
  pendingAddresses,
  pendingLayout,
  pendingPins,
  type RingState,
  replacePending,
} from "../state/ring-state.ts";
import { destinationOf, droppedSummary } from "./addresses.ts";
import { withPins } from "./layouts.ts";
import { changed, type Draft, type Proposal, unchanged } from "./proposal.ts";
import { lastHoldersAfter } from "./propose.ts";

/** The staged layout, or with `key`, that pin's move. */
export function requirePending(ring: RingState, key?: string): PendingLayout | PendingPin {
  if (key === undefined) return requireStaged(ring);
  const move = pendingPins(ring).find((each) => each.key === key);
  if (!move) throw new Problem("no_handoff", `${quoted(key)} is not being moved.`);
  return move;
}

export function requireStaged(ring: RingState): PendingLayout {
  const staged = pendingLayout(ring);
  if (!staged) throw new Problem("no_handoff", `Ring "${ring.name}" has no staged change.`);
  return staged;
}

/** The hash ranges that the staged layout has still to move. */
export const slotsLeft: (ring: RingState) => number = memoized((ring) => {
  const staged = pendingLayout(ring);
  let count = 0;
  for (const _ of staged ? keyMoves(ring.layout, staged.layout) : []) count++;
  return count;
});

/** An operator's commit. */
export function commitByHand(ring: RingState, key: string | undefined, fenced: boolean): Proposal {
  const change = (key === undefined && pendingAddresses(ring)[0]) || requirePending(ring, key);
  if (hasAutoHandoff(ring)) {
    throw new Problem(
      "not_fenced",
      "This ring's handoffs are automatic: each batch commits once the origin kit has fenced its old holders.",
    );
  }
  if (fenced || !isStore(ring)) return complete(ring, change);
  throw new Problem(
    "not_fenced",
    "Routers learn of a commit late, so some will go on sending writes to the old holders, and those writes would be lost. " +
      "Copy the data that the plan lists, make the old holders refuse those keys, then repeat the call with ?fenced=true.",
  );
}

/** Makes all of `change`, which is one of `ring.pending`, live. */
export function complete(ring: RingState, change: Pending): Proposal {
  if (!ring.pending.includes(change)) throw new Error(`ring ${ring.name} no longer has this pending change`);
  const rest = replacePending(ring, change);
  switch (change.kind) {
    case "layout":
      return {
        ...committed(ring, rest, change.layout),
        summary: `the change staged in version ${change.version}`,
      };
    case "pin":
      return committed(ring, rest, { ...ring.layout, pins: withPins(ring.layout.pins, [change]) });
    case "address": {
      const arrived = (layout: Layout): Layout => withAddresses(layout, [destinationOf(change)]);
      const staged = pendingLayout(rest);
      const both = staged
        ? replacePending(rest, staged, { ...staged, layout: arrived(staged.layout) })
        : rest;
      return committed(ring, both, arrived(ring.layout));
    }
  }
}

function committed(ring: RingState, rest: RingState, layout: Layout): Proposal {
  const plan = planChange(ring.layout, layout);
  const after = { ...rest, layout, lastHolders: lastHoldersAfter(ring, plan.pins) };
  return { ...changed(ring, after, plan), action: "commit", isHandedOver: true };
}

export interface Part {
  /** Of the staged layout. The holders may be a step on the way to its own. */
  readonly ranges?: readonly Reassignment[];
  /** Keys whose pins are moving, by themselves or with the staged layout. */
  readonly keys?: readonly string[];
  /** The staged layout's steps, once this one is made. */
  readonly steps?: PendingLayout["steps"];
}

/** Makes part of what is pending live. History leaves out a part of a staged layout. */
export function advance(ring: RingState, { ranges = [], keys = [], steps }: Part): Draft | Proposal {
  const staged = ranges.length > 0 ? requireStaged(ring) : pendingLayout(ring);
  const live = ring.layout;
  if (!staged) {
    const wanted = new Set(keys);
    const moves = pendingPins(ring).filter(({ key }) => wanted.has(key));
    if (moves.length < wanted.size) throw new Problem("no_handoff", "One of the keys is not being moved.");
    const pending = ring.pending.filter((change) => change.kind !== "pin" || !wanted.has(change.key));
    return committed(ring, { ...ring, pending }, { ...live, pins: withPins(live.pins, moves) });
  }
  const pins = withPins(
    live.pins,
    keys.map((key) => ({ key, pin: staged.layout.pins.get(key) ?? null })),
  );
  const pinned = keys.length > 0 ? withPinHolders({ ...live, pins }, staged.layout.spec.shards) : live;
  const after = {
    ...(steps ? replacePending(ring, staged, { ...staged, steps }) : ring),
    layout: partway(pinned, keys.length > 0 && ranges.length === 0 ? pinned : staged.layout, ranges),
    lastHolders: lastHoldersAfter(ring, pinChanges(live, pinned)),
  };
  return { ring: ring.name, before: ring, after, transition: "changed", isHandedOver: true };
}

/** Adds the shards that only pins name. They come last, which keeps the table valid; `partway` sorts them. */
export function withPinHolders(layout: Layout, known: Iterable<Shard>): Layout {
  const missing = new Set(layout.pins.values());
  for (const { id } of layout.spec.shards) missing.delete(id);
  const added = [...known].filter(({ id }) => missing.has(id)).map((shard) => ({ ...shard, weight: 0 }));
  return { ...layout, spec: { ...layout.spec, shards: [...layout.spec.shards, ...added] } };
}

/**
 * Makes the ring say what its shards report, at a version above `above`. Keys that were on their way
 * were planned from another layout, so they stay only if `layout` is the live one.
 */
export function takeOver(ring: RingState, layout: Layout, above: number): Draft {
  const pending = layout === ring.layout ? ring.pending : pendingAddresses(ring);
  return {
    ring: ring.name,
    before: ring,
    after: { ...ring, layout, pending },
    transition: "changed",
    version: Math.max(above, ring.version) + 1,
    entry: { action: "restore", summary: "took over the ownership that the shards report", moved: 0 },
    isHandedOver: true,
  };
}

/** Drops a pin's move, or the staged layout and every move to a new address. What has moved stays moved. */
export function abort(ring: RingState, key?: string): Proposal {
  const addresses = key === undefined ? pendingAddresses(ring) : [];
  const change = addresses.length > 0 ? pendingLayout(ring) : requirePending(ring, key);
  const dropped = new Set<Pending | undefined>([change, ...addresses]);
  const summaries = [
    change?.kind === "pin" && `dropped the move of ${quoted(change.key)}`,
    change?.kind === "layout" && `dropped the change staged in version ${change.version}`,
    addresses.length > 0 && droppedSummary(addresses),
  ];
  const after = { ...ring, pending: ring.pending.filter((each) => !dropped.has(each)) };
  return { ...changed(ring, after), action: "abort", summary: summaries.filter(Boolean).join(", and ") };
}

export function pause(ring: RingState, key: string | undefined, paused: boolean): Proposal {
  const change = requirePending(ring, key);
  if (change.paused === paused) return unchanged(ring);
  if (!isStore(ring))
    throw new Problem("unsupported", "A cache ring has no data to copy, so its writes are never paused.");
  return {
    ...changed(ring, replacePending(ring, change, { ...change, paused })),
    action: paused ? "pause" : "resume",
    summary: `writes to ${change.kind === "pin" ? quoted(change.key) : "the keys being moved"}`,
  };
}
