// What a shard does with a request for a key. It changes nothing, and is asked again after every wait.
import type { Tenure } from "../../protocol/handoff.ts";
import { type Refusal, unavailable } from "../refusal.ts";
import type { Place } from "../scope.ts";
import type { Shard } from "../shard.ts";
import type { Route } from "./route.ts";

export interface Pauses {
  /** Whether a request for the key must wait for a decision. */
  holds(place: Place, isWrite: boolean): boolean;
}

export type Obstacle =
  | { readonly kind: "refuse"; readonly refusal: Refusal }
  /** Until something changes. `refusal` is the answer if nothing does. */
  | { readonly kind: "wait"; readonly refusal: Refusal }
  | { readonly kind: "confirm"; readonly refusal: Refusal };

export type Decision =
  | Obstacle
  /** No work was done. The router may try `holder`. */
  | { readonly kind: "misdirect"; readonly version: number; readonly holder?: string }
  | { readonly kind: "forward"; readonly tenure: Tenure; readonly to: string; readonly isStale: boolean }
  | { readonly kind: "relay"; readonly tenure: Tenure }
  /** With no tenure, the ring's handoffs are manual. */
  | { readonly kind: "serve"; readonly tenure?: Tenure; readonly isStale: boolean };

export interface Arrival {
  readonly route: Route;
  readonly isRead: boolean;
  /** A read on behalf of a write goes wherever the write would. */
  readonly isForWrite: boolean;
  readonly hasStamp: boolean;
  readonly isUpgrade: boolean;
  /** The peer that forwarded it, if one did. */
  readonly caller?: string;
}

export function decide(shard: Shard, pauses: Pauses, arrival: Arrival): Decision {
  const { route, isRead, caller } = arrival;
  const { enrolled, directory } = shard.state.profile;
  if (shard.state.claim.rival !== undefined) return { kind: "refuse", refusal: shard.state.claim.refusal() };
  // A router from before the ring went back to manual may not know of its last handoffs.
  const isLater = route.version >= (directory?.releasedAt ?? 0);
  if (!shard.directory && isLater && !route.auto && !shard.barred) {
    return caller === undefined
      ? { kind: "serve", isStale: false }
      : { kind: "misdirect", version: route.version };
  }
  if (shard.barred === "ousted") return { kind: "misdirect", version: route.version };
  if (shard.directory && enrolled?.ring && route.ring && route.ring !== enrolled.ring)
    return { kind: "refuse", refusal: shard.refusalFor("swapped") };
  const obstacle = obstacleFor(shard, pauses, route, !isRead);
  if (obstacle) return obstacle;
  if (!directory || (!shard.directory && isLater)) {
    const detail = 'the control plane has not given this shard its ownership; see "ringway status"';
    return { kind: "wait", refusal: unavailable("not_enrolled", detail) };
  }

  const tenure = shard.tenureOf(route);
  const [owner] = tenure?.holders ?? [];
  if (!tenure || owner === undefined) return { kind: "misdirect", version: route.version };
  if (caller !== undefined && !shard.admits(caller, tenure)) {
    return { kind: "misdirect", version: tenure.version, holder: shard.id };
  }
  const asRead = isRead && !arrival.isForWrite;
  const rule = asRead ? directory.policy.reads : directory.policy.writes;
  const isStale = route.stale || route.version < tenure.since;
  if (!shard.serves(route, asRead)) {
    return { kind: "forward", tenure, to: (rule !== "primary" && tenure.successor) || owner, isStale };
  }
  if (shard.barred === "retired") {
    if (shard.successor.isServing) return { kind: "forward", tenure, to: shard.id, isStale };
    return {
      kind: "confirm",
      refusal: unavailable("relocating", `shard ${shard.id} is moving to another address`),
    };
  }
  const unconfirmed = confirmationFor(shard);
  if (unconfirmed) return unconfirmed;
  // A write with no stamp comes from a router that still sends to the owner alone.
  const lacksQuorum = isStale || (!isRead && !arrival.hasStamp);
  const relays = (rule === "majority" || rule === "all") && lacksQuorum && !arrival.isUpgrade;
  return relays ? { kind: "relay", tenure } : { kind: "serve", tenure, isStale };
}

/** What keeps any work on the key from starting. */
export function obstacleFor(
  shard: Shard,
  pauses: Pauses,
  place: Place,
  isWrite: boolean,
): Obstacle | undefined {
  const { barred } = shard;
  if (barred === "recovering") return { kind: "wait", refusal: shard.refusalFor(barred) };
  if (barred && barred !== "retired") return { kind: "refuse", refusal: shard.refusalFor(barred) };
  if (pauses.holds(place, isWrite) || (isWrite && shard.visits.lockedKey === place.key)) {
    return { kind: "wait", refusal: unavailable("handoff_pending", "the key is changing holders") };
  }
  return undefined;
}

export function confirmationFor(shard: Shard): Obstacle | undefined {
  if (!shard.directory || shard.witnesses.isConfirmed) return undefined;
  const detail =
    "this shard has just started, and neither its peers nor the control plane have confirmed its disk";
  return { kind: "confirm", refusal: unavailable("unconfirmed", detail) };
}
