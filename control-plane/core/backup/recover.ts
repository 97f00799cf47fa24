// Three ways to replace the state: with a backup's, with that of KV's snapshot, or with itself over that snapshot.
import { planChange } from "../../../ring/build/plan.ts";
import { layoutOfView } from "../../../ring/build/snapshot.ts";
import { abandonsAll, classify, STARTS_AFRESH } from "../change/classify.ts";
import { sizeDangers } from "../change/layouts.ts";
import type { Draft, Intent, Result, Terms } from "../change/proposal.ts";
import type { Loss, Transition } from "../hooks.ts";
import type { Core } from "../index.ts";
import type { Plane } from "../plane.ts";
import { messageOf, Problem } from "../problem.ts";
import type { Stored } from "../publish/stored.ts";
import type { RingRecord } from "../state/record.ts";
import { bothLayouts, isStore, newRing, pendingLayout, type RingState } from "../state/ring-state.ts";
import { checkStored } from "../state/stored-layout.ts";
import { afresh, looksAlike, partsKeysFromData, type Reconciled, reconcile } from "./reconcile.ts";

export interface Recovering extends Core {
  /** What KV shows. */
  readonly stored: Stored | undefined;
  readonly terms: Terms;
}

export interface Recovery {
  readonly dryRun: boolean;
  readonly needsForce: boolean;
  readonly needsAbandon: readonly string[];
  readonly rings: readonly (Row & { readonly lost: readonly Loss[] })[];
  readonly notes: readonly string[];
}

interface Row {
  readonly name: string;
  readonly result: Result;
  readonly version: number;
  readonly moved: number;
}

/** A ring as one source has it. */
interface Known {
  readonly ring: RingState;
  readonly isDeleted: boolean;
  /** Absent for KV's. */
  readonly record?: RingRecord;
}

type Source = ReadonlyMap<string, Known>;

interface Sources {
  /** The newer of what the control plane has and what KV shows. */
  readonly present: Known | undefined;
  readonly wanted: Known | undefined;
  readonly backup: RingRecord | undefined;
  /** Routers have it. */
  readonly isServed: boolean;
  readonly isStateLost: boolean;
}

interface Step {
  readonly draft: Draft;
  /** Absent for a ring that stays deleted. */
  readonly row?: Row;
  readonly note?: string;
}

type Action = "restore" | "adopt";

export function restore(context: Recovering, records: readonly RingRecord[]): Recovery {
  const wanted = sourceOf(records, (record) => loadChecked(context.plane, record));
  return replaceRings(context, wanted, records, "restore");
}

export function adopt(context: Recovering): Recovery {
  const { publisher, stored } = context;
  if (!stored?.rings || !publisher.isNewerThanWritten(stored)) {
    throw new Problem(
      "unsupported",
      "KV shows no newer snapshot that this release can read, so there is nothing to adopt.",
    );
  }
  return replaceRings(context, inSnapshot(stored), [], "adopt");
}

export function overwrite(context: Recovering): Recovery {
  return replaceRings(context, inState(context.plane), [], "restore");
}

function sourceOf(
  records: readonly RingRecord[],
  load: (record: RingRecord) => RingState | undefined,
): Source {
  return new Map(
    records.flatMap((record) => {
      const ring = load(record);
      return ring ? [[record.name, { ring, isDeleted: !record.live, record }]] : [];
    }),
  );
}

function inState({ rings }: Plane): Source {
  return sourceOf(rings.records(), ({ name }) => rings.lastLive(name));
}

function inSnapshot({ rings = [] }: Stored): Source {
  return new Map(
    rings.map((view) => [
      view.name,
      { ring: newRing(view.name, view.version, layoutOfView(view)), isDeleted: view.closed === true },
    ]),
  );
}

function loadChecked(plane: Plane, record: RingRecord): RingState | undefined {
  try {
    const ring = plane.rings.stateOf(record);
    for (const layout of ring ? bothLayouts(ring) : []) checkStored(layout);
    return ring;
  } catch (error) {
    throw new Problem(
      "invalid_backup",
      `Ring "${record.name}" is damaged: ${messageOf(error)}. Nothing was changed.`,
    );
  }
}

