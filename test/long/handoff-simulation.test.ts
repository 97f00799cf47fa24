import { afterEach, expect, test, vi } from "vitest";
import { MemoryStorage } from "../../origin/index.ts";
import { simulateHandoffs } from "./handoff-simulation.ts";

const CALM = { actions: ["add"], faults: [], settings: ["1/primary/primary"] };

afterEach(() => vi.restoreAllMocks());

test("a seed replays exactly", async () => {
  const only = { ...CALM, faults: ["crash", "partition", "late", "duplicated", "skew"] };
  const log = await simulateHandoffs(3, only);
  expect(log.filter((line) => line.includes("!")).length).toBeGreaterThan(2);
  expect(await simulateHandoffs(3, only)).toEqual(log);
});

test("a disk that drops some writes fails the run, with all that is needed to see why", async () => {
  const { put } = MemoryStorage.prototype;
  vi.spyOn(MemoryStorage.prototype, "put").mockImplementation(function (records) {
    put.call(
      this,
      records.filter(({ value }) => new TextDecoder().decode(value ?? undefined).length < 3),
    );
  });
  await expect(simulateHandoffs(1, CALM)).rejects.toThrow(
    /^(stale read|deleted key returned).*<-- this read.*202 staged.*--seeds 1 --actions add --faults none/s,
  );
});
