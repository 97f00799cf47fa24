import type * as z from "zod";
import { fairShares } from "../../ring/build/balanced/index.ts";
import type { Layout } from "../../ring/build/layout.ts";
import { memoized } from "../../ring/build/memoized.ts";
import { sharesOf } from "../../ring/build/moves.ts";
import { keyMoves } from "../../ring/build/plan.ts";
import type { Plane } from "../core/plane.ts";
import { publishedVersion, publishing } from "../core/publish/publisher.ts";
import { hasAutoHandoff, type RingState } from "../core/state/ring-state.ts";
import { iso } from "../core/time.ts";
import { handoffStatus, kitErrors } from "../features/handoff/index.ts";
import { healthView } from "../features/health/index.ts";
import { leaseExpiries } from "../features/leases.ts";
import { bookOf } from "../features/traffic/book.ts";
import { loadView } from "../features/traffic/load.ts";
import type { Handlers } from "./call.ts";
import type { Frozen } from "./contract/operation.ts";
import type { handoff, status, statusOperations } from "./contract/status.ts";
import { pinMoveViews } from "./reads.ts";

export type Status = Frozen<z.infer<typeof status>>;

const shares = memoized((layout: Layout) => ({
  held: sharesOf(layout).copies,
  fair: fairShares(layout.spec).shares,
}));

const slotsLeft = memoized(({ layout, staged }: RingState): number => {
  let count = 0;
  for (const _ of keyMoves(layout, staged!.layout)) count++;
  return count;
});

function idsOnlyIn(layout: Layout, other: Layout): string[] {
  const ids = new Set(other.spec.shards.map((shard) => shard.id));
  return layout.spec.shards.map((shard) => shard.id).filter((id) => !ids.has(id));
}

function handoffOf(plane: Plane, ring: RingState): z.infer<typeof handoff> | null {
  const { layout, staged } = ring;
  if (!staged) return null;
  const { steps } = staged;
  return {
    kind: steps ? "steps" : layout.spec.handoff,
    version: staged.version,
    startedAt: iso(staged.at),
    paused: staged.paused,
    slotsLeft: slotsLeft(ring),
    arriving: idsOnlyIn(staged.layout, layout),
    leaving: idsOnlyIn(layout, staged.layout),
    steps: steps && { done: steps.done, count: steps.count, nextAt: iso(steps.nextAt) },
    ...(hasAutoHandoff(ring) && handoffStatus(plane, ring)),
  };
}

export function statusOf(plane: Plane, ring: RingState): Status {
  const { layout } = ring;
  const { held, fair } = shares(layout);
  const expiries = leaseExpiries(plane, ring);
  const health = healthView(plane, ring.name);
  const seen = bookOf(plane).of(ring.name);
  const traffic = seen.figures?.view(plane.now());
  const load = loadView(seen.known(ring), layout, plane.now());
  return {
    ring: ring.name,
    mode: layout.spec.mode,
    version: ring.version,
    publishedVersion: publishedVersion(plane, ring.name),
    publishing: publishing(plane),
    handoff: handoffOf(plane, ring),
    pinMoves: pinMoveViews(ring),
    kitErrors: kitErrors(plane, ring),
    healthChecks: health.ring,
    traffic: traffic?.ring ?? null,
    load: load?.ring ?? null,
    spread: layout.spread,
    rebalanced: layout.tuning !== undefined,
    shards: layout.spec.shards.map((shard, i) => {
      const { id, url, weight, zone, down = false } = shard;
      return {
        id,
        url,
        weight,
        zone,
        down,
        leaseExpiresAt: expiries.has(id) ? iso(expiries.get(id)!) : undefined,
        share: held[i]!,
        fairShare: fair[i]!,
        ...health.shard(shard),
        traffic: traffic?.shard(id),
        ...load?.shard(i),
      };
    }),
  };
}

export const statusHandlers: Handlers<keyof typeof statusOperations> = {
  "GET /v1/rings/{ring}/status": ({ plane, params }) => statusOf(plane, plane.rings.require(params.ring)),
};
