// All that the engine needs of a database. Each dialect implements this, and decides nothing.
import type { Entries } from "../origin/ownership/claim.ts";
import type { Place } from "../origin/scope.ts";
import type { Span } from "../protocol/handoff.ts";
import type { Schema } from "./schema.ts";
import type { Shape } from "./shape.ts";

export interface Database {
  readonly store: Store;
  readonly keys: Keys;
  /** The application's tables as they are now, with a fence on any that are new. */
  tables(): Promise<Tables>;
  /** Runs `work` while no other process of the shard runs any. */
  inTurn<Result>(work: () => Promise<Result>): Promise<Result>;
  /** The same for work on rows, which may take long. False if another kept it waiting for `waitMs`. */
  withWriters(waitMs: number, work: (writers: Writers) => Promise<void>): Promise<boolean>;
  /** Drops what has been kept long enough. */
  expire(): Promise<void>;
  /** Rises with the application's writes, whoever makes them. */
  countWrites(): Promise<string>;
}

/** The kit's entries, and the processes that share them. */
export interface Store {
  /** Called when another process has saved, or may have. */
  onChange: () => void;
  /** Called when a connection ends, after which the address may lead to another database. */
  onDisconnect: () => void;
  /** Changes whenever the database may have been replaced. */
  instance(): Promise<string>;
  /** The entries saved since a revision. Undefined if that is no longer known. */
  read(after: number): Promise<Reading | undefined>;
  /**
   * Makes the next revision. False, with nothing saved, unless the store is still as `last` found it.
   * One that is not durable may be lost with all that was written after it, but only as the instance changes.
   */
  save(last: Pick<Reading, "instance" | "revision">, entries: Entries, isDurable: boolean): Promise<boolean>;
  /** Also shows that the process is alive. `null` says that it has stopped. */
  report(process: string, report: Report | null): Promise<void>;
  /** Of the other processes that have reported in that time. */
  reports(process: string, withinMs: number): Promise<Report[]>;
}

export interface Reading {
  readonly instance: string;
  readonly revision: number;
  readonly entries: Entries;
}

/** What one process tells the others of itself. */
export interface Report {
  readonly revision: number;
  /** How long its oldest write to a key that is moving has run. */
  readonly writingMs?: number;
  /** It still sends an answer for a key that has left. */
  readonly isStreaming?: boolean;
}

/** What the fence goes by. docs/formats.md explains each. */
export type KeyState =
  "new" | "held" | "guest" | "stray" | "leaving" | "arriving" | "leftover" | "spare" | "copied" | "left";

export interface Key extends Place {
  readonly state: KeyState;
}

export interface RecentKey {
  readonly key: string;
  readonly ageMs: number;
}

/** Spans, less the keys that are pinned elsewhere. */
export interface Extent {
  readonly spans: readonly Span[];
  readonly except: readonly string[];
}

export interface KeyFilter {
  readonly states: readonly KeyState[];
  readonly keys?: readonly string[];
  readonly within?: Extent;
  /** Lists in the order of keys, from after this one. `null` is the start. */
  readonly after?: string | null;
  /** Since the application made it. One that was here before the fence is older than any. */
  readonly ageMsMax?: number;
  readonly ageMsMin?: number;
}

export interface KeyChange {
  readonly from: readonly KeyState[];
  readonly to: KeyState;
  /** Also makes those that the database has never seen. */
  readonly adds?: boolean;
  /** Where the key is instead, for the fence's message. */
  readonly shard?: string;
  /** Throws `PhaseChanged`, and does nothing, unless the stored phase is still this one. */
  readonly phase?: string;
}

export class PhaseChanged extends Error {
  override readonly message = "the move has ended, or another has begun";
}

/** How far a receiver has got: it has the keys up to `place`, with their changes up to `moment`. */
export interface Cursor {
  readonly place: number;
  readonly moment: string;
}

/** Every key that has had a row here, and its state. */
export interface Keys {
  list(filter: KeyFilter, limit: number): Promise<Key[]>;
  /** Those that the application has made in that time. Every write request asks this. */
  recent(ageMsMax: number): Promise<RecentKey[]>;
  count(filter: KeyFilter): Promise<number>;
  /** Gives those that it changed. */
  change(keys: readonly Place[], change: KeyChange): Promise<string[]>;
  /** With `to` null, forgets them. */
  changeAll(
    filter: KeyFilter,
    to: KeyState | null,
    terms?: Pick<KeyChange, "shard" | "phase">,
  ): Promise<void>;
  /** Makes up to `limit` keys `leaving`, in that phase only, and gives the leaving keys after a place. */
  admit(filter: KeyFilter, phase: string, after: number, limit: number): Promise<Cursor & { keys: Place[] }>;
  /** The open transactions that may have written to these keys under an earlier state. */
  openWrites(keys: readonly string[]): Promise<string[]>;
  /** The open transactions that have written to a leaving key. */
  openMovingWrites(): Promise<string[]>;
  /** For a pause that is stored: true once all of those have ended. */
  outlastMovingWrites(waitMs: number): Promise<boolean>;
  /** Those of the guests that have been written to in that time. */
  written(keys: readonly string[], withinMs: number): Promise<string[]>;
  /** Empties the change log of the keys that are no longer logged. */
  forgetChanges(): Promise<void>;
}

/** Bytes in the dialect's own format. Each part must be read to its end before the next. */
export type Parts = AsyncIterable<AsyncIterable<Uint8Array>>;

export interface Size {
  readonly records: number;
  readonly bytes: number;
  readonly isSampled: boolean;
}

export interface Scanned {
  /** The rows read, by key. */
  readonly counts: ReadonlyMap<string, number>;
  readonly table: string;
  readonly next?: string;
}

/** The application's tables, as they were at one time. */
export interface Tables {
  readonly schema: Schema;
  readonly shape: Shape;
  /** Changes with any migration, also one that leaves the shape as it was. */
  readonly stamp: string;
  /** By table or partition. It changes when rows may have come in without passing the fence. */
  readonly fences: Readonly<Record<string, string>>;
  readonly database: string;
  readonly idBlock: number | undefined;
  warnings(): Promise<string[]>;
  isCurrent(): Promise<boolean>;
  /** Those of the keys that have rows. */
  present(keys: readonly string[]): Promise<string[]>;
  /** Estimates what is beyond `recordsMax` in a table. */
  measure(keys: readonly string[], recordsMax: number): Promise<Size>;
  /** Reads one more stretch of these, named as in `fences`, and adds the keys that it finds. */
  scan(tables: readonly string[], cursor?: string): Promise<Scanned>;
  /** All rows of the keys, as they were at one moment. */
  readRows(keys: readonly string[]): Parts;
  /** The rows of leaving keys that have changed since. */
  readChanges(cursor: Cursor): Parts;
}

/** Each can be used beside the others. */
export type Writers = readonly [Writer, ...Writer[]];

/** Changes rows past the fence, and fires none of the application's triggers. */
export interface Writer {
  /** Gives the number of rows. */
  writeRows(tables: Tables, keys: readonly string[], parts: Parts): Promise<number>;
  writeChanges(tables: Tables, parts: Parts): Promise<Merge>;
  /** Deletes the keys' rows, or with `forMs` as many as it can in about that time. True once none is left. */
  remove(tables: Tables, keys: readonly string[], terms: Removal): Promise<boolean>;
}

export interface Merge {
  /** When the source read the changes. */
  readonly moment: string;
  readonly records: number;
  /** If there are any, nothing was changed, and these keys must be copied anew. */
  readonly unmerged: readonly string[];
}

export interface Removal {
  readonly archives: boolean;
  readonly forMs?: number;
}
