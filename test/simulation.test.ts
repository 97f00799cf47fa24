import { describe, expect, test } from "vitest";
import { encodeSnapshot } from "../ring/build/snapshot.ts";
import { openSnapshot } from "../ring/snapshot/read.ts";
import { storm } from "./simulation/storm.ts";

describe("the router and the control plane in a storm of faults", () => {
  test.each([1, 2, 3])("seed %i keeps every invariant", async (seed) => {
    const run = await storm(seed);
    // A storm in which nothing happened would prove nothing.
    expect(run.storeCalls).toBeGreaterThan(20);
    expect(run.versions).toBeGreaterThan(10);
    expect(run.starts).toBeGreaterThan(5);
  });

  test("a seed replays exactly", async () => {
    expect(await storm(7)).toEqual(await storm(7));
  });
});

describe("each check fails, naming the seed, when its promise is broken", () => {
  test("an old snapshot comes back under a new version", async () => {
    const run = storm(1, {
      async atCalm({ kv, clock }) {
        const { rings } = await openSnapshot(kv.writes[0]!.value!);
        kv.set(await encodeSnapshot(clock.now() + 1, rings));
        kv.faults.writesLeft = 0;
      },
    });
    await expect(run).rejects.toThrow(/went back a version.*seed 1,/s);
  });

  test("the store's requests fail over", async () => {
    await expect(storm(1, { storeMode: "cache" })).rejects.toThrow(/missed its owner.*seed 1,/s);
  });

  test("a shard does the work, then claims that it was never reached", async () => {
    const run = storm(1, {
      atStart(_, [host]) {
        const { handler } = host!;
        host!.handler = async (request) => new Response((await handler(request)).body, { status: 521 });
      },
    });
    await expect(run).rejects.toThrow(/delivered twice.*seed 1,/s);
  });

  test("KV's value vanishes and it takes no more writes", async () => {
    const run = storm(1, {
      atCalm({ kv }) {
        kv.set(null);
        kv.faults.writesLeft = 0;
      },
    });
    await expect(run).rejects.toThrow(/every router converges.*seed 1,/s);
  });
});
