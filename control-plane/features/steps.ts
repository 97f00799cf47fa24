// Brings a cache ring to its staged layout a part at a time, so that a cold shard does not flood what is behind it.
import type { Move } from "../../ring/build/moves.ts";
import { keyMoves } from "../../ring/build/plan.ts";
import type { Feature } from "../api/feature.ts";
import { advance, complete } from "../core/change/pending.ts";
import type { Core } from "../core/index.ts";
import type { Job } from "../core/scheduler.ts";
import { pendingLayout, type RingState } from "../core/state/ring-state.ts";

export function stepsFeature(core: Core): Feature {
  const { rings } = core.plane;
  const job: Job = {
    name: "stepping",
    repeats: true,
    dueAt: () => Math.min(...rings.all().map((ring) => pendingLayout(ring)?.steps?.nextAt ?? Infinity)),
    run(): void {
      for (const ring of rings.all()) stepIfDue(core, ring);
    },
  };
  return { handlers: {}, jobs: [job] };
}

function stepIfDue({ plane, changes }: Core, ring: RingState): void {
  const staged = pendingLayout(ring);
  if (!staged?.steps || staged.steps.nextAt > plane.now()) return;
  const { count, done, everyMs } = staged.steps;
  if (done + 1 === count) {
    changes.make(complete(ring, staged), staged.by);
    return;
  }
  // Each move goes straight to its final holders, so no key moves twice.
  const ranges: Move[] = [];
  let position = 0;
  for (const move of keyMoves(ring.layout, staged.layout))
    if (position++ % (count - done) === 0) ranges.push(move);
  const steps = { count, done: done + 1, everyMs, nextAt: plane.now() + everyMs };
  changes.make(advance(ring, { ranges, steps }), staged.by);
}
