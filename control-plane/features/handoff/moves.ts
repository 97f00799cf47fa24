// What a ring's pending changes have still to move.
import type { Span } from "../../../protocol/handoff.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import { arcEnd, HASH_SPACE, movesBetween } from "../../../ring/build/moves.ts";
import { pinChanges } from "../../../ring/build/plan.ts";
import { hasher } from "../../../ring/hash/index.ts";
import { slotCount } from "../../../ring/table.ts";
import { pendingLayout, pendingPins, type RingState } from "../../core/state/ring-state.ts";
import { holdersAt, holdersOfKey } from "./holdings.ts";

export interface SpanMove extends Span {
  readonly from: readonly string[];
  readonly to: readonly string[];
  /** For a key, its pin afterwards. */
  readonly pin?: string | null;
  /** The shards that the operator has agreed to go on without. */
  readonly abandoned: readonly string[];
}

/**
 * A ring has one number of holders, and one set of rules, for all of its slots. Under another, a
 * reader could miss a write, so all holders are first brought up to date, in one batch.
 */
export function movesAtOnce({ spec: live }: Layout, { spec: target }: Layout): boolean {
  const { replicas, writes, reads } = live;
  return (
    replicas !== target.replicas || (replicas > 1 && (writes !== target.writes || reads !== target.reads))
  );
}

/** By key. */
export const keyMovesOf: (ring: RingState) => ReadonlyMap<string, SpanMove> = memoized((ring: RingState) => {
  const { layout } = ring;
  const staged = pendingLayout(ring);
  const hashOf = hasher(layout.spec.hash, layout.spec.seed);
  const wanted = staged
    ? pinChanges(layout, staged.layout).map(({ key, pin }) => ({ key, pin, abandoned: staged.abandoned }))
    : pendingPins(ring);
  return new Map(
    wanted.map(({ key, pin, abandoned }) => {
      const hash = hashOf(key) >>> 0;
      const to = pin === null ? holdersAt(layout, hash) : [pin];
      return [
        key,
        { start: hash, end: hash, key, pin, from: holdersOfKey(layout, key, hash), to, abandoned },
      ];
    }),
  );
});

/** From `firstHash` round. */
export function* rangeMovesOf(ring: RingState, firstHash = 0): Generator<SpanMove> {
  const staged = pendingLayout(ring);
  if (!staged) return;
  const { layout: target, abandoned } = staged;
  if (movesAtOnce(ring.layout, target)) {
    for (const move of everyRange(ring.layout, target)) yield { ...move, abandoned };
    return;
  }
  for (const move of movesBetween(ring.layout, target))
    if (move.start >= firstHash) yield { ...move, abandoned };
  for (const move of firstHash > 0 ? movesBetween(ring.layout, target) : []) {
    if (move.start >= firstHash) return;
    yield { ...move, abandoned };
  }
}

export function hasArrived(ring: RingState): boolean {
  return keyMovesOf(ring).size === 0 && rangeMovesOf(ring).next().done === true;
}

function everyRange(live: Layout, target: Layout): Omit<SpanMove, "abandoned">[] {
  const endsOf = ({ table }: Layout): number[] =>
    Array.from({ length: slotCount(table) }, (_, arc) => arcEnd(table, arc));
  return [...new Set([...endsOf(live), ...endsOf(target), HASH_SPACE - 1])]
    .sort((a, b) => a - b)
    .map((end, i, ends) => ({
      start: (ends[i - 1] ?? -1) + 1,
      end,
      from: holdersAt(live, end),
      to: holdersAt(target, end),
    }));
}
