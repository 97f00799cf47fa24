// Keeps KV equal to storage: one write in flight, at most one a second, repeated until it lands.
import { dequal } from "dequal/lite";
import { SNAPSHOT_KEY } from "../../../protocol/names.ts";
import { encodeSnapshot } from "../../../ring/build/snapshot.ts";
import { mayPublish } from "../../features/handoff/index.ts";
import type { Plane } from "../plane.ts";
import { messageOf, Problem } from "../problem.ts";
import type { Job } from "../scheduler.ts";
import type { RingState } from "../state/ring-state.ts";
import { encodedRing } from "./publication.ts";
import { readStored, type Stored } from "./stored.ts";

const STATE_KEY = "publisher";
const WRITE_GAP_MS = 1_050;
const RETRY_MAX_MS = 60_000;
const CHECK_EVERY_MS = 60_000;
/** KV may show an older value for a minute or more after a write that did land. */
const REPAIR_AFTER_MS = 90_000;
const REPAIR_DOUBLINGS_MAX = 5;

interface PublishedRing {
  readonly name: string;
  readonly version: number;
  readonly revision: string;
}

interface PublisherState {
  /** The highest snapshot version ever handed to KV. Stored before the write, which may land whatever it reports. */
  readonly written: number;
  readonly writtenAt: number;
  /** What KV last confirmed. */
  readonly published: { readonly version: number; readonly rings: readonly PublishedRing[] };
  /** KV may hold something else, so it must be written whether or not a ring has changed. */
  readonly inDoubt: boolean;
  readonly failures: number;
  readonly error?: string;
  readonly repairs: number;
  readonly reportGapMs?: number;
  /** KV holds a later snapshot than any written from this state. */
  readonly foreign?: { readonly version: number };
}

export interface Publishing {
  readonly state: "current" | "pending" | "failing" | "blocked";
  readonly error?: string;
  readonly snapshotVersion: number | null;
}

const FOREIGN =
  "KV holds a snapshot newer than anything this control plane wrote: it has lost its state or been rewound. " +
  "Routers keep that snapshot, and nothing is changed or published until you restore a backup (POST /v1/restore), " +
  "adopt the snapshot (POST /v1/snapshot/adopt) or discard it (POST /v1/snapshot/overwrite?force=true).";

const UNPUBLISHED: PublisherState = {
  written: 0,
  writtenAt: 0,
  published: { version: 0, rings: [] },
  inDoubt: false,
  failures: 0,
  repairs: 0,
};

const instance = (): { checkedAt?: number; dueCheckAt?: number } => ({});

function load(plane: Plane): PublisherState {
  return plane.storage.kv.get(STATE_KEY) ?? UNPUBLISHED;
}

function update(plane: Plane, patch: Partial<PublisherState>): void {
  plane.storage.kv.put(STATE_KEY, { ...load(plane), ...patch });
}

function publishable(plane: Plane): RingState[] {
  return plane.rings.all().filter((ring) => mayPublish(plane, ring));
}

function revisions(plane: Plane, rings: readonly RingState[]): PublishedRing[] {
  return rings.map(({ name, version }) => ({
    name,
    version,
    revision: plane.rings.record(name)!.live!.revision,
  }));
}

function isBehind(plane: Plane, state: PublisherState): boolean {
  return state.inDoubt || !dequal(state.published.rings, revisions(plane, publishable(plane)));
}

function writeDueAt(plane: Plane): number {
  const state = load(plane);
  if (state.foreign || !isBehind(plane, state)) return Infinity;
  return state.writtenAt + Math.min(RETRY_MAX_MS, WRITE_GAP_MS * 2 ** state.failures);
}

export const publishJob: Job = {
  name: "publishing",
  repeats: true,
  dueAt(plane: Plane): number {
    const checkAt = load(plane).written > 0 ? (plane.memory(instance).dueCheckAt ?? 0) : Infinity;
    return Math.min(writeDueAt(plane), checkAt);
  },
  async run(plane: Plane): Promise<void> {
    try {
      const { checkedAt, dueCheckAt = 0 } = plane.memory(instance);
      if (checkedAt === undefined || dueCheckAt <= plane.now()) {
        await check(plane);
      }
      if (writeDueAt(plane) <= plane.now()) await write(plane);
    } catch (error) {
      if (writeDueAt(plane) === Infinity) return;
      update(plane, { writtenAt: plane.now(), failures: load(plane).failures + 1, error: messageOf(error) });
    }
  },
};

