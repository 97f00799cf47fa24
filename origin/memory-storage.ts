import type { Position } from "../protocol/handoff.ts";
import { firstNot } from "../ring/search.ts";
import { comparePositions, type Storage, type StoredRecord } from "./storage.ts";

/** The storage interface at its plainest, for tests. Nothing in it survives the process. */
export class MemoryStorage implements Storage {
  readonly records: StoredRecord[] = [];
  readonly state = new Map<string, string>();

  get(position: Position): StoredRecord | undefined {
    const record = this.records[indexOf(this.records, position)];
    return record && comparePositions(record, position) === 0 ? record : undefined;
  }

  scan(start: number, end: number, after: Position | undefined, limit: number): StoredRecord[] {
    const first = firstNot(
      this.records,
      (record) => record.hash < start || (after !== undefined && comparePositions(record, after) <= 0),
    );
    return this.records.slice(first, first + limit).filter((record) => record.hash <= end);
  }

  put(records: readonly StoredRecord[]): void {
    for (const record of records) {
      const held = this.get(record);
      if (!held || held.stamp <= record.stamp)
        this.records.splice(indexOf(this.records, record), held ? 1 : 0, record);
    }
  }

  remove(positions: readonly Position[]): void {
    for (const position of positions)
      if (this.get(position)) this.records.splice(indexOf(this.records, position), 1);
  }

  loadState(only?: string): Map<string, string> {
    if (only === undefined) return new Map(this.state);
    const value = this.state.get(only);
    return new Map(value === undefined ? [] : [[only, value]]);
  }

  saveState(changes: ReadonlyMap<string, string | null>): void {
    for (const [name, value] of changes) {
      if (value === null) this.state.delete(name);
      else this.state.set(name, value);
    }
  }
}

function indexOf(records: readonly StoredRecord[], position: Position): number {
  return firstNot(records, (record) => comparePositions(record, position) < 0);
}
