// What miniflare never does by itself, in virtual time.
import { describe, expect, test } from "vitest";
import { encodeSnapshot } from "../../ring/build/snapshot.ts";
import { FORMAT, FORMAT_AT } from "../../ring/snapshot/format.ts";
import { openSnapshot } from "../../ring/snapshot/read.ts";
import { type Sim, type SimRouter, simulate } from "../support/sim/index.ts";
import { inKv, shardsOf } from "../support/sim/rings.ts";

const MINUTE = 60_000;
const KEYS = Array.from({ length: 40 }, (_, i) => `/key${i}`);

async function start(sim: Sim, mode = "cache") {
  const spec = { mode, key: ["{path}"], shards: shardsOf(sim, "abc") };
  expect((await sim.admin("PUT", "/v1/rings/r", spec)).status).toBe(201);
  await sim.control.published();
  return spec;
}

function add(sim: Sim, id: string, headers?: Record<string, string>) {
  return sim.admin("PUT", `/v1/rings/r/shards/${id}`, shardsOf(sim, [id])[0], headers);
}

const status = async (sim: Sim) => (await sim.admin("GET", "/v1/rings/r/status")).body;

/** After time enough for the router to refresh. */
async function placements(sim: Sim, router: SimRouter) {
  await sim.clock.sleep(15_000);
  await router.fetch("/");
  await sim.clock.sleep(1_000);
  return Promise.all(KEYS.map(async (key) => (await router.fetch(key)).text()));
}

describe("publishing", () => {
  test("a burst of changes is coalesced to one write a second, and the last one lands", () =>
    simulate(1, async (sim) => {
      await start(sim);
      for (let i = 0; i < 50; i++) {
        await add(sim, `s${i}`);
        await sim.clock.sleep(100);
      }
      await sim.clock.sleep(2_000);
      expect(await inKv(sim)).toMatchObject({ version: 51, ids: { length: 53 } });
      expect(sim.kv.attempts.length).toBeLessThanOrEqual(7);
      // The simulated KV refuses a write that comes within a second of the last.
      expect(sim.kv.writes).toHaveLength(sim.kv.attempts.length);
    }));

  test("hours without changes write nothing to KV, though it lags and caches", () =>
    simulate(1, async (sim) => {
      Object.assign(sim.kv.faults, { lagMs: 25_000, caches: true });
      await start(sim);
      await sim.clock.sleep(6 * 60 * MINUTE);
      expect(sim.kv.attempts).toHaveLength(1);
    }));

  test.each([
    ["429s", { writeRefused: 1 }, /429/],
    ["a spent quota", { writesLeft: 0 }, /limit exceeded/],
  ])("a change outlasts six hours of %s, which status reports", (_, faults, reason) =>
    simulate(1, async (sim) => {
      await start(sim);
      Object.assign(sim.kv.faults, faults);
      expect((await add(sim, "d")).status).toBe(200);
      await sim.clock.sleep(6 * 60 * MINUTE);
      expect(await status(sim)).toMatchObject({
        version: 2,
        publishedVersion: 1,
        publishing: { state: "failing", error: expect.stringMatching(reason) },
      });
      expect(sim.kv.attempts.length).toBeLessThan(6 * 60 + 10);

      sim.kv.heal();
      await sim.clock.sleep(MINUTE + 1_000);
      expect((await inKv(sim)).version).toBe(2);
      expect(await status(sim)).toMatchObject({ publishedVersion: 2, publishing: { state: "current" } });
    }),
  );

  test("a write that lands but reports an error is not taken for a stranger's", () =>
    simulate(1, async (sim) => {
      await start(sim);
      sim.kv.faults.writeUnconfirmed = 1;
      await add(sim, "d");
      await sim.clock.sleep(5 * MINUTE);
      sim.control.crash();
      sim.kv.heal();
      expect((await add(sim, "e")).status).toBe(200);
      await sim.control.published();
      expect((await inKv(sim)).ids).toEqual([..."abcde"]);
    }));

  test("a replaced instance's late write is repaired, and no running router goes back to it", () =>
    simulate(1, async (sim) => {
      await start(sim);
      const router = sim.router();
      sim.kv.faults.writeMs = 30_000;
      await add(sim, "d");
      await sim.clock.until("the write has begun", () => sim.kv.attempts.length === 2);
      sim.control.crash();
      sim.kv.heal();
      await add(sim, "e");
      await sim.control.published();
      const placed = await placements(sim, router);
      expect(placed).toContain("e");

      await sim.clock.until("the late write lands", async () => (await inKv(sim)).version === 2);
      expect(await placements(sim, router)).toEqual(placed);
      await sim.clock.sleep(3 * MINUTE);
      expect((await inKv(sim)).version).toBe(3);
    }));

  test.each([
    ["deleted", null],
    ["damaged", new ArrayBuffer(100)],
  ])("a value that is %s in KV is written again", (_, value) =>
    simulate(1, async (sim) => {
      await start(sim);
      sim.kv.set(value);
      await sim.clock.sleep(3 * MINUTE);
      expect((await inKv(sim)).ids).toEqual([..."abc"]);
    }),
  );

  test("a crash at any step loses no acknowledged change, and a repeated call makes it once", async () => {
    const outcomes = new Set<string>();
    for (let step = 1, hasCrashed = true; hasCrashed; step++) {
      for (const seed of [1, 2, 3, 4]) {
        await simulate(seed, async (sim) => {
          const { control, clock } = sim;
          await start(sim);
          await clock.sleep(20_000);
          control.crashAtStep = control.steps + step;
          const first = await add(sim, "d", { "idempotency-key": "k" });
          await clock.sleep(10_000);
          hasCrashed = control.steps >= control.crashAtStep;
          control.crashAtStep = Infinity;
          await clock.sleep(2 * MINUTE);

          // KV has caught up with storage by the alarm alone, whichever way the call went.
          const { version } = await inKv(sim);
          expect(version).toBe((await status(sim)).version);
          outcomes.add(`${first.status} ${version}`);
          expect((await add(sim, "d", { "idempotency-key": "k" })).body).toMatchObject({
            result: "changed",
            version: 2,
          });
        });
      }
    }
    expect([...outcomes].sort()).toEqual(["200 2", "503 1", "503 2"]);
  });

  test("routers keep serving while the control plane is gone", () =>
    simulate(1, async (sim) => {
      await start(sim);
      const router = sim.router();
      const placed = await placements(sim, router);
      sim.control.outage(24 * 60 * MINUTE);
      await sim.clock.sleep(60 * MINUTE);
      expect((await add(sim, "d")).body.code).toBe("unavailable");
      expect(await placements(sim, router)).toEqual(placed);
      expect(await placements(sim, sim.router())).toEqual(placed);
    }));

  test("storage stops growing once history is full", () =>
    simulate(1, async (sim) => {
      await start(sim);
      const rowsAfter = async (changes: number) => {
        for (let i = 0; i < changes; i++) {
          const body = { weight: 2 + (i % 2) };
          await sim.admin("PATCH", "/v1/rings/r/shards/a", body, { "idempotency-key": crypto.randomUUID() });
          if (i % 10 === 0) await sim.control.outage(25 * 60 * MINUTE);
        }
        return sim.control.storage.rowCount;
      };
      const full = await rowsAfter(110);
      expect(await rowsAfter(50)).toBe(full);
    }));
});