function replaceRings(
  context: Recovering,
  wanted: Source,
  records: readonly RingRecord[],
  action: Action,
): Recovery {
  const { plane, publisher, changes, stored, terms } = context;
  const kvIsAhead = stored !== undefined && publisher.isNewerThanWritten(stored);
  const ours = inState(plane);
  const served = kvIsAhead ? inSnapshot(stored) : ours;
  const backups = new Map(records.map((record) => [record.name, record]));

  const steps = [...new Set([...wanted.keys(), ...backups.keys(), ...served.keys(), ...ours.keys()])].flatMap(
    (name) => {
      const sources: Sources = {
        present: newerOf(ours.get(name), served.get(name)),
        wanted: wanted.get(name),
        backup: backups.get(name),
        isServed: served.get(name)?.isDeleted === false,
        isStateLost: kvIsAhead || publisher.isForeign() || !plane.rings.record(name),
      };
      return sources.wanted?.isDeleted === false
        ? keeping(context, sources, sources.wanted, action)
        : (dropping(plane, name, sources, action) ?? []);
    },
  );

  const isBlind = publisher.isForeign() && !(kvIsAhead && stored.rings);
  const rings = (isDeleted: boolean): RingState[] =>
    [...served.values()]
      .filter((known) => known.isDeleted === isDeleted && known.record?.deleted?.holdsRoutes !== false)
      .map(({ ring }) => ring);
  const judgement = changes.commit(
    steps.map(({ draft }) => draft),
    terms,
    {
      served: { live: rings(false), closed: rings(true) },
      dangers: isBlind ? ["The newer snapshot cannot be read, so what would move is unknown."] : [],
    },
  );
  if (!terms.dryRun) publisher.supersede(stored);
  return {
    dryRun: terms.dryRun ?? false,
    needsForce: judgement.dangers.length > 0,
    needsAbandon: judgement.needsAbandon,
    rings: steps.flatMap(({ row }, i) => (row ? { ...row, lost: judgement.rings[i]?.lost ?? [] } : [])),
    notes: [
      ...steps.flatMap(({ draft, note }) => (note ? `Ring "${draft.ring}": ${note}` : [])),
      ...judgement.notes,
    ],
  };
}

/** Of two that are the same, ours, which has what is pending. */
function newerOf(ours: Known | undefined, inKv: Known | undefined): Known | undefined {
  if (!ours || !inKv || ours === inKv) return ours ?? inKv;
  const lead = ours.ring.version - inKv.ring.version;
  if (lead > 0 || (lead === 0 && looksAlike(ours.ring.layout, inKv.ring.layout))) return ours;
  const { lastHolders, formerAddresses } = ours.ring;
  return { ...inKv, ring: { ...inKv.ring, lastHolders, formerAddresses } };
}

/** Whether `wanted` is `present` or follows from it. A higher version alone may be that of an earlier ring of this name. */
function isUpToDate(wanted: Known, present: Known): boolean {
  const lead = wanted.ring.version - present.ring.version;
  if (lead <= 0)
    return (
      lead === 0 &&
      wanted.isDeleted === present.isDeleted &&
      looksAlike(present.ring.layout, wanted.ring.layout)
    );
  const changedAt = ({ record }: Known): number => record?.history.at(-1)?.at ?? 0;
  return (
    changedAt(wanted) >= changedAt(present) &&
    classify({ ring: present.ring, target: wanted.ring.layout }).when !== "refused"
  );
}

