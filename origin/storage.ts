import type { Position } from "../protocol/handoff.ts";

/** The unit that the kit copies. A key may have one record, with the id "", or many. */
export interface StoredRecord extends Position {
  /** Orders the versions of a record, as text. May be "" on a ring with one replica. */
  readonly stamp: string;
  /** `null` is a tombstone. */
  readonly value: Uint8Array | null;
}

type Eventually<Value> = Value | Promise<Value>;

/** What the kit needs of a shard's storage. A write must be durable before the shard's next answer leaves. */
export interface Storage {
  get(position: Position): Eventually<StoredRecord | undefined>;
  /**
   * The first records after `after` whose hash lies from `start` to `end`, tombstones included, by hash and
   * then by the UTF-8 bytes of key and id. At most `limit`; fewer will do, but none means that none are left.
   * With `bare` the kit needs only positions, so stamps may be "" and values null.
   */
  scan(
    start: number,
    end: number,
    after: Position | undefined,
    limit: number,
    bare?: boolean,
  ): Eventually<StoredRecord[]>;
  /** Stores each record, unless the one in its place has a greater stamp. The two steps are atomic. */
  put(records: readonly StoredRecord[]): Eventually<void>;
  /** Leaves no tombstone. */
  remove(positions: readonly Position[]): Eventually<void>;
  /** The kit's own entries, by name. With `only`, which it asks for several times a second, the rest may be left out. */
  loadState(only?: string): Eventually<Iterable<readonly [string, string]>>;
  /** Makes all of the changes or none. `null` removes an entry. */
  saveState(changes: ReadonlyMap<string, string | null>): Eventually<void>;
}

export function comparePositions(left: Position, right: Position): number {
  return left.hash - right.hash || compareText(left.key, right.key) || compareText(left.id, right.id);
}

/** By code point, which is the order of UTF-8 bytes. `<` goes by UTF-16 units, and differs above U+FFFF. */
export function compareText(left: string, right: string): number {
  if (left === right) return 0;
  let at = 0;
  while (left[at] === right[at]) at++;
  return (left.codePointAt(at) ?? -1) - (right.codePointAt(at) ?? -1);
}

export function positionOf({ hash, key, id }: Position): Position {
  return { hash, key, id };
}

export function sizeOf({ key, id, value }: StoredRecord): number {
  return key.length + id.length + (value?.length ?? 0);
}
