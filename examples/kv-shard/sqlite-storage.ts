import type { Position, Storage, StoredRecord } from "../../origin/index.ts";

/** The part of a Durable Object's storage that this uses. */
export interface Sqlite {
  readonly sql: { exec<Row>(query: string, ...values: unknown[]): Iterable<Row> & { raw(): Iterable<Row> } };
  transactionSync(work: () => void): void;
}

type Row = [hash: number, key: string, id: string, stamp: string, value: ArrayBuffer | null];

const SCAN_BYTES = 1024 * 1024;
const SELECT = "SELECT hash, key, id, stamp, value FROM records";
const SELECT_BARE = "SELECT hash, key, id, '', NULL FROM records";
// A row's number begins with its hash, so a slot's rows lie together on disk, to be read and deleted in one pass.
const UPSERT = `
  INSERT INTO records (rowid, hash, key, id, stamp, value) VALUES (
    coalesce((SELECT max(rowid) + 1 FROM records WHERE rowid >= ?1 << 31 AND rowid <= (?1 << 31) + 0x7fffffff), ?1 << 31),
    ?1, ?2, ?3, ?4, ?5
  ) ON CONFLICT (hash, key, id) DO UPDATE SET stamp = ?4, value = ?5 WHERE ?4 >= stamp`;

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

  scan(start: number, end: number, after: Position | undefined, limit: number, bare = false): StoredRecord[] {
    const select = bare ? SELECT_BARE : SELECT;
    const order = "hash <= ? ORDER BY hash, key, id LIMIT ?";
    return after && after.hash >= start
      ? this.select(
          `${select} WHERE (hash, key, id) > (?, ?, ?) AND ${order}`,
          after.hash,
          after.key,
          after.id,
          end,
          limit,
        )
      : this.select(`${select} WHERE hash >= ? AND ${order}`, start, end, limit);
  }

  put(records: readonly StoredRecord[]): void {
    for (const { hash, key, id, stamp, value } of records)
      this.database.sql.exec(UPSERT, hash, key, id, stamp, value);
  }

  remove(positions: readonly Position[]): void {
    for (const { hash, key, id } of positions) {
      this.database.sql.exec("DELETE FROM records WHERE hash = ? AND key = ? AND id = ?", hash, key, id);
    }
  }

  loadState(only?: string): [string, string][] {
    const { sql } = this.database;
    const rows =
      only === undefined
        ? sql.exec<[string, string]>("SELECT name, value FROM kit")
        : sql.exec<[string, string]>("SELECT name, value FROM kit WHERE name = ?", only);
    return [...rows.raw()];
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
