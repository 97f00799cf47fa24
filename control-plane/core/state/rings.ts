import type { Layout } from "../../../ring/build/layout.ts";
import type { ObjectStorage } from "../platform.ts";
import { Problem } from "../problem.ts";
import { snapshotBytes } from "../publish/publication.ts";
import type { Blobs } from "./blobs.ts";
import { format1Record, fromFormat1 } from "./format-1.ts";
import { Garbage } from "./garbage.ts";
import { trimHistory } from "./history.ts";
import { LayoutStore } from "./layouts.ts";
import {
  type HistoryEntry,
  type LayoutParts,
  partIds,
  partsOf,
  type RingRecord,
  STATE_FORMAT,
} from "./record.ts";
import { newRing, type RingState, withAddressesApart } from "./ring-state.ts";

const INDEX_KEY = "rings";

interface Index {
  readonly format: number;
  readonly names: string[];
}

/** One version of a ring, to be stored. */
export interface Version {
  readonly name: string;
  readonly version: number;
  readonly live?: RingState;
  readonly deleted?: { readonly ring: RingState; readonly holdsRoutes: boolean };
  /** Absent for a version that history leaves out. */
  readonly entry?: Omit<HistoryEntry, "version" | "layout">;
  /** Takes the place of the ring's history so far. Its parts must be in storage. */
  readonly history?: readonly HistoryEntry[];
}

/** Every ring and its history. Writes belong inside `Plane.transaction`. */
export class Rings {
  /** Counts writes, so that a failed transaction can tell whether memory has run ahead of storage. */
  saves = 0;
  readonly garbage: Garbage;
  readonly #kv: ObjectStorage["kv"];
  readonly #blobs: Blobs;
  readonly #layouts: LayoutStore;
  readonly #records = new Map<string, RingRecord>();
  readonly #states = new Map<string, RingState>();

