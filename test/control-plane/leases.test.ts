import { describe, expect, test } from "vitest";
import { type Sim, simulate } from "../support/sim/index.ts";
import { inKv, shardsOf } from "../support/sim/rings.ts";

const MINUTE = 60_000;

/** A ring of leased shards alone, each renewing on a beat of its own. */
async function startPool(sim: Sim, size: number, leaseMs: number, everyMs: number) {
  const shards = shardsOf(
    sim,
    Array.from({ length: size }, (_, i) => `gpu${i}`),
  ).map((shard) => ({ ...shard, leaseMs }));
  await sim.admin("PUT", "/v1/rings/r", { mode: "cache", shards });
  const alive = new Set(shards.map((shard) => shard.id));
  async function renew(shard: (typeof shards)[0], afterMs: number) {
    for (await sim.clock.sleep(afterMs); ; await sim.clock.sleep(everyMs)) {
      if (alive.has(shard.id)) await sim.admin("PUT", `/v1/rings/r/shards/${shard.id}`, shard);
    }
  }
  for (const [i, shard] of shards.entries()) renew(shard, (i * everyMs) / size);
  await sim.clock.sleep(2 * leaseMs);
  return alive;
}

const version = async (sim: Sim) => (await sim.admin("GET", "/v1/rings/r")).body.version;

describe.each([
  { object: "stays in memory", size: 6, leaseMs: 10_000, everyMs: 4_500 },
  { object: "is evicted between renewals", size: 3, leaseMs: 180_000, everyMs: 60_000 },
])("a pool whose control plane $object", ({ object, size, leaseMs, everyMs }) => {
  const pool = (seed: number, scenario: (sim: Sim, alive: Set<string>) => Promise<void>) =>
    simulate(seed, async (sim) => scenario(sim, await startPool(sim, size, leaseMs, everyMs)));

  test("renewals make no version and no KV write", () =>
    pool(1, async (sim) => {
      await sim.clock.sleep(10 * leaseMs);
      expect([await version(sim), sim.kv.attempts.length]).toEqual([1, 1]);
      expect(sim.control.starts > 10).toBe(object !== "stays in memory");
    }));

  test("a shard that stops renewing leaves after its term, alone, and can come back", () =>
    pool(1, async (sim, alive) => {
      alive.delete("gpu1");
      await sim.clock.sleep(leaseMs - everyMs - 1_000);
      expect((await inKv(sim)).ids).toContain("gpu1");
      await sim.clock.sleep(leaseMs + 2 * everyMs);
      expect(await inKv(sim)).toEqual({ version: 2, ids: [...alive] });
      alive.add("gpu1");
      await sim.clock.sleep(everyMs + 2_000);
      expect(await inKv(sim)).toMatchObject({ version: 3, ids: { length: size } });
    }));

  test("all but one can leave at once", () =>
    pool(1, async (sim, alive) => {
      alive.clear();
      alive.add("gpu0");
      await sim.clock.sleep(3 * leaseMs);
      expect((await inKv(sim)).ids).toEqual(["gpu0"]);
    }));

  test("frequent restarts do not keep a dead shard in", () =>
    pool(1, async (sim, alive) => {
      alive.delete("gpu1");
      for (let i = 0; i < 9; i++) await sim.clock.sleep(leaseMs / 3).then(() => sim.control.crash());
      expect((await inKv(sim)).ids).toEqual([...alive]);
    }));

  const cutOff = async (sim: Sim, ms: number) => {
    sim.control.isCutOff = true;
    await sim.clock.sleep(ms);
    sim.control.isCutOff = false;
  };
  test.each([
    ["the control plane", (sim: Sim, ms: number) => sim.control.outage(ms)],
    ["the path to it", cutOff],
  ])("an outage of %s removes no live shard, however long it lasts", async (_, outage) => {
    for (const terms of [0.5, 0.7, 0.8, 0.9, 1.2, 2, 8]) {
      await pool(1, async (sim) => {
        await sim.clock.sleep(500);
        await outage(sim, terms * leaseMs);
        await sim.clock.sleep(2 * leaseMs);
        const sizes = await Promise.all(
          sim.kv.writes.map(async ({ value }) => (await inKv(sim, value)).ids.length),
        );
        expect(sizes, `an outage of ${terms} terms`).toEqual([size]);
      });
    }
  });
});

test("renewals write nothing to storage while the object stays in memory", () =>
  simulate(1, async (sim) => {
    await startPool(sim, 8, 30_000, 10_000);
    const before = sim.control.storage.writes;
    await sim.clock.sleep(10 * MINUTE);
    // Only the alarm is set and cleared, to look at KV once a minute.
    expect(sim.control.storage.writes - before).toBeLessThanOrEqual(20);
  }));

test("beside a shard with no lease, the last leased one leaves too, with no call to wake the object", () =>
  simulate(1, async (sim) => {
    const [fixed, leased] = shardsOf(sim, ["fixed", "leased"]);
    const spec = { mode: "cache", shards: [fixed] };
    await sim.admin("PUT", "/v1/rings/r", spec);
    // It takes most of the keys, which would need force without a lease.
    const joined = await sim.admin("PUT", "/v1/rings/r/shards/leased", {
      ...leased,
      weight: 9,
      leaseMs: 5 * MINUTE,
    });
    expect(joined.status).toBe(200);
    expect((await sim.admin("PUT", "/v1/rings/r", spec)).body.result).toBe("unchanged");
    await sim.clock.sleep(5 * MINUTE - 1_000);
    expect((await inKv(sim)).ids).toEqual(["fixed", "leased"]);
    await sim.clock.sleep(2 * MINUTE);
    expect((await inKv(sim)).ids).toEqual(["fixed"]);
  }));
