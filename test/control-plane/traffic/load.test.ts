import { expect, test } from "vitest";
import { simulate } from "../../support/sim/index.ts";
import { bareIsolate, simRing } from "./simulated.ts";

const MINUTE = 60_000;
const flat = (count: number) => Array.from({ length: 4_000 }, (_, i) => [`/cold/${i}`, count / 4_000]);
const skewed = (hot = "/hot") => ({ keys: [[hot, 100_000], ...flat(100_000)] });
const store = { mode: "store", key: ["{path}"] };

test("load adds up, survives a crash, makes no version, and shows keys only as hashes", () =>
  simulate(1, async (sim) => {
    const ring = await simRing(sim, "r", 4);
    expect((await ring.call("POST", "/load?dryRun", skewed())).body).toMatchObject({
      added: 200_000,
      load: {},
    });
    expect((await ring.status()).load).toBeNull();
    await ring.call("POST", "/load", { keys: [["/hot", 60_000], ...flat(100_000)] });
    await ring.call("POST", "/load", { keys: [["/hot", 40_000]] });
    sim.control.crash();

    const [{ hash, slot, shards }] = (await ring.call("POST", "/locate?explain", { keys: ["/hot"] })).body
      .placements;
    const status = await ring.status();
    expect(status.version).toBe(1);
    expect(status.load!.hotKeys[0]).toEqual({ hash, slot, shards, share: expect.closeTo(0.5) });
    expect(status.load!.hotSlots[0]).toMatchObject({ slot, shard: shards[0] });
    expect(status.shards.find((shard) => shard.id === shards[0])!.load).toBeCloseTo(2.5, 1);
    expect(JSON.stringify(status)).not.toContain("/hot");

    const replaced = await ring.call("POST", "/load?replace", { keys: [], slots: [[7, 10]] });
    expect(replaced.body.load).toMatchObject({
      requests: 10,
      hotKeys: [],
      hotSlots: [{ slot: 7, share: 1 }],
    });
  }));

test("bad load is refused with its place, and nothing is kept", () =>
  simulate(2, async (sim) => {
    const ring = await simRing(sim, "r", 2);
    for (const [body, pointer] of [
      [
        {
          keys: [
            ["a", 1],
            ["b", -1],
          ],
        },
        "/keys/1/1",
      ],
      [{ keys: [["", 1]] }, "/keys/0/0"],
      [{ keys: [["a", "1"]] }, "/keys/0/1"],
      [{ keys: [["a", 1]], slots: [[4_096, 1]] }, "/slots/0/0"],
    ])
      expect(await ring.call("POST", "/load", body)).toMatchObject({
        status: 400,
        body: { errors: [{ pointer }] },
      });
    expect((await ring.call("POST", "/rebalance")).body).toMatchObject({
      result: "unchanged",
      balance: { peakBefore: null },
      plan: { notes: [expect.stringContaining("No load is known")] },
    });
  }));

test("old load fades against new, and goes with time, a new seed or the ring", () =>
  simulate(3, async (sim) => {
    const ring = await simRing(sim, "r", 2);
    const report = async (key: string) =>
      (await ring.call("POST", "/load", { keys: [[key, 300]] })).body.load;
    await report("/old");
    await sim.clock.sleep(20 * MINUTE);
    expect((await report("/new")).hotKeys.map((key) => key.share)).toEqual([
      expect.closeTo(0.8),
      expect.closeTo(0.2),
    ]);

    await ring.call("PUT", "?force", { ...ring.spec, seed: 1 });
    // This router still hashes by version 1.
    bareIsolate(sim)("r");
    await sim.clock.sleep(MINUTE);
    expect(await ring.status()).toMatchObject({ traffic: { requests: 1 }, load: null });

    await report("/a");
    await ring.call("DELETE", "?force");
    await ring.call("PUT", "", { ...ring.spec, seed: 1 });
    expect(await ring.status()).toMatchObject({ traffic: null, load: null });
    await report("/b");
    await sim.clock.sleep(361 * MINUTE);
    expect((await ring.status()).load).toBeNull();
  }));

