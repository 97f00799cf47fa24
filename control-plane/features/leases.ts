// Leased shards leave unless they renew. Renewals are kept in memory, so they cost no stored write.
import { memoized } from "../../ring/build/memoized.ts";
import type { Spec } from "../../ring/spec.ts";
import type { Feature } from "../api/feature.ts";
import { proposeShards } from "../core/change/shards.ts";
import type { Core } from "../core/index.ts";
import type { Plane } from "../core/plane.ts";
import type { Job } from "../core/scheduler.ts";
import { pendingLayout, type RingState } from "../core/state/ring-state.ts";
import { iso } from "../core/time.ts";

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

const AUTHOR = "lapsed lease";

/** Each leased shard's id and term. */
const termsOf = memoized(
  (spec: Spec): ReadonlyMap<string, number> =>
    new Map(spec.shards.flatMap(({ id, leaseMs }) => (leaseMs === undefined ? [] : [[id, leaseMs]]))),
);

export function leasesFeature({ plane, changes }: Core): Feature {
  const leases = new Leases(plane);
  const job: Job = {
    name: "ending leases",
    repeats: true,
    dueAt: () => Math.min(...plane.rings.all().map((ring) => leases.departures(ring)[0]?.[1] ?? Infinity)),
    run(): void {
      for (const ring of plane.rings.all()) {
        const lapsed = new Set(leases.departures(ring).flatMap(([id, at]) => (at <= plane.now() ? id : [])));
        if (lapsed.size === 0) continue;
        const intent = changes.intent({ ring: ring.name, author: { by: AUTHOR } });
        const remaining = ring.layout.spec.shards.filter(({ id }) => !lapsed.has(id));
        changes.make(
          { ...proposeShards(ring, ring.layout, remaining, intent), action: "lease", dangers: [] },
          AUTHOR,
        );
        leases.poolOf(plane.rings.require(ring.name));
      }
    },
  };
  return {
    handlers: {},
    jobs: [job],
    onLease: (ring, shard) => leases.renew(ring, shard),
    status(ring) {
      if (termsOf(ring.layout.spec).size === 0) return {};
      const { expiries } = leases.poolOf(ring);
      return {
        shard({ id }) {
          const expiresAt = expiries.get(id);
          return expiresAt === undefined ? {} : { leaseExpiresAt: iso(expiresAt) };
        },
      };
    },
  };
}

class Leases {
  readonly #plane: Plane;
  readonly #pools = new Map<string, Pool>();

  constructor(plane: Plane) {
    this.#plane = plane;
  }

  /** In step with the ring. A new instance cannot know who renewed while it was away, so every lease starts a full term. */
  poolOf(ring: RingState): Pool {
    const pool = this.#pools.get(ring.name) ?? this.#load(ring.name);
    const terms = termsOf(ring.layout.spec);
    const gone = [...pool.expiries.keys()].filter((id) => !terms.has(id));
    const unknown = [...terms].filter(([id]) => !pool.expiries.has(id));
    for (const id of gone) {
      pool.expiries.delete(id);
      pool.granted.delete(id);
      pool.excused.delete(id);
    }
    for (const [id, leaseMs] of unknown) grant(pool, id, this.#plane.now() + leaseMs);
    if (gone.length + unknown.length > 0) this.#store(ring.name, pool);
    return pool;
  }

  renew(ring: RingState, id: string): void {
    const pool = this.poolOf(ring);
    const now = this.#plane.now();
    const silentMs = pool.renewedAt > 0 ? now - pool.renewedAt : 0;
    pool.renewedAt = now;
    pool.excused.delete(id);
    let haveGrantsChanged = pool.granted.delete(id);
    for (const [other, leaseMs] of termsOf(ring.layout.spec)) {
      if (other === id) pool.expiries.set(id, now + leaseMs);
      // When the whole pool was silent, it is likelier to have been cut off from us than to have died.
      else if (silentMs > (pool.excused.has(other) ? leaseMs : leaseMs / 2)) {
        grant(pool, other, now + leaseMs);
        pool.excused.add(other);
        haveGrantsChanged = true;
      }
    }
    if (haveGrantsChanged) this.#store(ring.name, pool);
  }

  /** The shards that may go, each with its time, soonest first. */
  departures(ring: RingState): [id: string, at: number][] {
    const candidates = removable(ring);
    if (candidates.length === 0) return [];
    const { expiries, renewedAt } = this.poolOf(ring);
    const { shards, replicas } = ring.layout.spec;
    const weighted = shards.filter((shard) => shard.weight > 0);
    const standsAlone = weighted.filter((shard) => shard.leaseMs === undefined).length >= replicas;
    return (
      candidates
        .map((id): [string, number] => [id, expiries.get(id) ?? Infinity])
        // Silence may be our own outage. A pool with nothing to fall back on needs a later renewal as proof that it is not.
        .filter(([, expiresAt]) => standsAlone || expiresAt <= renewedAt)
        .sort((a, b) => a[1] - b[1])
        .slice(0, standsAlone ? undefined : weighted.length - replicas)
    );
  }

  #load(ring: string): Pool {
    const { granted, excused, renewedAt = 0 } = this.#plane.blobs.getJson<StoredPool>(`leases/${ring}`) ?? {};
    const pool = {
      expiries: new Map(granted),
      granted: new Map(granted),
      excused: new Set(excused),
      renewedAt,
    };
    this.#pools.set(ring, pool);
    return pool;
  }

  #store(ring: string, { granted, excused, renewedAt }: Pool): void {
    const stored: StoredPool = { granted: [...granted], excused: [...excused], renewedAt };
    this.#plane.blobs.putJson(`leases/${ring}`, stored);
  }
}

/** A leased shard stays while a pin names it, or while a change in steps is under way. */
function removable(ring: RingState): string[] {
  const { spec, pins } = ring.layout;
  const leased = pendingLayout(ring) ? [] : [...termsOf(spec).keys()];
  if (leased.length === 0 || pins.size === 0) return leased;
  const pinned = new Set(pins.values());
  return leased.filter((id) => !pinned.has(id));
}

function grant(pool: Pool, id: string, expiresAt: number): void {
  pool.expiries.set(id, expiresAt);
  pool.granted.set(id, expiresAt);
}
