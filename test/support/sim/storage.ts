import type { ObjectStorage } from "../../../control-plane/core/platform.ts";

const ROW_BYTES_MAX = 2_000_000;
const ALARM = "\0alarm";

export type Bookmark = ReadonlyMap<string, unknown>;

/** A Durable Object's database, alarm included. Writes are undone by a crash until they are confirmed. */
export class Storage implements ObjectStorage {
  /** Rows written or deleted, as billed. */
  writes = 0;
  #rows = new Map<string, unknown>();
  #undo: [key: string, before: unknown][] = [];
  /** Writes with no `await` between them are kept or lost together. These are where each such run starts. */
  #batches: number[] = [];
  #isBatchOpen = false;

  readonly kv: ObjectStorage["kv"] = {
    get: <Value>(key: string) => structuredClone(this.#rows.get(key)) as Value | undefined,
    put: (key, value) => {
      if (value instanceof Uint8Array && value.buffer.byteLength > ROW_BYTES_MAX)
        throw new Error("string or blob too big: SQLITE_TOOBIG");
      this.#write(key, structuredClone(value));
    },
    delete: (key) => {
      if (!this.#rows.has(key)) return false;
      this.#write(key, undefined);
      return true;
    },
    list: <Value>({ prefix, limit }: { prefix: string; limit?: number }) =>
      [...this.#rows.keys()]
        .filter((key) => key !== ALARM && key.startsWith(prefix))
        .sort()
        .slice(0, limit)
        .map((key): [string, Value] => [key, this.kv.get(key)!]),
  };

  transactionSync<Result>(run: () => Result) {
    const start = this.#undo.length;
    try {
      return run();
    } catch (error) {
      this.#undoTo(start);
      throw error;
    }
  }

  async setAlarm(at: number | undefined) {
    this.#write(ALARM, at && Math.floor(at));
  }

  get alarm() {
    return this.#rows.get(ALARM) as number | undefined;
  }

  get rowCount() {
    return this.#rows.size;
  }

  confirm() {
    this.#undo = [];
    this.#batches = [];
    this.#isBatchOpen = false;
  }

  /** `kept` is the part of the unconfirmed batches, from 0 to 1, that reached the disk all the same. */
  loseUnconfirmed(kept: number) {
    this.#undoTo(this.#batches[Math.round(kept * this.#batches.length)] ?? this.#undo.length);
    this.confirm();
  }

  bookmark(): Bookmark {
    return new Map(this.#rows);
  }

  rewind(bookmark: Bookmark) {
    this.#rows = new Map(bookmark);
    this.confirm();
  }

  #write(key: string, value: unknown) {
    if (!this.#isBatchOpen) {
      this.#isBatchOpen = true;
      this.#batches.push(this.#undo.length);
      queueMicrotask(() => {
        this.#isBatchOpen = false;
      });
    }
    this.writes++;
    this.#undo.push([key, this.#rows.get(key)]);
    this.#set(key, value);
  }

  #undoTo(length: number) {
    for (const [key, before] of this.#undo.splice(length).reverse()) this.#set(key, before);
    this.#batches = this.#batches.filter((start) => start <= length);
  }

  #set(key: string, value: unknown) {
    if (value === undefined) this.#rows.delete(key);
    else this.#rows.set(key, value);
  }
}
