import type { Layout } from "../../../ring/build/layout.ts";
import type { ObjectStorage } from "../platform.ts";
import { Problem } from "../problem.ts";
import { snapshotBytes } from "../publish/publication.ts";
import type { Blobs } from "./blobs.ts";
import { Garbage } from "./garbage.ts";
import { trimHistory } from "./history.ts";
import { LayoutStore } from "./layouts.ts";
import { type LayoutParts, partIds, type RingRecord, STATE_FORMAT } from "./record.ts";
import type { Event, RingState } from "./ring-state.ts";

const INDEX_KEY = "rings";

interface Index {
  readonly format: number;
  readonly names: string[];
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
    this.reload();
  }

  reload(): void {
    const { format, names } = this.#kv.get<Index>(INDEX_KEY) ?? { format: STATE_FORMAT, names: [] };
    if (format !== STATE_FORMAT)
      throw new Error(`the stored state has format ${format}, from a later release`);
    this.#states.clear();
    this.#records.clear();
    for (const name of names) this.#records.set(name, this.#blobs.getJson(`ring/${name}`)!);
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
    const record = this.#records.get(name);
    if (!record?.live) return undefined;
    const state = this.#states.get(name) ?? this.stateOf(record);
    this.#states.set(name, state);
    return state;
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

  /** Loads a record that is live, stored here or not. */
  stateOf({ name, version, live }: RingRecord): RingState {
    const { layout, staged, pinMoves, released, failing } = live!;
    const loaded = staged && { ...staged, layout: this.load(staged.layout) };
    return { name, version, layout: this.load(layout), staged: loaded, pinMoves, released, failing };
  }

  load(parts: LayoutParts): Layout {
    return this.#layouts.load(parts);
  }

  nextVersion(name: string): number {
    return (this.#records.get(name)?.version ?? 0) + 1;
  }

  /** With no event the save stays out of history: a health verdict, or one batch of a handoff. */
  save(state: RingState, event?: Event): void {
    const { name, version, staged } = state;
    const previous = this.#records.get(name);
    const existing = partIds(previous);
    const layout = this.#layouts.save(state.layout, existing);
    const live = {
      layout,
      staged: staged && { ...staged, layout: this.#layouts.save(staged.layout, existing) },
      pinMoves: [...state.pinMoves],
      released: [...state.released],
      failing: [...state.failing],
      revision: crypto.randomUUID(),
      snapshotBytes: snapshotBytes(state),
    };
    const history = [...(previous?.history ?? []), ...(event ? [{ version, ...event, layout }] : [])];
    this.put({ name, version, live, history });
    this.#states.set(name, state);
  }

  /** Its history stays, so that a rollback can bring it back. */
  delete(name: string, event: Event): void {
    const version = this.nextVersion(name);
    this.put({ name, version, history: [...this.#records.get(name)!.history, { version, ...event }] });
  }

  /** The record's parts must be in storage. */
  put(record: RingRecord): void {
    this.#states.delete(record.name);
    this.#write(record.name, record);
    for (const [name, trimmed] of trimHistory(this.records())) this.#write(name, trimmed);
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
    }
    if (!previous || !record) {
      this.#kv.put(INDEX_KEY, { format: STATE_FORMAT, names: [...this.#records.keys()] } satisfies Index);
    }
    const needed = partIds(record);
    for (const id of partIds(previous)) if (!needed.has(id)) this.garbage.discard(id);
  }
}
