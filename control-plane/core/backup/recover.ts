// Three ways to replace the state: with a backup's, with that of KV's snapshot, or with itself over that snapshot.
import type { Layout } from "../../../ring/build/layout.ts";
import { planChange } from "../../../ring/build/plan.ts";
import { layoutOfView } from "../../../ring/build/snapshot.ts";
import type { Recovery } from "../../api/contract/admin.ts";
import { forgetHandoff } from "../../features/handoff/index.ts";
import { checkDeployable, checkRingCount, checkSnapshotSize } from "../change/checks.ts";
import { dangerOf, sameLayout } from "../change/propose.ts";
import type { Plane } from "../plane.ts";
import { messageOf, Problem } from "../problem.ts";
import { snapshotBytes } from "../publish/publication.ts";
import { isForeign, isNewerThanWritten, supersede } from "../publish/publisher.ts";
import type { Stored } from "../publish/stored.ts";
import { type Action, partIds, type RingRecord } from "../state/record.ts";
import { type Author, hasAutoHandoff, newRing, type RingState } from "../state/ring-state.ts";
import { checkStored } from "../state/stored-layout.ts";

export interface Recovering {
  readonly plane: Plane;
  readonly stored: Stored | undefined;
  readonly author: Author;
  readonly dryRun: boolean;
  readonly force: boolean;
}

export function restore(context: Recovering, records: readonly RingRecord[]): Recovery {
  const { plane } = context;
  const rings = records.filter((record) => record.live).map((record) => loadChecked(plane, record));
  return replaceRings(context, rings, records, "restore");
}

export function adopt(context: Recovering): Recovery {
  const { plane, stored } = context;
  if (!stored?.rings || !isNewerThanWritten(plane, stored)) {
    throw new Problem(
      "unsupported",
      "KV shows no newer snapshot that this release can read, so there is nothing to adopt.",
    );
  }
  return replaceRings(context, snapshotRings(stored), [], "adopt");
}

export function overwrite(context: Recovering): Recovery {
  return replaceRings(context, context.plane.rings.all(), [], "restore");
}

function loadChecked(plane: Plane, record: RingRecord): RingState {
  try {
    const ring = plane.rings.stateOf(record);
    checkStored(ring.layout);
    if (ring.staged) checkStored(ring.staged.layout);
    return ring;
  } catch (error) {
    throw new Problem(
      "invalid_backup",
      `Ring "${record.name}" is damaged: ${messageOf(error)}. Nothing was changed.`,
    );
  }
}

function snapshotRings({ rings = [] }: Stored): RingState[] {
  return rings.map((view) => newRing(view.name, view.version, layoutOfView(view)));
}

function replaceRings(
  context: Recovering,
  rings: readonly RingState[],
  records: readonly RingRecord[],
  action: Action,
): Recovery {
  const { plane, stored, author, dryRun, force } = context;
  for (const ring of rings) checkDeployable(plane, ring);
  checkRingCount(rings.length);
  checkSnapshotSize(rings.map(snapshotBytes));

  // Changes are judged against what routers have, which is not our state when KV is ahead of it.
  const kvIsAhead = stored !== undefined && isNewerThanWritten(plane, stored);
  const served = new Map(
    (kvIsAhead ? snapshotRings(stored) : plane.rings.all()).map((ring) => [ring.name, ring]),
  );
  const steps = rings.map((ring) => compare(plane, served.get(ring.name), ring));
  const dropped = new Set([...served.keys(), ...plane.rings.all().map((ring) => ring.name)]);
  for (const { name } of rings) dropped.delete(name);

  const dangers = [
    ...steps.flatMap(({ name, danger }) => (danger ? `Ring "${name}": ${danger}` : [])),
    ...[...dropped].filter((name) => served.has(name)).map((name) => `Ring "${name}" would be deleted.`),
    ...(isForeign(plane) && !(kvIsAhead && stored.rings)
      ? ["The newer snapshot cannot be read, so what would move is unknown."]
      : []),
  ];
  const recovery: Recovery = {
    dryRun,
    needsForce: dangers.length > 0,
    rings: [
      ...steps.map(({ name, result, version, moved }) => ({ name, result, version, moved })),
      ...[...dropped].map((name) => ({
        name,
        result: "deleted" as const,
        version: plane.rings.nextVersion(name),
        moved: 1,
      })),
    ],
  };
  if (dryRun) return recovery;
  if (dangers.length > 0 && !force) {
    throw new Problem(
      "large_move",
      `${dangers.slice(0, 5).join(" ")} Nothing was changed. Repeat the call with ?force=true if you mean it.`,
    );
  }

  const event = {
    action,
    at: plane.now(),
    ...author,
    summary: action === "adopt" ? "taken from KV's snapshot" : "restored",
  };
  for (const name of dropped)
    if (plane.rings.get(name)) plane.rings.delete(name, { ...event, summary: "deleted", moved: 1 });
  for (const record of records)
    if (record.live || !plane.rings.record(record.name)) putWithLaterHistory(plane, record);
  for (const [i, ring] of rings.entries()) {
    const { version, moved } = steps[i]!;
    const isNew = action === "adopt" || version !== ring.version;
    plane.rings.save({ ...ring, version }, isNew ? { ...event, moved } : undefined);
  }
  for (const { name } of recovery.rings) forgetHandoff(plane, name);
  supersede(plane, stored);
  return recovery;
}

type Step = Recovery["rings"][number] & { readonly danger?: string };

function compare(plane: Plane, served: RingState | undefined, ring: RingState): Step {
  const { name, layout } = ring;
  const plan = planChange(served?.layout, layout);
  // A snapshot does not carry the tuning.
  const untuned = (each: Layout): Layout => ({ ...each, tuning: undefined });
  const isSame = served !== undefined && sameLayout(untuned(served.layout), untuned(layout), plan);
  // A version number never goes back, and never stands for two layouts.
  const known = Math.max(plane.rings.record(name)?.version ?? 0, served?.version ?? 0);
  const version = known < ring.version || (known === ring.version && isSame) ? ring.version : known + 1;
  if (!served || isSame) return { name, version, moved: 0, result: served ? "unchanged" : "created" };

  // Shards with the origin kit report what they own, and their word is taken over.
  const strands =
    served.layout.spec.mode === "store" && !hasAutoHandoff(ring) && plan.moveCount + plan.pinsMoved > 0;
  const danger = strands
    ? "Keys would go to shards that may not have their data."
    : dangerOf(served.layout, layout, plan);
  return { name, version, moved: plan.moved, result: "changed", danger };
}

/** Versions made since the backup stay in history, so that a restore can itself be rolled back. */
function putWithLaterHistory(plane: Plane, record: RingRecord): void {
  const later =
    plane.rings.record(record.name)?.history.filter((entry) => entry.version > record.version) ?? [];
  for (const id of partIds(record)) plane.rings.garbage.keep(id);
  plane.rings.put({ ...record, history: [...record.history, ...later] });
}
