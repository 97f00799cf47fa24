// Each folder in vectors/ is what a release stored. Its files never change.
import { readdirSync, readFileSync } from "node:fs";
import { deserialize } from "node:v8";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { pendingAddresses, pendingLayout, pendingPins } from "../../control-plane/core/state/ring-state.ts";
import { simulate } from "../support/sim/index.ts";
import { someKeys, storeSpec } from "../support/specs.ts";
import { bareCore } from "./bare-core.ts";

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

  const stores = () => deserialize(gunzipSync(read("stores.v8.gz")));

  test("automatic handoffs under way open whole, and force is not taken for consent", () => {
    const { rings } = bareCore({ state: stores() }).plane;
    const growing = rings.require("growing");
    expect(pendingLayout(growing)).toMatchObject({
      abandoned: [],
      layout: { spec: { shards: [{ url: "https://a.example.net" }, { id: "b" }, { id: "c" }] } },
    });
    expect(pendingAddresses(growing)).toMatchObject([{ shard: "a", url: "https://a2.example.net" }]);
    expect(pendingPins(rings.require("pinning"))).toMatchObject([{ key: "acme", pin: "b", abandoned: [] }]);
  });

  test.each(["state", "backup"])("stores open from the %s, with their guards", (source) =>
    simulate(
      1,
      async (sim) => {
        const call = (method, path, body?) => sim.admin(method, `/v1/rings/${path}`, body);
        if (source === "state") sim.control.rewind(stores());
        else {
          const backup = String(gunzipSync(read("stores-backup.json.gz")));
          expect((await sim.admin("POST", "/v1/restore", backup)).status).toBe(200);
        }
        expect((await call("GET", "growing/status")).body.handoff.arriving).toEqual(["c"]);
        expect((await call("PUT", "cells/pins/acme", { shard: "b" })).status).toBe(202);

        // A ring that would be refused today serves, warns, and can be operated and mended.
        expect((await call("GET", "idle/status")).body.warnings).toEqual([
          expect.stringMatching(/Nobody copies/),
        ]);
        expect((await call("PATCH", "idle/shards/a", { down: true })).status).toBe(200);
        expect((await call("PUT", "idle", storeSpec("idle", "abcd", { replicas: 3 }))).status).toBe(202);
        await call("POST", "idle/commit?fenced=true");
        await call("PUT", "idle", storeSpec("idle", "abcd", { replicas: 3, shardsReplicate: true }));
        expect((await call("GET", "idle/status")).body.warnings).toEqual([]);

        // The routes of a store that 0.1.0 deleted stay with the ring that has served them since.
        await call("PATCH", "all/shards/z", { url: sim.network.serve("z").url });
        await sim.control.published();
        expect(await (await sim.router().fetch("http://dropped.test/kv/k")).text()).toBe("z");
        expect((await call("PUT", "dropped", storeSpec("dropped", "abcd"))).status).toBe(202);
      },
      { RINGWAY_SECRET: "a secret" },
    ),
  );
});
