import { expect, test } from "vitest";
import type { StoredRecord } from "../../origin/index.ts";
import { comparePositions } from "../../origin/storage.ts";
import { HASH_MAX } from "../../protocol/handoff.ts";
import { Dice } from "../support/sim/random.ts";
import { createPair } from "../support/store/pair.ts";

const SEEDS = [1, 2, 3, 4, 5, 6];
const show = (records: StoredRecord[]) =>
  records.map(({ hash, key, id, stamp, value }) => `${hash} ${key} ${id} ${stamp} ${value?.[0]}`);

/** Two copies that differ in every way, with keys that collide and one key that fills several chunks. */
function copies(seed: number) {
  const dice = new Dice(seed);
  const [count, differing] = [dice.pick([5, 300, 3_000]), dice.pick([0.002, 0.3, 1])];
  const both = { a: [] as StoredRecord[], b: [] as StoredRecord[] };
  const version = () => ({ stamp: `${dice.between(1, 9)}`, value: dice.chance(0.2) ? null : dice.bytes(1) });
  for (let i = 0; i < count; i++) {
    const place = dice.chance(0.3)
      ? { hash: 2 ** 31, key: dice.pick(["😀", "\uffee"]), id: `${i}` }
      : { hash: dice.pick([0, HASH_MAX, dice.between(0, HASH_MAX)]), key: `k${i}`, id: "" };
    const shared = version();
    for (const records of [both.a, both.b]) {
      if (!dice.chance(differing)) records.push({ ...place, ...shared });
      else if (dice.chance(0.5)) records.push({ ...place, ...version() });
    }
  }
  for (const records of [both.a, both.b]) records.sort(comparePositions);
  return both;
}

function differences({ a, b }: ReturnType<typeof copies>) {
  const [left, right] = [new Set(show(a)), new Set(show(b))];
  const unmatched = [...left, ...right].filter((line) => !left.has(line) || !right.has(line));
  return new Set(unmatched.map((line) => line.split(" ", 3).join())).size;
}

test.each(SEEDS)("a mirror ends with exactly the owner's records (seed %i)", async (seed) => {
  const records = copies(seed);
  const { audit, call, storages } = await createPair(records, "primary");
  expect(await audit("spread", false)).toBe(differences(records));
  expect(show(storages.b.records)).toEqual(show(records.b));
  const roles = { from: ["a", "b"], to: ["b", "a"], sources: ["a"], receivers: ["b"], reseats: false };
  const transfers = [{ spans: [{ start: 0, end: HASH_MAX }], ...roles }];
  const batch = { id: 7, transfers, pins: [], unpins: false, merges: false, pauseMs: 3_000 };
  for (const id of ["a", "b"] as const) await call(id, "begin", { batch, peers: [] });
  while (!(await call("b", "copy", { batch: 7 })).done);
  for (const id of ["a", "b"] as const) await call(id, "abort", { batch: 7 });
  expect(show(storages.b.records)).toEqual(show(records.a));
  expect(await audit("spread", false)).toBe(0);
});

test.each(SEEDS)(
  "a merge leaves both with the newest of each record, and the owner's on a tie (seed %i)",
  async (seed) => {
    const records = copies(seed);
    const newest = new Map<string, StoredRecord>();
    for (const record of [...records.b, ...records.a]) {
      const name = `${record.key} ${record.id}`;
      if (record.stamp >= (newest.get(name)?.stamp ?? "")) newest.set(name, record);
    }
    const { audit, storages } = await createPair(records, "majority");
    await audit("gather", true);
    await audit("spread", true);
    const expected = show([...newest.values()].sort(comparePositions));
    expect([show(storages.a.records), show(storages.b.records)]).toEqual([expected, expected]);
  },
);

const kilobytes = (count: number) =>
  Array.from({ length: count }, (_, i) => ({
    hash: i * 1_000,
    key: `k${i}`,
    id: "",
    stamp: "1",
    value: new Uint8Array(1024),
  }));

test("only what differs is sent", async () => {
  const a = kilobytes(5_000);
  const { audit, traffic } = await createPair({ a, b: a.toSpliced(4_000, 1) }, "primary");
  expect(await audit("spread", true)).toBe(1);
  expect(traffic.bytes).toBeLessThan(15_000);
});

test("a first copy goes on across pages and steps", async () => {
  const a = kilobytes(12_000);
  const { audit, storages } = await createPair({ a, b: [] }, "primary");
  expect(await audit("spread", true)).toBe(a.length);
  expect(show(storages.b.records)).toEqual(show(a));
});
