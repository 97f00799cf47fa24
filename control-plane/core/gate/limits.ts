// What a ring must satisfy beyond its own spec: the platform and the limits.

import { memoized } from "../../../ring/build/memoized.ts";
import type { Plan } from "../../../ring/build/plan.ts";
import { refuseIfAny } from "../../../ring/build/spec/fields.ts";
import type { FieldError } from "../../../ring/build/spec-error.ts";
import { RINGS_MAX, SNAPSHOT_BYTES_MAX } from "../../../ring/limits.ts";
import { HEADER_BYTES } from "../../../ring/snapshot/format.ts";
import type { Shard } from "../../../ring/spec.ts";
import type { Draft } from "../change/proposal.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import { snapshotBytes } from "../publish/publication.ts";
import { bothLayouts, isStore, type RingState } from "../state/ring-state.ts";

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

export function addressErrors(plane: Plane, shard: Shard, pointer: string): FieldError[] {
  if (plane.settings.reachesAnyAddress || shard.binding !== undefined || !isAtAddress(shard)) return [];
  const detail = `shard "${shard.id}" needs a host name, or a binding: a deployed Worker cannot fetch an IP address`;
  return [{ pointer, detail }];
}

export function checkDeployable(plane: Plane, ring: RingState): void {
  for (const { spec } of bothLayouts(ring)) {
    refuseIfAny(spec.shards.flatMap((shard) => addressErrors(plane, shard, "/shards")));
    if (spec.handoff === "auto" && !plane.env.RINGWAY_SECRET) {
      refuseIfAny([
        { pointer: "/handoff", detail: '"auto" needs the secret RINGWAY_SECRET, set on both Workers' },
      ]);
    }
  }
}

export function portNotes(plane: Plane, { changes }: Plan): string[] {
  if (plane.settings.reachesAnyAddress) return [];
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

/** Cheap, so that it can come before a table is built. */
export function checkRingCount(count: number): void {
  if (count > RINGS_MAX) throw new Problem("limit_exceeded", `The limit is ${RINGS_MAX} rings.`);
}

function checkSnapshotSize(ringBytes: readonly number[]): void {
  const bytes = ringBytes.reduce((sum, size) => sum + size, HEADER_BYTES);
  if (bytes <= SNAPSHOT_BYTES_MAX) return;
  const mib = (size: number): string => `${Math.ceil((size * 10) / 2 ** 20) / 10} MiB`;
  throw new Problem(
    "limit_exceeded",
    `The snapshot of all rings would take ${mib(bytes)}, and the limit is ${mib(SNAPSHOT_BYTES_MAX)}. Deleted stores count until their data is given up.`,
  );
}

export function checkFits(plane: Plane, drafts: readonly Draft[]): void {
  const names = new Set(drafts.map(({ ring }) => ring));
  const others = plane.rings.records().filter(({ name }) => !names.has(name));
  checkRingCount(others.filter(({ live }) => live).length + drafts.filter(({ after }) => after).length);
  checkSnapshotSize([
    ...others.map(({ live, deleted }) => (live ?? deleted)?.snapshotBytes ?? 0),
    ...drafts.flatMap((draft) => draft.after ?? closedBy(draft) ?? []).map(snapshotBytes),
  ]);
}

/** The store that the draft deletes, if it stays in the snapshot to keep its routes. */
export function closedBy({ before, after, givesUpAll, holdsRoutes = true }: Draft): RingState | undefined {
  return before && !after && isStore(before) && givesUpAll === undefined && holdsRoutes ? before : undefined;
}