/** The step for a ring that is to be live. */
function keeping({ plane, terms }: Recovering, sources: Sources, wanted: Known, action: Action): Step {
  const { present, backup, isServed, isStateLost } = sources;
  const { name } = wanted.ring;
  const known = Math.max(plane.rings.record(name)?.version ?? 0, present?.ring.version ?? 0);
  const isBase = !present || isUpToDate(wanted, present);
  // A version number never goes back, and never stands for two layouts.
  const keepsVersion =
    wanted.ring.version > known || (present !== undefined && isBase && wanted.ring.version === known);
  const version = keepsVersion ? wanted.ring.version : known + 1;

  const request = { ...terms, version, at: plane.now() };
  const reconciled = isBase ? caughtUp(present, wanted) : takenBack(present, wanted.ring, request);
  const { after, dangers = [], givesUpAll, note, isStaged } = reconciled;

  const before = present?.ring;
  const shown = (isStaged && pendingLayout(after)?.layout) || after.layout;
  const moved = before && !present.isDeleted ? planChange(before.layout, shown).moved : 0;
  const summary =
    action === "adopt" ? "taken from KV's snapshot" : isStaged ? "restored, as a staged change" : "restored";
  let transition: Transition = present?.isDeleted ? "revived" : "changed";
  if (isStateLost || !present || (isBase && version > known)) transition = "recovered";
  if (givesUpAll !== undefined) transition = "created";
  let result: Result = before && isServed ? "changed" : "created";
  if (before && isServed && looksAlike(before.layout, after.layout)) result = "unchanged";
  if (isStaged) result = "staged";
  const hasHistory = backup !== undefined || plane.rings.record(name) !== undefined;
  return {
    draft: {
      ring: name,
      before,
      after: { ...after },
      transition,
      version,
      entry:
        action === "restore" && isBase && keepsVersion && hasHistory ? undefined : { action, summary, moved },
      history: backup && historyWith(plane, backup),
      dangers: dangers.map((danger) => `Ring "${name}": ${danger}`),
      isHandedOver: isBase,
      isFromPast: true,
      givesUpAll,
    },
    row: { name, result, version, moved },
    note,
  };
}

/** `wanted` is the newest word. What it did since `present` was committed, but routers have yet to see it. */
function caughtUp(present: Known | undefined, wanted: Known): Reconciled {
  if (!present) return { after: wanted.ring };
  const { ring } = present;
  // A snapshot has less in it than the same version in storage.
  if (!wanted.record) return { after: ring };
  const { layout } = wanted.ring;
  const dangers =
    isStore(ring) && partsKeysFromData(ring, layout)
      ? ["It is ahead of what routers have, and would send keys elsewhere."]
      : sizeDangers(ring.layout, layout, planChange(ring.layout, layout));
  return { after: wanted.ring, dangers };
}

/** `wanted` is older than `present`. */
function takenBack(present: Known, wanted: RingState, request: Omit<Intent, "ring">): Reconciled {
  return present.isDeleted && abandonsAll(present.ring, request.abandon)
    ? { after: afresh(wanted), givesUpAll: STARTS_AFRESH }
    : reconcile(present.ring, wanted, request);
}

/** The step for a ring that is to be deleted, if there is anything to store. */
function dropping(
  plane: Plane,
  name: string,
  { present, wanted, backup, isServed }: Sources,
  action: Action,
): Step | undefined {
  const ours = plane.rings.record(name);
  const last = wanted && (!present || isUpToDate(wanted, present)) ? wanted : present;
  const deletion = { ring: name, before: last?.ring, after: undefined, transition: "deleted" } as const;
  const entry = { action, summary: "deleted", moved: 1 };
  const known = Math.max(ours?.version ?? 0, last?.ring.version ?? 0, backup?.version ?? 0);
  const history = backup && !ours ? backup.history : undefined;
  if (present && !present.isDeleted) {
    const dangers = isServed ? [`Ring "${name}" would be deleted.`] : [];
    const version = known + 1;
    return {
      draft: { ...deletion, version, entry, history, dangers },
      row: { name, result: "deleted", version, moved: 1 },
    };
  }
  if (ours && (!last || ours.version >= last.ring.version)) return undefined;
  // It was deleted without this control plane's knowledge.
  const holdsRoutes = last?.record?.deleted?.holdsRoutes;
  return { draft: { ...deletion, version: known, entry: history ? undefined : entry, history, holdsRoutes } };
}

/** Versions made since the backup stay in history, so that a restore can itself be rolled back. */
function historyWith(plane: Plane, backup: RingRecord): RingRecord["history"] {
  const later = plane.rings.record(backup.name)?.history.filter(({ version }) => version > backup.version);
  return [...backup.history, ...(later ?? [])];
}
