import { expect, test } from "vitest";
import { someKeys } from "../../support/specs.ts";
import { KEYS, onRing } from "../../support/store/scene.ts";

test("an automatic rebalance of a store moves its data by handoff", () =>
  onRing("abc", { rebalance: "auto" }, async ({ sim, admin, holders, expectIntact }) => {
    const { placements } = (await admin("POST", "/locate", { keys: [...KEYS, ...someKeys(300)] })).body;
    const keys = placements.map(({ key, shards }) => [
      key,
      shards[0] === "a" && KEYS.includes(key) ? 50_000 : 1_000,
    ]);
    const owners = () => Promise.all(KEYS.map(holders));
    const before = await owners();
    await admin("POST", "/load", { keys });
    await sim.clock.sleep(11 * 60_000);
    await expectIntact();
    expect(await owners()).not.toEqual(before);
    const { versions } = (await admin("GET", "/versions")).body;
    expect(versions.map(({ by }) => by)).toContain("automatic rebalance");
  }));

test("a change of replicas that one batch cannot hold is refused before it is staged", () =>
  onRing("abc", { slotBits: 16 }, async ({ admin }) => {
    const { spec } = (await admin("GET", "")).body;
    const answer = await admin("PUT", "?force=true", { ...spec, replicas: 2, shardsReplicate: true });
    expect(answer.body).toMatchObject({
      code: "limit_exceeded",
      detail: expect.stringContaining("20000 slots"),
    });
    expect((await admin("GET", "")).body.staged).toBeNull();
  }));
