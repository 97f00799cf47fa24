// Keeps KV equal to storage: one write in flight, at most one a second, repeated until it lands.
import { dequal } from "dequal/lite";
import { SNAPSHOT_KEY } from "../../../protocol/names.ts";
import { encodeSnapshot } from "../../../ring/build/snapshot.ts";
import type { Hooks } from "../hooks.ts";
import type { Plane } from "../plane.ts";
import { messageOf, Problem } from "../problem.ts";
import type { Job } from "../scheduler.ts";
import type { RingState } from "../state/ring-state.ts";
import { encodedClosedRing, encodedRing } from "./publication.ts";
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

interface Listed {
  readonly ring: RingState;
  readonly revision: string;
}

/** In place of a revision, for a ring that is listed only to keep its routes from other rings. */
const CLOSED = "closed";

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

export class Publisher implements Job {
  readonly name = "publishing";
  readonly repeats = true;
  readonly runsWhileForeign = true;
  readonly #plane: Plane;
  readonly #hooks: readonly Hooks[];
  #hasChecked = false;
  #checkAt = 0;

  constructor(plane: Plane, hooks: readonly Hooks[]) {
    this.#plane = plane;
    this.#hooks = hooks;
  }

  dueAt(): number {
    return Math.min(this.#writeDueAt(), this.#state.written > 0 ? this.#checkAt : Infinity);
  }

  async run(): Promise<void> {
    const plane = this.#plane;
    try {
      if (!this.#hasChecked || this.#checkAt <= plane.now()) await this.#check();
      if (this.#writeDueAt() <= plane.now()) await this.#write();
    } catch (error) {
      if (this.#writeDueAt() === Infinity) console.warn(`KV could not be checked: ${messageOf(error)}`);
      else
        this.#update({ writtenAt: plane.now(), failures: this.#state.failures + 1, error: messageOf(error) });
    }
  }

  /** Each instance looks at KV once before its first change, since a rewind or a loss of state starts a new one. */
  async lookAtKv(mustKnow: boolean): Promise<void> {
    if (this.#hasChecked) return;
    try {
      await this.#check();
    } catch (error) {
      // With state of our own a change is safe to take: it is not published until KV has been read.
      if (!mustKnow || this.#state.written > 0) return;
      throw new Problem(
        "unavailable",
        `KV cannot be read (${messageOf(error)}), so it may hold rings that a change would overwrite.`,
      );
    }
  }

  isNewerThanWritten(stored: Stored): boolean {
    return stored.version > this.#state.written;
  }

  isForeign(): boolean {
    return this.#state.foreign !== undefined;
  }

  refuseIfForeign(): void {
    if (this.isForeign()) throw new Problem("foreign_snapshot", FOREIGN);
  }

  /** From now on this state is the truth, and its snapshots outrank whatever `stored` and any router hold. */
  supersede(stored: Stored | undefined): void {
    const state = this.#state;
    const written = Math.max(state.written, state.foreign?.version ?? 0, stored?.version ?? 0);
    this.#update({ written, foreign: undefined, inDoubt: true });
  }

  publishReportGap(reportGapMs: number): void {
    this.#update({ reportGapMs, inDoubt: true });
  }

  publishing(): Publishing {
    const state = this.#state;
    const snapshotVersion = state.published.version || null;
    if (state.foreign) return { state: "blocked", error: FOREIGN, snapshotVersion };
    if (!this.#isBehind(state)) return { state: "current", snapshotVersion };
    return { state: state.failures > 0 ? "failing" : "pending", error: state.error, snapshotVersion };
  }

  /** The ring's version in the last snapshot that KV confirmed. Routers may not have seen it yet. */
  publishedVersion(name: string): number | null {
    const ring = this.#state.published.rings.find((each) => each.name === name);
    return ring && ring.revision !== CLOSED ? ring.version : null;
  }

  get #state(): PublisherState {
    return this.#plane.storage.kv.get(STATE_KEY) ?? UNPUBLISHED;
  }

  #update(patch: Partial<PublisherState>): void {
    this.#plane.storage.kv.put(STATE_KEY, { ...this.#state, ...patch });
  }

  /** Closed rings come first, because routers give a route that is listed twice to the later ring. */
  #listed({ published }: PublisherState): Listed[] {
    const { rings } = this.#plane;
    const closed = rings.closed().map((ring) => ({ ring, revision: CLOSED }));
    const open: Listed[] = [];
    for (const { name, live } of rings.records()) {
      const ring = rings.get(name);
      if (!ring || !live) continue;
      if (!this.#hooks.some((hooks) => hooks.holdsBack?.(ring))) open.push({ ring, revision: live.revision });
      // Left out, a store that comes back or starts afresh would lose its routes to another ring meanwhile.
      else if (published.rings.some((each) => each.name === name)) closed.push({ ring, revision: CLOSED });
    }
    return [...closed, ...open];
  }

  #isBehind(state: PublisherState): boolean {
    return state.inDoubt || !dequal(state.published.rings, this.#listed(state).map(asPublished));
  }

  #writeDueAt(): number {
    const state = this.#state;
    if (state.foreign || !this.#isBehind(state)) return Infinity;
    return state.writtenAt + Math.min(RETRY_MAX_MS, WRITE_GAP_MS * 2 ** state.failures);
  }

  async #write(): Promise<void> {
    const plane = this.#plane;
    const listed = this.#listed(this.#state);
    // From the clock, so that versions still rise after the state is restored or rewound.
    const version = Math.max(this.#state.written + 1, Math.floor(plane.now()));
    this.#update({ written: version, writtenAt: plane.now(), inDoubt: true });
    const rings = await Promise.all(
      listed.map(({ ring, revision }) => (revision === CLOSED ? encodedClosedRing(ring) : encodedRing(ring))),
    );
    await plane.env.RINGWAY_KV.put(
      SNAPSHOT_KEY,
      await encodeSnapshot(version, rings, this.#state.reportGapMs),
    );
    this.#update({
      published: { version, rings: listed.map(asPublished) },
      inDoubt: false,
      writtenAt: plane.now(),
      failures: 0,
      error: undefined,
    });
  }

  /** Compares KV with what was written: a late write may have replaced ours, or our state may be the older one. */
  async #check(): Promise<void> {
    const plane = this.#plane;
    this.#checkAt = plane.now() + CHECK_EVERY_MS;
    const stored = await readStored(plane);
    this.#hasChecked = true;

    const state = this.#state;
    if (stored && this.isNewerThanWritten(stored)) {
      if (state.foreign?.version !== stored.version) this.#update({ foreign: { version: stored.version } });
    } else if (state.written === 0 || stored?.version === state.published.version) {
      if (state.repairs > 0) this.#update({ repairs: 0 });
    } else if (
      plane.now() - state.writtenAt >=
      REPAIR_AFTER_MS * 2 ** Math.min(state.repairs, REPAIR_DOUBLINGS_MAX)
    ) {
      this.#update({ inDoubt: true, repairs: state.repairs + 1 });
    }
  }
}

function asPublished({ ring: { name, version }, revision }: Listed): PublishedRing {
  return { name, version, revision };
}
