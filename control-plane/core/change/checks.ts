// What a ring must satisfy beyond its own spec: the platform, the other rings and the limits.

import { claimedRoutes } from "../../../ring/build/claims.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import type { Plan } from "../../../ring/build/plan.ts";
import { quoted, refuseIfAny } from "../../../ring/build/spec/fields.ts";
import type { FieldError } from "../../../ring/build/spec-error.ts";
import { RINGS_MAX, SNAPSHOT_BYTES_MAX } from "../../../ring/limits.ts";
import { canonicalRoute, takesFrom } from "../../../ring/route.ts";
import { HEADER_BYTES } from "../../../ring/snapshot/format.ts";
import type { Shard, Spec } from "../../../ring/spec.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import { snapshotBytes } from "../publish/publication.ts";
import type { RingState } from "../state/ring-state.ts";

/** The ports that Cloudflare honours for a host that it proxies. */
const PROXIED_PORTS = new Set([
  "",
  "80",
  "8080",
  "8880",
  "2052",
  "2082",
  "2086",
  "2095",
  "443",
  "2053",
  "2083",
  "2087",
  "2096",
  "8443",
]);

// The parser turns every spelling of an address, such as 0x7f.1, into one of these two forms.
const isAtAddress = memoized(({ url }: Shard): boolean => /^(\[|[\d.]+$)/.test(new URL(url).hostname));

const claims = memoized(
  (ring: RingState): Set<string> => new Set(specsOf(ring).flatMap(claimedRoutes).map(canonicalRoute)),
);

function specsOf({ layout, staged }: RingState): Spec[] {
  return staged ? [layout.spec, staged.layout.spec] : [layout.spec];
}

export function addressErrors(plane: Plane, shard: Shard, pointer: string): FieldError[] {
  if (plane.env.RINGWAY_LOCAL || shard.binding !== undefined || !isAtAddress(shard)) return [];
  const detail = `shard "${shard.id}" needs a host name, or a binding: a deployed Worker cannot fetch an IP address`;
  return [{ pointer, detail }];
}

export function checkDeployable(plane: Plane, ring: RingState): void {
  for (const spec of specsOf(ring)) {
    refuseIfAny(spec.shards.flatMap((shard) => addressErrors(plane, shard, "/shards")));
    if (spec.handoff === "auto" && !plane.env.RINGWAY_SECRET) {
      refuseIfAny([
        { pointer: "/handoff", detail: '"auto" needs the secret RINGWAY_SECRET, set on both Workers' },
      ]);
    }
  }
}

export function portNotes(plane: Plane, { changes }: Plan): string[] {
  if (plane.env.RINGWAY_LOCAL) return [];
  const urls = changes.map(({ action, field, after }) =>
    action === "add" ? (after as Shard).url : field === "url" && after,
  );
  const odd = urls.find(
    (url) => typeof url === "string" && /:\d/.test(url) && !PROXIED_PORTS.has(new URL(url).port),
  );
  return odd
    ? [`Cloudflare ignores the port of ${odd} if it proxies that host. Keep such DNS records unproxied.`]
    : [];
}

export function checkRoutes(plane: Plane, ring: RingState, onlyRings: readonly string[] | undefined): void {
  const before = plane.rings.get(ring.name);
  const added = [...claims(ring)].filter((route) => !before || !claims(before).has(route));
  if (added.length === 0) return;
  for (const other of plane.rings.all()) {
    if (other.name === ring.name) continue;
    if (onlyRings && !onlyRings.includes(other.name)) {
      const taking = added.find((route) => [...claims(other)].some((theirs) => takesFrom(route, theirs)));
      if (taking)
        throw new Problem(
          "forbidden",
          `The route ${quoted(taking)} would take requests from a ring outside this token.`,
        );
    }
    const clash = added.find((route) => claims(other).has(route));
    if (clash === undefined) continue;
    const detail = `Ring "${other.name}" already claims the route ${quoted(clash)}. Give each ring routes of its own.`;
    throw new Problem("route_conflict", detail, [{ pointer: "/routes", detail }]);
  }
}

/** Cheap, so that it can come before a table is built. */
export function checkRingCount(count: number): void {
  if (count > RINGS_MAX) throw new Problem("limit_exceeded", `The limit is ${RINGS_MAX} rings.`);
}

export function checkSnapshotSize(ringBytes: readonly number[]): void {
  const bytes = ringBytes.reduce((sum, size) => sum + size, HEADER_BYTES);
  if (bytes <= SNAPSHOT_BYTES_MAX) return;
  const mib = (size: number): string => `${Math.ceil((size * 10) / 2 ** 20) / 10} MiB`;
  throw new Problem(
    "limit_exceeded",
    `The snapshot of all rings would take ${mib(bytes)}, and the limit is ${mib(SNAPSHOT_BYTES_MAX)}.`,
  );
}

export function otherRingBytes(plane: Plane, ring: string): number[] {
  return plane.rings.records().flatMap(({ name, live }) => (live && name !== ring ? live.snapshotBytes : []));
}

export function checkFits(plane: Plane, ring: RingState): void {
  const others = otherRingBytes(plane, ring.name);
  checkRingCount(others.length + 1);
  checkSnapshotSize([...others, snapshotBytes(ring)]);
}
