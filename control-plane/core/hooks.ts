// What the core asks of the features that are plugged into it, and what it tells them.
import type { Pending, RingState } from "./state/ring-state.ts";

/** What a version did to a ring. */
export type Transition =
  /** It is new, or starts afresh: no data is expected on its shards. */
  | "created"
  | "changed"
  | "deleted"
  /** A deleted store is back, with its last live layout. */
  | "revived"
  /** Restored or adopted after a loss of state, so its shards may know better than the control plane. */
  | "recovered";

export interface VersionMade {
  readonly ring: string;
  /** A restore that changes nothing repeats the present version. */
  readonly version: number;
  readonly transition: Transition;
  /** For a store that was deleted, as it last was. */
  readonly before: RingState | undefined;
  readonly after: RingState | undefined;
  /** The shards whose data this version gives up. */
  readonly abandoned: readonly string[];
}

/** What going on without a shard would lose. */
export interface Loss {
  readonly shard: string;
  readonly detail: string;
}

/** A change to an automatic ring that has yet to be made. */
export interface Proposed {
  readonly before: RingState;
  readonly after: RingState;
  /** Those of `after.pending` that the call stages, amends or repeats. None if the ring goes back to manual. */
  readonly asked: readonly Pending[];
  readonly abandon: readonly string[];
  readonly dryRun: boolean;
}

export interface Inspection {
  readonly losses: readonly Loss[];
  /** What the handoff will move. */
  readonly records?: number;
  readonly bytes?: number;
  readonly isSampled?: boolean;
  readonly notes: readonly string[];
}

export interface Hooks {
  /** Runs inside the version's transaction, once the ring is saved. */
  onVersion?(made: VersionMade): void;
  /** Whether routers must not serve the ring yet. Asked after every request, so it must be cheap. */
  holdsBack?(ring: RingState): boolean;
  /** May call shards, and may refuse the change with a `Problem`. One feature at most has it. */
  inspect?(proposed: Proposed): Promise<Inspection>;
  /** A router has reported an error on this shard. Neither name has been checked. */
  onShardError?(ring: string, shard: string): void;
  /** A shard has taken or renewed its lease. */
  onLease?(ring: RingState, shard: string): void;
}
