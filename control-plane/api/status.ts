import { addressOf } from "../../ring/build/addresses.ts";
import { fairShares } from "../../ring/build/balanced/index.ts";
import type { Layout } from "../../ring/build/layout.ts";
import { memoized } from "../../ring/build/memoized.ts";
import { sharesOf } from "../../ring/build/moves.ts";
import { hasIdleReplicas } from "../../ring/build/spec/rules.ts";
import { slotsLeft } from "../core/change/pending.ts";
import { reachWarningsOf } from "../core/gate/limits.ts";
import type { Core } from "../core/index.ts";
import { pendingAddresses, pendingLayout, type RingState } from "../core/state/ring-state.ts";
import { iso } from "../core/time.ts";
import type { Handlers } from "./call.ts";
import type { statusOperations } from "./contract/status.ts";
import type { Feature, Status, StatusPart } from "./feature.ts";
import { authorship, pinMoveViews } from "./reads.ts";

const shares = memoized((layout: Layout) => ({
  held: sharesOf(layout).copies,
  fair: fairShares(layout.spec).shares,
}));

function idsOnlyIn(layout: Layout, other: Layout): string[] {
  const ids = new Set(other.spec.shards.map((shard) => shard.id));
  return layout.spec.shards.map((shard) => shard.id).filter((id) => !ids.has(id));
}

function handoffOf(ring: RingState, parts: readonly StatusPart[]): Status["handoff"] {
  const { layout } = ring;
  const staged = pendingLayout(ring);
  if (!staged) return null;
  const { steps } = staged;
  const progress = parts.find((part) => part.handoff)?.handoff;
  return {
    kind: steps ? "steps" : layout.spec.handoff,
    version: staged.version,
    startedAt: iso(staged.at),
    paused: staged.paused,
    slotsLeft: slotsLeft(ring),
    arriving: idsOnlyIn(staged.layout, layout),
    leaving: idsOnlyIn(layout, staged.layout),
    steps: steps && { done: steps.done, count: steps.count, nextAt: iso(steps.nextAt) },
    ...progress,
    // The pace so far says nothing about a handoff that is held up.
    ...(progress?.error !== undefined && { timeLeftMs: null }),
  };
}

function addressMovesOf(ring: RingState, parts: readonly StatusPart[]): Status["addressMoves"] {
  const moves = new Map(pendingAddresses(ring).map((move) => [move.shard, move]));
  return ring.layout.spec.shards.flatMap((shard) => {
    const move = moves.get(shard.id);
    if (!move) return [];
    const [error] = parts.flatMap((part) => part.addressError?.(shard.id) ?? []);
    return { shard: shard.id, from: addressOf(shard), to: addressOf(move), ...authorship(move), error };
  });
}

/** Settings that an earlier release allowed, and that a new ring is refused. */
function warningsOf({ layout: { spec } }: RingState): string[] {
  if (!hasIdleReplicas(spec)) return [];
  return [
    `Nobody copies writes to the other holders, so only one of the ${spec.replicas} has the data. ` +
      'Set writes to "majority" or "all", or shardsReplicate to true if the shards copy writes among themselves.',
  ];
}

export function statusOf({ plane, publisher }: Core, features: readonly Feature[], ring: RingState): Status {
  const { layout } = ring;
  const { held, fair } = shares(layout);
  const parts = features.flatMap((feature) => feature.status?.(ring) ?? []);
  const own: Status = {
    ring: ring.name,
    mode: layout.spec.mode,
    version: ring.version,
    publishedVersion: publisher.publishedVersion(ring.name),
    publishing: publisher.publishing(),
    handoff: handoffOf(ring, parts),
    pinMoves: pinMoveViews(ring),
    addressMoves: addressMovesOf(ring, parts),
    warnings: [
      ...warningsOf(ring),
      ...reachWarningsOf(plane, ring),
      ...parts.flatMap((part) => part.warnings ?? []),
    ],
    kitErrors: [],
    healthChecks: null,
    traffic: null,
    load: null,
    spread: layout.spread,
    rebalanced: layout.tuning !== undefined,
    shards: layout.spec.shards.map((shard, i) => {
      const { id, url, weight, zone, down = false } = shard;
      const row: Status["shards"][number] = {
        id,
        url,
        weight,
        zone,
        down,
        share: held[i] ?? 0,
        fairShare: fair[i] ?? 0,
        health: "unknown",
        reason: "no health checks",
        avoided: false,
      };
      for (const part of parts) Object.assign(row, part.shard?.(shard, i));
      return row;
    }),
  };
  for (const part of parts) Object.assign(own, part.ring);
  return own;
}

export function statusHandlers(status: (ring: RingState) => Status): Handlers<keyof typeof statusOperations> {
  return { "GET /v1/rings/{ring}/status": ({ plane, params }) => status(plane.rings.require(params.ring)) };
}
