// On an automatic ring, a live shard's new address is a pending change of its own.
import {
  addressChanges,
  type ShardAddress,
  sameAddress,
  withAddresses,
} from "../../../ring/build/addresses.ts";
import { specChanges } from "../../../ring/build/difference.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import {
  hasAutoHandoff,
  type PendingAddress,
  pendingAddresses,
  type RingState,
} from "../state/ring-state.ts";
import { type Intent, type Proposal, stagedBy } from "./proposal.ts";
import { handoffNotAlone } from "./propose.ts";

export function destinationOf({ shard, url, binding }: PendingAddress): ShardAddress {
  return { id: shard, url, binding };
}

/**
 * Proposes `wanted` with the live addresses, and stages the new ones beside that. A shard whose live address
 * is stated again no longer moves. With `only`, the caller speaks of that shard alone.
 */
export function proposeWithAddresses<Wanted extends Pick<Layout, "spec">>(
  ring: RingState,
  wanted: Wanted,
  intent: Intent,
  propose: (wanted: Wanted) => Proposal,
  only?: string,
): Proposal {
  if (!hasAutoHandoff(ring)) return propose(wanted);
  const moved = addressChanges(ring.layout.spec, wanted.spec);
  const proposal = propose(
    withAddresses(
      wanted,
      moved.map(({ from }) => from),
    ),
  );
  const { after, transition } = proposal;
  // A ring that starts afresh has no data to bring along.
  if (!after || transition === "created") return moved.length > 0 ? propose(wanted) : proposal;
  if (moved.length > 0 && !hasAutoHandoff(after)) throw handoffNotAlone();

  const earlier = pendingAddresses(after);
  const asked = moved.map(
    ({ to }): PendingAddress =>
      earlier.find((move) => move.shard === to.id && sameAddress(move, to)) ?? {
        kind: "address",
        shard: to.id,
        url: to.url,
        binding: to.binding,
        ...stagedBy(intent),
      },
  );
  const stated = new Set(only === undefined ? wanted.spec.shards.map(({ id }) => id) : [only]);
  const dropped = earlier.filter((move) => stated.has(move.shard) && !asked.includes(move));
  const added = asked.filter((move) => !earlier.includes(move));
  const pending = [...after.pending.filter((change) => !dropped.some((move) => move === change)), ...added];
  const next = dropped.length + added.length > 0 ? { ...after, pending } : after;

  if (asked.length > 0) {
    const arrived = withAddresses(ring.layout, asked.map(destinationOf));
    const changes = [...proposal.plan.changes, ...specChanges(ring.layout.spec, arrived.spec)];
    return {
      ...proposal,
      after: next,
      plan: { ...proposal.plan, changes },
      result: "staged",
      action: "stage",
      asked: [...(proposal.asked ?? []), ...asked],
    };
  }
  if (dropped.length === 0) return proposal;
  const notes = [
    ...proposal.plan.notes,
    ...dropped.map(({ shard, url }) => `Shard ${shard} no longer moves to ${url}.`),
  ];
  const kept = { ...proposal, after: next, plan: { ...proposal.plan, notes } };
  return proposal.result === "unchanged"
    ? { ...kept, result: "changed", action: "abort", summary: droppedSummary(dropped) }
    : kept;
}

export function droppedSummary(moves: readonly PendingAddress[]): string {
  const [only] = moves;
  return only && moves.length === 1
    ? `dropped the move of ${only.shard} to a new address`
    : `dropped the moves of ${moves.length} shards to new addresses`;
}
