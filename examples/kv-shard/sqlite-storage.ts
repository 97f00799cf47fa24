import type { Position, Storage, StoredRecord } from "../../origin/index.ts";

/** The part of a Durable Object's storage that this uses. */
export interface Sqlite {
  readonly sql: { exec<Row>(query: string, ...values: unknown[]): Iterable<Row> & { raw(): Iterable<Row> } };
  transactionSync(work: () => void): void;
}

type Row = [hash: number, key: string, id: string, stamp: string, value: ArrayBuffer | null];

const SCAN_BYTES = 1024 * 1024;
const SELECT = "SELECT hash, key, id, stamp, value FROM records";

/** The kit's storage on SQLite. The runtime holds back every answer until the writes before it are durable. */
export class SqliteStorage implements Storage {
  private readonly database: Sqlite;

  constructor(database: Sqlite) {
    this.database = database;
    database.sql.exec(`
      CREATE TABLE IF NOT EXISTS records (
        hash INTEGER NOT NULL, key TEXT NOT NULL, id TEXT NOT NULL, stamp TEXT NOT NULL, value BLOB,
        PRIMARY KEY (hash, key, id)
      );
      CREATE TABLE IF NOT EXISTS kit (name TEXT PRIMARY KEY, value TEXT NOT NULL)`);
  }

  get({ hash, key, id }: Position): StoredRecord | undefined {
    return this.select(`${SELECT} WHERE hash = ? AND key = ? AND id = ?`, hash, key, id)[0];
  }

  scan(start: number, end: number, after: Position | undefined, limit: number): StoredRecord[] {
    const order = "hash <= ? ORDER BY hash, key, id LIMIT ?";
    return after && after.hash >= start
      ? this.select(
          `${SELECT} WHERE (hash, key, id) > (?, ?, ?) AND ${order}`,
          after.hash,
          after.key,
          after.id,
          end,
          limit,
        )
      : this.select(`${SELECT} WHERE hash >= ? AND ${order}`, start, end, limit);
  }

  put(records: readonly StoredRecord[]): void {
    const upsert = `INSERT INTO records VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
      SET stamp = excluded.stamp, value = excluded.value WHERE excluded.stamp >= stamp`;
    for (const { hash, key, id, stamp, value } of records)
      this.database.sql.exec(upsert, hash, key, id, stamp, value);
  }

  remove(positions: readonly Position[]): void {
    for (const { hash, key, id } of positions) {
      this.database.sql.exec("DELETE FROM records WHERE hash = ? AND key = ? AND id = ?", hash, key, id);
    }
  }

  loadState(): [string, string][] {
    return [...this.database.sql.exec<[string, string]>("SELECT name, value FROM kit").raw()];
  }

  saveState(changes: ReadonlyMap<string, string | null>): void {
    const { sql } = this.database;
    this.database.transactionSync(() => {
      for (const [name, value] of changes) {
        if (value === null) sql.exec("DELETE FROM kit WHERE name = ?", name);
        else sql.exec("INSERT OR REPLACE INTO kit VALUES (?, ?)", name, value);
      }
    });
  }

  /** Stops early among large values, so that a page always fits in memory. */
  private select(query: string, ...values: unknown[]): StoredRecord[] {
    const records: StoredRecord[] = [];
    let bytes = 0;
    for (const [hash, key, id, stamp, value] of this.database.sql.exec<Row>(query, ...values).raw()) {
      records.push({ hash, key, id, stamp, value: value && new Uint8Array(value) });
      bytes += value?.byteLength ?? 0;
      if (bytes >= SCAN_BYTES) break;
    }
    return records;
  }
}