describe.each(["lost", "rewound"])("a control plane whose state is %s", (disaster) => {
  /** The ring has a, b and c at the bookmark, and d too in the backup and in KV. */
  async function strike(sim: Sim) {
    const spec = await start(sim);
    const bookmark = sim.control.storage.bookmark();
    const early = (await sim.admin("GET", "/v1/backup")).body;
    await add(sim, "d");
    await sim.control.published();
    const backup = (await sim.admin("GET", "/v1/backup")).body;
    const router = sim.router();
    const placed = await placements(sim, router);
    sim.control.rewind(disaster === "rewound" ? bookmark : undefined);
    return { spec, early, backup, router, placed };
  }

  async function expectToCarryOn(sim: Sim, router: SimRouter, placed: string[]) {
    await sim.control.published();
    expect(await placements(sim, router)).toEqual(placed);
    expect(await placements(sim, sim.router())).toEqual(placed);
    expect((await add(sim, "e")).body.version).toBeGreaterThan(2);
    const grown = await placements(sim, router);
    expect(new Set(grown.filter((id, i) => id !== placed[i]))).toEqual(new Set("e"));
  }

  test("refuses a routine apply and publishes nothing, across restarts", () =>
    simulate(1, async (sim) => {
      const { spec, router, placed } = await strike(sim);
      for (let i = 0; i < 2; i++) {
        const { status, body } = await sim.admin("PUT", "/v1/rings/r?force=true", spec);
        expect([status, body.code]).toEqual([409, "foreign_snapshot"]);
        await sim.clock.sleep(30 * MINUTE);
        // Having seen the snapshot once is enough.
        sim.kv.faults.readsNothing = 1;
        sim.control.crash();
      }
      expect((await sim.admin("GET", "/v1/rings")).body.publishing.state).toBe("blocked");
      expect(sim.kv.attempts).toHaveLength(2);
      expect(await placements(sim, router)).toEqual(placed);
    }));

  test("publishes nothing over a snapshot that it cannot read for now", () =>
    simulate(1, async (sim) => {
      const { spec } = await strike(sim);
      sim.kv.faults.readThrows = 1;
      await sim.admin("PUT", "/v1/rings/r", { ...spec, timeoutMs: 5 });
      await sim.clock.sleep(10 * MINUTE);
      sim.kv.heal();
      await sim.clock.sleep(10 * MINUTE);
      expect(sim.kv.attempts).toHaveLength(2);
      expect((await sim.admin("PUT", "/v1/rings/r", spec)).body.code).toBe("foreign_snapshot");
    }));

  test("respects a snapshot in a later release's format", () =>
    simulate(1, async (sim) => {
      const { spec } = await strike(sim);
      new Uint8Array(sim.kv.value!)[FORMAT_AT] = FORMAT + 1;
      expect((await sim.admin("PUT", "/v1/rings/r", spec)).body.code).toBe("foreign_snapshot");
      expect((await sim.admin("POST", "/v1/snapshot/adopt")).body.code).toBe("unsupported");
      expect((await sim.admin("POST", "/v1/snapshot/overwrite")).body.code).toBe("large_move");
    }));

  test("takes a backup: each key is on its old shard, and running routers accept what follows", () =>
    simulate(1, async (sim) => {
      const { backup, router, placed } = await strike(sim);
      const { body } = await sim.admin("POST", "/v1/restore", backup);
      expect(body.rings).toEqual([{ name: "r", result: "unchanged", version: 2, moved: 0, lost: [] }]);
      await expectToCarryOn(sim, router, placed);
    }));

  test("takes an older backup under a later version", () =>
    simulate(1, async (sim) => {
      const { early, router, placed } = await strike(sim);
      const { body } = await sim.admin("POST", "/v1/restore", early);
      expect(body.rings).toEqual([{ name: "r", result: "changed", version: 3, moved: 0.25, lost: [] }]);
      const restored = await placements(sim, router);
      expect(new Set(placed.filter((id, i) => id !== restored[i]))).toEqual(new Set("d"));
      await expectToCarryOn(sim, router, restored);
    }));

  test("adopts the snapshot, seed and table included", () =>
    simulate(1, async (sim) => {
      const { spec, router, placed } = await strike(sim);
      expect((await sim.admin("POST", "/v1/snapshot/adopt")).status).toBe(200);
      const again = await sim.admin("PUT", "/v1/rings/r", { ...spec, shards: shardsOf(sim, "abcd") });
      expect(again.body.result).toBe("unchanged");
      await expectToCarryOn(sim, router, placed);
    }));

  test("overwrites the snapshot when forced, even one from a clock that ran ahead", () =>
    simulate(1, async (sim) => {
      const { spec, router } = await strike(sim);
      const { rings } = await openSnapshot(sim.kv.value!);
      sim.kv.set(await encodeSnapshot(sim.clock.now() + 24 * 60 * MINUTE, rings));
      await placements(sim, router);
      expect((await sim.admin("POST", "/v1/snapshot/overwrite?force=true")).status).toBe(200);
      await sim.admin("PUT", "/v1/rings/r", spec);
      expect(new Set(await placements(sim, router))).toEqual(new Set("abc"));
    }));

  test("survives a crash at any step of a restore", async () => {
    for (let step = 1, hasCrashed = true; hasCrashed; step++) {
      await simulate(step, async (sim) => {
        const { backup, router, placed } = await strike(sim);
        const { control } = sim;
        control.crashAtStep = control.steps + step;
        const { status } = await sim.admin("POST", "/v1/restore", backup);
        await sim.clock.sleep(5_000);
        hasCrashed = control.steps >= control.crashAtStep;
        control.crashAtStep = Infinity;
        if (status !== 200) expect((await sim.admin("POST", "/v1/restore", backup)).status).toBe(200);
        await control.published();
        expect(await placements(sim, router)).toEqual(placed);
      });
    }
  });
});

test("a control plane with no state does not take a damaged snapshot for an empty namespace", () =>
  simulate(1, async (sim) => {
    const spec = await start(sim, "store");
    const backup = (await sim.admin("GET", "/v1/backup")).body;
    const router = sim.router();
    const placed = await placements(sim, router);
    sim.kv.set(sim.kv.value!.slice(0, 100));
    sim.control.rewind();
    expect((await sim.admin("PUT", "/v1/rings/r", spec)).body.code).toBe("foreign_snapshot");
    expect((await sim.admin("POST", "/v1/restore?force=true", backup)).status).toBe(200);
    await sim.control.published();
    expect(await placements(sim, sim.router())).toEqual(placed);
  }));

test("a backup from before a store's last move is restored only by force", () =>
  simulate(1, async (sim) => {
    await start(sim, "store");
    const backup = (await sim.admin("GET", "/v1/backup")).body;
    await add(sim, "d");
    await sim.admin("POST", "/v1/rings/r/commit?fenced=true");
    await sim.control.published();
    sim.control.rewind();
    expect((await sim.admin("POST", "/v1/restore", backup)).body.detail).toMatch(/may not have their data/);
    expect((await sim.admin("POST", "/v1/restore?force=true", backup)).status).toBe(200);
  }));
