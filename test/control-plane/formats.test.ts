// Each folder in vectors/ is what a release stored. Its files never change.
import { readdirSync, readFileSync } from "node:fs";
import { deserialize } from "node:v8";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { simulate } from "../support/sim/index.ts";
import { someKeys } from "../support/specs.ts";

const VECTORS = new URL("vectors/", import.meta.url);

describe.each(readdirSync(VECTORS))("%s", (format) => {
  const read = (file) => readFileSync(new URL(`${format}/${file}`, VECTORS));
  const { token, holders } = JSON.parse(read("expected.json"));

  async function expectWhole(sim) {
    for (const ring of Object.keys(holders)) {
      const { placements } = (await sim.admin("POST", `/v1/rings/${ring}/locate`, { keys: someKeys(100) }))
        .body;
      expect(placements.map(({ shards }) => shards.join("")).join(" "), ring).toBe(holders[ring]);
    }
    const moved = async (method, path, body?) =>
      (await sim.admin(method, `/v1/rings/${path}`, body)).body.plan;
    expect(await moved("POST", "store/commit?fenced=true")).toMatchObject({ moved: 0.25 });
    expect(await moved("POST", "cells/pins/key-1/commit?fenced=true")).toMatchObject({
      pins: [{ from: "a", to: "b" }],
    });
    expect(await moved("POST", "cache/rollback", { version: 1 })).toMatchObject({
      moved: expect.closeTo(1 / 3, 2),
    });
    expect((await moved("POST", "tuned/rebalance?even=true&force=true")).moved).toBeGreaterThan(0);
    expect((await moved("POST", "gone/rollback", { version: 1 })).shards).toHaveLength(3);
    await sim.control.published();
  }

  test("the state opens whole, with every key on its shard", () =>
    simulate(1, async (sim) => {
      sim.control.rewind(deserialize(gunzipSync(read("state.v8.gz"))));
      expect(
        (await sim.admin("GET", "/v1/rings", undefined, { authorization: `Bearer ${token}` })).status,
      ).toBe(200);
      await expectWhole(sim);
    }));

  test("the backup opens whole, with every key on its shard", () =>
    simulate(1, async (sim) => {
      expect(
        (await sim.admin("POST", "/v1/restore", String(gunzipSync(read("backup.json.gz"))))).status,
      ).toBe(200);
      await expectWhole(sim);
    }));
});
