// Leased shards leave unless they renew. Renewals are kept in memory, so they cost no stored write.
import { memoized } from "../../ring/build/memoized.ts";
import type { Shard, Spec } from "../../ring/spec.ts";
import { enact, ownIntent } from "../core/change/enact.ts";
import { proposeShards } from "../core/change/shards.ts";
import type { Plane } from "../core/plane.ts";
import { isForeign } from "../core/publish/publisher.ts";
import type { Job } from "../core/scheduler.ts";
import type { RingState } from "../core/state/ring-state.ts";

interface Pool {
  readonly expiries: Map<string, number>;
  /** Expiries that were granted, not earned by a renewal. Stored, so that restarts do not grant them for ever. */
  readonly granted: Map<string, number>;
  /** Shards that have been given another term for a silence since they last renewed. */
  readonly excused: Set<string>;
  renewedAt: number;
}

interface StoredPool {
  readonly granted: [string, number][];
  readonly excused: string[];
  readonly renewedAt: number;
}

const pools = (): Map<string, Pool> => new Map();
const leasedShards = memoized((spec: Spec): Shard[] =>
  spec.shards.filter((shard) => shard.leaseMs !== undefined),
);

/** A leased shard stays while a pin names it, or while a change in steps is under way. */
function removable({ layout, staged }: RingState): Shard[] {
  const leased = staged ? [] : leasedShards(layout.spec);
  if (leased.length === 0 || layout.pins.size === 0) return leased;
  const pinned = new Set(layout.pins.values());
  return leased.filter((shard) => !pinned.has(shard.id));
}

/** A new instance cannot know who renewed while it was away, so every lease starts a full term. */
function poolOf(plane: Plane, ring: RingState): Pool {
  let pool = plane.memory(pools).get(ring.name);
  if (!pool) {
    const { granted, excused, renewedAt = 0 } = plane.blobs.getJson<StoredPool>(`leases/${ring.name}`) ?? {};
    pool = { expiries: new Map(granted), granted: new Map(granted), excused: new Set(excused), renewedAt };
    plane.memory(pools).set(ring.name, pool);
  }
  const leased = new Map(leasedShards(ring.layout.spec).map((shard) => [shard.id, shard.leaseMs!]));
  const gone = [...pool.expiries.keys()].filter((id) => !leased.has(id));
  const unknown = [...leased.keys()].filter((id) => !pool.expiries.has(id));
  for (const id of gone) {
    pool.expiries.delete(id);
    pool.granted.delete(id);
    pool.excused.delete(id);
  }
  for (const id of unknown) grant(pool, id, plane.now() + leased.get(id)!);
  if (gone.length + unknown.length > 0) storeGrants(plane, ring, pool);
  return pool;
}

function grant(pool: Pool, id: string, expiresAt: number): void {
  pool.expiries.set(id, expiresAt);
  pool.granted.set(id, expiresAt);
}

function storeGrants(plane: Plane, ring: RingState, { granted, excused, renewedAt }: Pool): void {
  plane.blobs.putJson(`leases/${ring.name}`, {
    granted: [...granted],
    excused: [...excused],
    renewedAt,
  } satisfies StoredPool);
}

export function renewLease(plane: Plane, ring: RingState, id: string): void {
  const pool = poolOf(plane, ring);
  const now = plane.now();
  const silentMs = pool.renewedAt > 0 ? now - pool.renewedAt : 0;
  pool.renewedAt = now;
  pool.excused.delete(id);
  let haveGrantsChanged = pool.granted.delete(id);
  for (const { id: other, leaseMs } of leasedShards(ring.layout.spec)) {
    if (other === id) pool.expiries.set(id, now + leaseMs!);
    // When the whole pool was silent, it is likelier to have been cut off from us than to have died.
    else if (silentMs > (pool.excused.has(other) ? leaseMs! : leaseMs! / 2)) {
      grant(pool, other, now + leaseMs!);
      pool.excused.add(other);
      haveGrantsChanged = true;
    }
  }
  if (haveGrantsChanged) storeGrants(plane, ring, pool);
}

export function leaseExpiries(plane: Plane, ring: RingState): ReadonlyMap<string, number> {
  return leasedShards(ring.layout.spec).length > 0 ? poolOf(plane, ring).expiries : new Map();
}

/** The shards that may go, each with its time. */
function departures(plane: Plane, ring: RingState): [Shard, number][] {
  const candidates = removable(ring);
  if (candidates.length === 0) return [];
  const { expiries, renewedAt } = poolOf(plane, ring);
  const { shards, replicas } = ring.layout.spec;
  const weighted = shards.filter((shard) => shard.weight > 0);
  const standsAlone = weighted.filter((shard) => shard.leaseMs === undefined).length >= replicas;
  return (
    candidates
      .map((shard): [Shard, number] => [shard, expiries.get(shard.id)!])
      // Silence may be our own outage. A pool with nothing to fall back on needs a later renewal as proof that it is not.
      .filter(([, expiresAt]) => standsAlone || expiresAt <= renewedAt)
      .sort((a, b) => a[1] - b[1])
      .slice(0, standsAlone ? undefined : weighted.length - replicas)
  );
}

export const leasesJob: Job = {
  name: "ending leases",
  repeats: true,
  dueAt(plane: Plane): number {
    if (isForeign(plane)) return Infinity;
    return Math.min(...plane.rings.all().map((ring) => departures(plane, ring)[0]?.[1] ?? Infinity));
  },
  run(plane: Plane): void {
    for (const ring of plane.rings.all()) {
      const lapsed = new Set(
        departures(plane, ring).flatMap(([shard, at]) => (at <= plane.now() ? [shard] : [])),
      );
      if (lapsed.size === 0) continue;
      const intent = ownIntent(plane, ring.name, "lapsed lease");
      const remaining = ring.layout.spec.shards.filter((shard) => !lapsed.has(shard));
      enact(
        plane,
        { ...proposeShards(ring, ring.layout, remaining, intent), action: "lease", danger: undefined },
        intent,
      );
      poolOf(plane, plane.rings.require(ring.name));
    }
  },
};
