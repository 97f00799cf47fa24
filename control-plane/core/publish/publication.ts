// What routers are told of a ring.

import { rekeyingFields } from "../../../ring/build/difference.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import { HASH_SPACE } from "../../../ring/build/moves.ts";
import { keyMoves, pinChanges } from "../../../ring/build/plan.ts";
import {
  type EncodedRing,
  encodeRing,
  type Publication,
  sectionBytes,
} from "../../../ring/build/snapshot.ts";
import type { Paused } from "../../../ring/snapshot/format.ts";
import { pendingLayout, pendingPins, type RingState } from "../state/ring-state.ts";

export const encodedRing: (ring: RingState) => Promise<EncodedRing> = memoized((ring) =>
  encodeRing(publicationOf(ring)),
);

/** The ring with its routes, refusing every request. Its layout is there for a control plane that adopts it. */
export const encodedClosedRing: (ring: RingState) => Promise<EncodedRing> = memoized(
  ({ name, version, layout }) =>
    // A broadcast is sent even to shards that are down.
    encodeRing({
      name,
      version,
      layout: { ...layout, spec: { ...layout.spec, broadcast: undefined } },
      closed: true,
    }),
);

/** Counts the staged layout too, so that a commit can never be refused for its size. */
export const snapshotBytes: (ring: RingState) => number = memoized((ring) => {
  const { name, version } = ring;
  const staged = pendingLayout(ring);
  const committed = staged ? sectionBytes({ name, version, layout: staged.layout }) : 0;
  return Math.max(sectionBytes(publicationOf(ring)), committed);
});

function publicationOf(ring: RingState): Publication {
  const { name, version, layout } = ring;
  const staged = pendingLayout(ring);
  const members = staged && new Set(layout.spec.shards.map((shard) => shard.id));
  const arriving = staged?.layout.spec.shards.filter((shard) => !members?.has(shard.id));
  return { name, version, layout, arriving, failing: new Set(ring.failing), paused: pausedKeys(ring) };
}

function pausedKeys(ring: RingState): Paused | undefined {
  const { layout } = ring;
  const staged = pendingLayout(ring);
  const keys = pendingPins(ring)
    .filter((move) => move.paused)
    .map((move) => move.key);
  if (!staged?.paused) return keys.length > 0 ? { ranges: [], keys } : undefined;

  for (const pin of pinChanges(layout, staged.layout)) if (pin.movesData) keys.push(pin.key);
  if (rekeyingFields(layout.spec, staged.layout.spec).length > 0) {
    return { ranges: [0, HASH_SPACE - 1], keys: [...layout.pins.keys()] };
  }
  const ranges: number[] = [];
  for (const { start, end } of keyMoves(layout, staged.layout)) {
    if (ranges.at(-1) === start - 1) ranges[ranges.length - 1] = end;
    else ranges.push(start, end);
  }
  return { ranges, keys };
}