test("a rebalance has a dry run, preconditions and history, and can be undone in two ways", () =>
  simulate(4, async (sim) => {
    const ring = await simRing(sim, "r", 8);
    const holders = async () => (await ring.call("GET", "/table")).body.holders;
    const original = await holders();
    await ring.call("POST", "/load", skewed());
    const dry = (await ring.call("POST", "/rebalance?dryRun")).body;
    expect(await holders()).toEqual(original);
    expect((await ring.call("POST", "/rebalance?dryRun&movedMax=0.01")).body.plan.moved).toBeLessThanOrEqual(
      0.01,
    );
    expect((await ring.call("POST", "/rebalance", undefined, { "if-match": '"7"' })).status).toBe(412);

    const real = (await ring.call("POST", "/rebalance?reason=sale", undefined, { "if-match": '"1"' })).body;
    expect(real).toMatchObject({ result: "changed", version: 2, plan: dry.plan, balance: dry.balance });
    expect(real.balance.peakBefore).toBeGreaterThan(4);
    expect((await ring.status()).load!.peak).toBeLessThan(1.03);
    expect((await ring.call("POST", "/rebalance")).body.result).toBe("unchanged");
    const [entry] = (await ring.call("GET", "/versions")).body.versions;
    expect(entry).toMatchObject({ version: 2, action: "rebalance", reason: "sale" });

    expect((await ring.call("POST", "/rebalance?even")).body.balance.gathered).toHaveLength(1);
    const even = await ring.status();
    expect(even).toMatchObject({ rebalanced: false, spread: [] });
    for (const { share } of even.shards) expect(share).toBeCloseTo(1 / 8, 3);
    await ring.call("POST", "/rollback", { version: 1 });
    expect(await holders()).toEqual(original);
  }));

test("a rebalance can go in steps, and waits for another change that does", () =>
  simulate(5, async (sim) => {
    const ring = await simRing(sim, "r", 8);
    await ring.call("POST", "/load", skewed());
    expect((await ring.call("POST", "/rebalance?steps=3&everyMs=5000")).status).toBe(202);
    expect((await ring.call("POST", "/rebalance")).body.code).toBe("handoff_pending");
    await sim.clock.sleep(MINUTE);
    expect((await ring.status()).load!.peak).toBeLessThan(1.03);
  }));

test("a store stages its rebalance, spreads nothing, and names the key that only a pin can help", () =>
  simulate(6, async (sim) => {
    const ring = await simRing(sim, "r", 8, store);
    await ring.call("POST", "/load", skewed("/whale"));
    const { status, body } = await ring.call("POST", "/rebalance");
    expect(status).toBe(202);
    expect(body.balance).toMatchObject({
      spread: [],
      unfixable: [{ key: "/whale", share: expect.closeTo(0.5) }],
    });
    expect(body.plan.notes.at(-1)).toMatch(/"\/whale".*50\.0% of the load.*Pin it/);
    expect((await ring.call("POST", "/commit")).body.code).toBe("not_fenced");
    expect((await ring.call("POST", "/commit?fenced")).status).toBe(200);
    expect(JSON.stringify((await ring.call("GET", "/versions")).body)).not.toContain("whale");
  }));

test("a key that only routers have seen is named by its hash", () =>
  simulate(7, async (sim) => {
    const ring = await simRing(sim, "r", 4, store);
    const request = bareIsolate(sim);
    for (let i = 0; i < 500; i++) request("r", "s0", 4_242);
    await sim.clock.sleep(MINUTE);
    const { plan } = (await ring.call("POST", "/rebalance?dryRun")).body;
    expect(plan.notes.at(-1)).toContain("The key with hash 4242,");
  }));

test("another placement shows its load and refuses to be rebalanced", () =>
  simulate(8, async (sim) => {
    const ring = await simRing(sim, "r", 4, { placement: "nginx" });
    const [{ slot, shards }] = (await ring.call("POST", "/locate", { keys: ["/hot"] })).body.placements;
    const { load } = (await ring.call("POST", "/load", skewed())).body;
    expect(load.hotSlots[0]).toMatchObject({ slot, shard: shards[0] });
    expect((await ring.call("POST", "/rebalance")).body.errors).toMatchObject([{ pointer: "/placement" }]);
  }));

test("auto leaves even traffic alone, follows a hot key in capped rounds, and is off by default", () =>
  simulate(9, async (sim) => {
    const [auto, manual] = [
      await simRing(sim, "auto", 20, { rebalance: "auto" }),
      await simRing(sim, "manual", 20),
    ];
    const request = bareIsolate(sim);
    const send = async (minutes: number, hot?: number) => {
      for (let tick = 0; tick < minutes * 4; tick++) {
        for (let i = 0; i < 400; i++)
          request("auto", "s00", hot && i % 8 === 0 ? hot : Math.floor(sim.dice.fraction() * 2 ** 32));
        await sim.clock.sleep(MINUTE / 4);
      }
    };
    await manual.call("POST", "/load", skewed());
    await send(11);
    expect((await auto.status()).version).toBe(1);
    for (const hash of [111_111_111, 3_333_333_333]) {
      await send(20, hash);
      const { spread, load } = await auto.status();
      expect(spread).toMatchObject([{ hash }]);
      expect(load!.peak).toBeLessThan(1.35);
    }
    const rounds = (await auto.call("GET", "/versions")).body.versions.slice(0, -1);
    for (const round of rounds) {
      expect(round).toMatchObject({ action: "rebalance", by: "automatic rebalance" });
      expect(round.moved).toBeLessThanOrEqual(0.05);
    }
    expect((await manual.status()).version).toBe(1);
  }));