  constructor(storage: ObjectStorage, blobs: Blobs) {
    this.#kv = storage.kv;
    this.#blobs = blobs;
    this.#layouts = new LayoutStore(blobs);
    this.garbage = new Garbage(storage, blobs);
    if (this.#index().format === 1) storage.transactionSync(() => this.#migrate());
    this.reload();
  }

  reload(): void {
    const { format, names } = this.#index();
    if (format !== STATE_FORMAT)
      throw new Error(`the stored state has format ${format}, from a later release`);
    this.#states.clear();
    this.#records.clear();
    for (const name of names) {
      const record = this.#blobs.getJson<RingRecord>(`ring/${name}`);
      if (!record) throw new Error(`the stored state lacks ring ${name}`);
      this.#records.set(name, record);
    }
  }

  /** Deleted rings too. */
  records(): RingRecord[] {
    return [...this.#records.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  record(name: string): RingRecord | undefined {
    return this.#records.get(name);
  }

  all(): RingState[] {
    return this.records().flatMap(({ name }) => this.get(name) ?? []);
  }

  get(name: string): RingState | undefined {
    return this.#records.get(name)?.live && this.lastLive(name);
  }

  /** The ring, or if it is a deleted store, the ring as it last was, with nothing pending. */
  lastLive(name: string): RingState | undefined {
    const record = this.#records.get(name);
    const state = this.#states.get(name) ?? (record && this.stateOf(record));
    if (state) this.#states.set(name, state);
    return state;
  }

  /** The deleted stores whose routes are kept from other rings. */
  closed(): RingState[] {
    return this.records().flatMap(({ name, deleted }) => (deleted?.holdsRoutes && this.lastLive(name)) || []);
  }

  require(name: string): RingState {
    const { version } = this.requireRecord(name);
    const ring = this.get(name);
    if (!ring)
      throw new Problem(
        "ring_not_found",
        `Ring "${name}" was deleted in version ${version}. A rollback can bring it back.`,
      );
    return ring;
  }

  requireRecord(name: string): RingRecord {
    const record = this.#records.get(name);
    if (!record) throw new Problem("ring_not_found", `There is no ring named "${name}".`);
    return record;
  }

  /** As `lastLive`, for a record that need not be stored here. */
  stateOf({ name, version, live, deleted }: RingRecord): RingState | undefined {
    const placed = live ?? deleted;
    if (!placed) return undefined;
    const { lastHolders, formerAddresses } = placed;
    const ring = { ...newRing(name, version, this.load(placed.layout)), lastHolders, formerAddresses };
    if (!live) return ring;
    const pending = live.pending.map((change) =>
      change.kind === "layout" ? { ...change, layout: this.load(change.layout) } : change,
    );
    return withAddressesApart({ ...ring, pending, failing: live.failing });
  }

  load(parts: LayoutParts): Layout {
    return this.#layouts.load(parts);
  }

  isStore(parts: LayoutParts): boolean {
    return this.#layouts.isStore(parts);
  }

  nextVersion(name: string): number {
    return (this.#records.get(name)?.version ?? 0) + 1;
  }

  /** Tells routers which shards fail their health checks. That makes no version. */
  markFailing(ring: RingState, failing: readonly string[]): void {
    this.save({ name: ring.name, version: ring.version, live: { ...ring, failing } });
  }

  /** For `Changes.commit` alone, which has the gate before it. */
  save({ name, version, live, deleted, entry, history: given }: Version): void {
    const previous = this.#records.get(name);
    const existing = partIds(previous);
    for (const { id } of given?.flatMap(({ layout }) => partsOf(layout)) ?? []) {
      this.garbage.keep(id);
      existing.add(id);
    }
    const placed = (ring: RingState): Omit<NonNullable<RingRecord["deleted"]>, "holdsRoutes"> => ({
      layout: this.#layouts.save(ring.layout, existing),
      lastHolders: [...ring.lastHolders],
      formerAddresses: [...ring.formerAddresses],
      snapshotBytes: deleted?.holdsRoutes === false ? 0 : snapshotBytes(ring),
    });
    const record: RingRecord = {
      name,
      version,
      live: live && {
        ...placed(live),
        pending: live.pending.map((change) =>
          change.kind === "layout"
            ? { ...change, layout: this.#layouts.save(change.layout, existing) }
            : change,
        ),
        failing: [...live.failing],
        revision: crypto.randomUUID(),
      },
      deleted: deleted && { ...placed(deleted.ring), holdsRoutes: deleted.holdsRoutes },
      history: [...(given ?? previous?.history ?? [])],
    };
    if (entry) record.history.push({ version, ...entry, layout: record.live?.layout });

    this.#write(name, record);
    for (const [other, trimmed] of trimHistory(this.records())) this.#write(other, trimmed);
    if (live) this.#states.set(name, live);
    else this.#states.delete(name);
  }

  #index(): Index {
    return this.#kv.get<Index>(INDEX_KEY) ?? { format: STATE_FORMAT, names: [] };
  }

  #migrate(): void {
    const { names } = this.#index();
    for (const key of names.map((name) => `ring/${name}`))
      this.#blobs.putJson(
        key,
        fromFormat1(format1Record.parse(this.#blobs.getJson(key)), (parts) => this.isStore(parts)),
      );
    this.#kv.put(INDEX_KEY, { format: STATE_FORMAT, names } satisfies Index);
  }

  #write(name: string, record: RingRecord | undefined): void {
    this.saves++;
    const previous = this.#records.get(name);
    if (record) {
      this.#blobs.putJson(`ring/${name}`, record);
      this.#records.set(name, record);
    } else {
      this.#blobs.delete(`ring/${name}`);
      this.#records.delete(name);
      this.#states.delete(name);
    }
    if (!previous || !record) {
      this.#kv.put(INDEX_KEY, { format: STATE_FORMAT, names: [...this.#records.keys()] } satisfies Index);
    }
    const needed = partIds(record);
    for (const id of partIds(previous)) if (!needed.has(id)) this.garbage.discard(id);
  }
}