async function write(plane: Plane): Promise<void> {
  const rings = publishable(plane);
  const covered = revisions(plane, rings);
  // From the clock, so that versions still rise after the state is restored or rewound.
  const version = Math.max(load(plane).written + 1, Math.floor(plane.now()));
  update(plane, { written: version, writtenAt: plane.now(), inDoubt: true });
  const snapshot = await encodeSnapshot(
    version,
    await Promise.all(rings.map(encodedRing)),
    load(plane).reportGapMs,
  );
  await plane.env.RINGWAY_KV.put(SNAPSHOT_KEY, snapshot);
  update(plane, {
    published: { version, rings: covered },
    inDoubt: false,
    writtenAt: plane.now(),
    failures: 0,
    error: undefined,
  });
}

/** Compares KV with what was written: a late write may have replaced ours, or our state may be the older one. */
async function check(plane: Plane): Promise<void> {
  const memory = plane.memory(instance);
  memory.dueCheckAt = plane.now() + CHECK_EVERY_MS;
  const stored = await readStored(plane);
  memory.checkedAt = plane.now();

  const state = load(plane);
  if (stored && isNewerThanWritten(plane, stored)) {
    if (state.foreign?.version !== stored.version) update(plane, { foreign: { version: stored.version } });
  } else if (state.written === 0 || stored?.version === state.published.version) {
    if (state.repairs > 0) update(plane, { repairs: 0 });
  } else if (
    plane.now() - state.writtenAt >=
    REPAIR_AFTER_MS * 2 ** Math.min(state.repairs, REPAIR_DOUBLINGS_MAX)
  ) {
    update(plane, { inDoubt: true, repairs: state.repairs + 1 });
  }
}

/** Each instance looks at KV once before its first change, since a rewind or a loss of state starts a new one. */
export async function lookAtKv(plane: Plane, mustKnow: boolean): Promise<void> {
  if (plane.memory(instance).checkedAt !== undefined) return;
  try {
    await check(plane);
  } catch (error) {
    // With state of our own a change is safe to take: it is not published until KV has been read.
    if (!mustKnow || load(plane).written > 0) return;
    throw new Problem(
      "unavailable",
      `KV cannot be read (${messageOf(error)}), so it may hold rings that a change would overwrite.`,
    );
  }
}

export function isNewerThanWritten(plane: Plane, stored: Stored): boolean {
  return stored.version > load(plane).written;
}

export function isForeign(plane: Plane): boolean {
  return load(plane).foreign !== undefined;
}

export function refuseIfForeign(plane: Plane): void {
  if (isForeign(plane)) throw new Problem("foreign_snapshot", FOREIGN);
}

/** From now on this state is the truth, and its snapshots outrank whatever `stored` and any router hold. */
export function supersede(plane: Plane, stored: Stored | undefined): void {
  const state = load(plane);
  const written = Math.max(state.written, state.foreign?.version ?? 0, stored?.version ?? 0);
  update(plane, { written, foreign: undefined, inDoubt: true });
}

export function publishReportGap(plane: Plane, reportGapMs: number): void {
  update(plane, { reportGapMs, inDoubt: true });
}

export function publishing(plane: Plane): Publishing {
  const state = load(plane);
  const snapshotVersion = state.published.version || null;
  if (state.foreign) return { state: "blocked", error: FOREIGN, snapshotVersion };
  if (!isBehind(plane, state)) return { state: "current", snapshotVersion };
  return { state: state.failures > 0 ? "failing" : "pending", error: state.error, snapshotVersion };
}

/** The ring's version in the last snapshot that KV confirmed. Routers may not have seen it yet. */
export function publishedVersion(plane: Plane, name: string): number | null {
  return load(plane).published.rings.find((ring) => ring.name === name)?.version ?? null;
}
