// Checks that a shard's storage does what the kit counts on. It needs no test framework, so it runs in a Worker too.
import { dequal } from "dequal";
import { HASH_MAX, type Position } from "../protocol/handoff.ts";
import { comparePositions, positionOf, type Storage, type StoredRecord } from "./storage.ts";

export interface Subject {
  /** Empty. */
  readonly storage: Storage;
  /** The same data as a new process would find it. */
  reopen(): Storage | Promise<Storage>;
}

type Check = (subject: Subject) => Promise<void>;

const CHECKS: Record<string, Check> = {
  async "keeps bytes, empty values and tombstones apart"({ storage }) {
    const everyByte = Uint8Array.from({ length: 100_000 }, (_, i) => i);
    // The kit passes views into a larger buffer.
    const records = [everyByte, everyByte.subarray(7, 9), new Uint8Array(0), null].map((value, i) =>
      record(i, { value }),
    );
    await storage.put(records);
    expectRecords(await scanAll(storage), records);
    for (const one of records) expectRecords([await storage.get(positionOf(one))], [one]);
    expectEqual(await storage.get({ hash: 0, key: "k", id: "absent" }), undefined);
  },

  async "orders by unsigned hash, then by the UTF-8 bytes of key and id"({ storage }) {
    const texts = ["", " ", "%", "1", "10", "9", "A", "B", "a", "a ", "b", "é", "\uffee", "😀"];
    const records = [0, 2 ** 31 - 1, 2 ** 31, HASH_MAX].flatMap((hash) =>
      texts.flatMap((text) => [record(hash, { key: `k${text}` }), record(hash, { key: "j", id: text })]),
    );
    await storage.put(records.toReversed());
    expectRecords(await scanAll(storage, 0, HASH_MAX, 3), records.toSorted(comparePositions));
  },

  async "scans from start to end, both included, and after a position"({ storage }) {
    const records = [9, 10, 15, 20, 21].map((hash) => record(hash));
    await storage.put(records);
    expectRecords(await scanAll(storage, 10, 20), records.slice(1, 4));
    expectRecords(await scanAll(storage, 15, 15), [records[2]]);
    expectRecords(await scanAll(storage, 11, 14), []);
    expectEqual((await storage.scan(15, 15, undefined, 9, true)).map(positionOf), [positionOf(records[2]!)]);
    expectRecords(await storage.scan(10, 20, { hash: 15, key: "a", id: "absent" }, 1), [records[2]]);
  },

  async "takes and returns more records than fit in one statement"({ storage }) {
    const records = Array.from({ length: 2_500 }, (_, i) => record(i * 1_000));
    await storage.put(records);
    expectRecords(await scanAll(storage), records);
    await storage.remove(records.slice(1).map(positionOf));
    expectRecords(await scanAll(storage), [records[0]]);
  },

  async "keeps the greater stamp, and replaces an equal one"({ storage }) {
    const versions = ["2", "10", "2", "3", "29"].map((stamp, i) =>
      record(1, { stamp, value: i === 3 ? null : Uint8Array.of(i) }),
    );
    for (const [written, expected] of [0, 0, 2, 3, 3].entries()) {
      await storage.put([versions[written]!]);
      expectRecords(await scanAll(storage), [versions[expected]]);
    }
  },

  async "keeps the greatest stamp among writes that race"({ storage }) {
    const versions = [..."5917382640"].map((stamp) => record(1, { stamp }));
    await Promise.all(versions.map((version) => storage.put([version])));
    expectRecords(await scanAll(storage), [versions[1]]);
  },

  async "removes only the record named, leaving no tombstone"({ storage }) {
    const [kept, removed] = [record(1), record(1, { id: "x", stamp: "9" })];
    await storage.put([kept, removed]);
    await storage.remove([positionOf(removed), { hash: 2, key: "absent", id: "" }]);
    expectRecords(await scanAll(storage), [kept]);
  },

  async "keeps records and the kit's state, apart, across a restart"({ storage, reopen }) {
    const large = "é".repeat(300_000);
    await storage.put([record(1), record(2)]);
    await storage.remove([positionOf(record(2))]);
    await storage.saveState(new Map(Object.entries({ a: "1", b: "2", c: large })));
    await storage.saveState(new Map(Object.entries({ a: null, b: "3", absent: null })));
    const reopened = await reopen();
    expectEqual(Object.fromEntries(await reopened.loadState()), { b: "3", c: large });
    expectEqual(new Map(await reopened.loadState("b")).get("b"), "3");
    expectRecords(await scanAll(reopened), [record(1)]);
  },
};

/** Runs every check, each on a fresh subject. Rejects with an error that names all that failed. */
export async function checkStorage(create: () => Subject | Promise<Subject>): Promise<void> {
  const failures: string[] = [];
  for (const [name, check] of Object.entries(CHECKS)) {
    try {
      await check(await create());
    } catch (error) {
      failures.push(`- ${name}: ${(error as Error).message}`);
    }
  }
  if (failures.length > 0) throw new Error(`The storage failed these checks:\n${failures.join("\n")}`);
}

function record(hash: number, fields: Partial<StoredRecord> = {}): StoredRecord {
  return { hash, key: "k", id: "", stamp: "1", value: Uint8Array.of(hash), ...fields };
}

async function scanAll(storage: Storage, start = 0, end = HASH_MAX, limit = 256): Promise<StoredRecord[]> {
  const records: StoredRecord[] = [];
  for (let after: Position | undefined; ; after = positionOf(records.at(-1)!)) {
    const page = await storage.scan(start, end, after, limit);
    if (page.length === 0) return records;
    if (page.length > limit) throw new Error(`scan returned ${page.length} records for a limit of ${limit}`);
    if (after && comparePositions(page[0]!, after) <= 0)
      throw new Error(`scan went back to ${show(positionOf(page[0]!))}`);
    records.push(...page);
  }
}

function expectRecords(actual: (StoredRecord | undefined)[], expected: (StoredRecord | undefined)[]): void {
  const plain = (one?: StoredRecord): unknown =>
    one && { ...positionOf(one), stamp: one.stamp, value: one.value && [...one.value] };
  for (let i = 0; i < Math.max(actual.length, expected.length); i++)
    expectEqual(plain(actual[i]), plain(expected[i]));
}

function expectEqual(actual: unknown, expected: unknown): void {
  if (!dequal(actual, expected)) throw new Error(`expected ${show(expected)}, got ${show(actual)}`);
}

function show(value: unknown): string {
  return JSON.stringify(value)?.slice(0, 120) ?? "nothing";
}
