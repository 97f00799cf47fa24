// Brings a cache ring to its staged layout a part at a time, so that a cold shard does not flood what is behind it.
import type { Move } from "../../ring/build/moves.ts";
import { keyMoves } from "../../ring/build/plan.ts";
import { enact, ownIntent } from "../core/change/enact.ts";
import { advance, commit } from "../core/change/staged.ts";
import type { Plane } from "../core/plane.ts";
import { isForeign } from "../core/publish/publisher.ts";
import type { Job } from "../core/scheduler.ts";
import type { RingState } from "../core/state/ring-state.ts";

export const stepsJob: Job = {
  name: "stepping",
  repeats: true,
  dueAt: (plane) => (isForeign(plane) ? Infinity : Math.min(...plane.rings.all().map(nextStepAt))),
  run(plane: Plane): void {
    for (const ring of plane.rings.all()) if (nextStepAt(ring) <= plane.now()) step(plane, ring);
  },
};

function nextStepAt(ring: RingState): number {
  return ring.staged?.steps?.nextAt ?? Infinity;
}

function step(plane: Plane, ring: RingState): void {
  const staged = ring.staged!;
  const { count, done, everyMs } = staged.steps!;
  if (done + 1 === count) {
    enact(plane, commit(ring), ownIntent(plane, ring.name, staged.by));
    return;
  }
  // Each move goes straight to its final holders, so no key moves twice.
  const portion: Move[] = [];
  let position = 0;
  for (const move of keyMoves(ring.layout, staged.layout))
    if (position++ % (count - done) === 0) portion.push(move);
  const steps = { count, done: done + 1, everyMs, nextAt: plane.now() + everyMs };
  advance(plane, { ...ring, staged: { ...staged, steps } }, portion);
}
