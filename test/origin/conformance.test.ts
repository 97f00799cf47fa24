import { expect, test } from "vitest";
import { checkStorage } from "../../origin/conformance.ts";
import { MemoryStorage, type Storage, type StoredRecord } from "../../origin/index.ts";

function check(flaw: (sound: MemoryStorage) => Partial<Storage> = () => ({}), isDurable = true) {
  return checkStorage(() => {
    const sound = new MemoryStorage();
    const storage: Storage = Object.assign(Object.create(sound), flaw(sound));
    return { storage, reopen: () => (isDurable ? storage : new MemoryStorage()) };
  });
}

const overwrite = (sound: MemoryStorage, records: readonly StoredRecord[]) => {
  sound.remove(records);
  sound.put(records);
};

test("the storage in memory conforms", () => check());

test.each<[string, (sound: MemoryStorage) => Partial<Storage>]>([
  ["keeps the greater stamp", (sound) => ({ put: (records) => overwrite(sound, records) })],
  [
    "among writes that race",
    (sound) => ({
      async put(records) {
        const newer = records.filter((record) => (sound.get(record)?.stamp ?? "") <= record.stamp);
        await Promise.resolve();
        overwrite(sound, newer);
      },
    }),
  ],
  [
    "tombstones apart",
    (sound) => ({
      put: (records) =>
        sound.put(records.map((one) => ({ ...one, value: one.value?.length ? one.value : null }))),
    }),
  ],
  [
    "orders by unsigned hash",
    (sound) => ({ put: (records) => sound.put(records.map((one) => ({ ...one, hash: one.hash | 0 }))) }),
  ],
  [
    "both included",
    (sound) => ({ scan: (start, end, after, limit) => sound.scan(start, end - 1, after, limit) }),
  ],
  [
    "scan went back",
    (sound) => ({ scan: (start, end, _, limit) => sound.scan(start, end, undefined, limit) }),
  ],
])("a flaw is found: %s", async (message, flaw) => {
  await expect(check(flaw)).rejects.toThrow(message);
});

test("a storage that forgets is found", async () => {
  await expect(check(undefined, false)).rejects.toThrow("across a restart");
});
