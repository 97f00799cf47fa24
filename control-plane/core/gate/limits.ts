// What a ring must satisfy beyond its own spec: the platform and the limits.

import { addressOf, type ShardAddress } from "../../../ring/build/addresses.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import type { Plan } from "../../../ring/build/plan.ts";
import { hasProxiedPort, reachWarnings, workersDevErrors } from "../../../ring/build/reach.ts";
import { refuseIfAny } from "../../../ring/build/spec/fields.ts";
import type { FieldError } from "../../../ring/build/spec-error.ts";
import { RINGS_MAX, SNAPSHOT_BYTES_MAX } from "../../../ring/limits.ts";
import { HEADER_BYTES } from "../../../ring/snapshot/format.ts";
import type { Shard } from "../../../ring/spec.ts";
import type { Draft, Proposal } from "../change/proposal.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import { snapshotBytes } from "../publish/publication.ts";
import { bothLayouts, isStore, pendingAddresses, type RingState } from "../state/ring-state.ts";

/** With this compatibility flag, a Worker can call others of its account by their URLs. */
function fetchesPublicly(): boolean {
  const runtime = globalThis as { Cloudflare?: { compatibilityFlags?: Record<string, boolean> } };
  return runtime.Cloudflare?.compatibilityFlags?.global_fetch_strictly_public === true;
}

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

/** For a call that came to `ownHost`. An address that the ring already has is left to the warnings. */
export function checkWorkersDev(plane: Plane, { before, after }: Draft, ownHost: string): void {
  if (plane.settings.reachesAnyAddress || !after || !ownHost.endsWith(".workers.dev") || fetchesPublicly())
    return;
  const known = new Set(before && addressesOf(before).map(addressOf));
  const added = addressesOf(after).filter((address) => !known.has(addressOf(address)));
  refuseIfAny(workersDevErrors(added, ownHost));
}

function addressesOf(ring: RingState): ShardAddress[] {
  const moves = pendingAddresses(ring).map(({ shard, url, binding }) => ({ id: shard, url, binding }));
  return [...new Set(bothLayouts(ring).flatMap(({ spec }) => spec.shards)), ...moves];
}

export function reachWarningsOf(plane: Plane, ring: RingState | undefined): string[] {
  if (plane.settings.reachesAnyAddress || !ring) return [];
  const others = plane.rings.all().flatMap(({ name, layout }) => (name === ring.name ? [] : layout.spec));
  return [...new Set(bothLayouts(ring).flatMap(({ spec }) => reachWarnings(spec, others)))];
}

/** For a plan, which tells only of what the change itself brings. */
export function reachNotes(plane: Plane, { before, after, plan }: Proposal): string[] {
  const warnings = reachWarningsOf(plane, after);
  const known = warnings.length > 0 ? reachWarningsOf(plane, before) : [];
  return [...portNotes(plane, plan), ...warnings.filter((warning) => !known.includes(warning))];
}

function portNotes(plane: Plane, { changes }: Plan): string[] {
  if (plane.settings.reachesAnyAddress) return [];
  const urls = changes.map(({ action, field, after }) =>
    action === "add" ? (after as Shard).url : field === "url" && after,
  );
  const odd = urls.find((url) => typeof url === "string" && /:\d/.test(url) && !hasProxiedPort(url));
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
