import { describe, expect, test } from "vitest";
import { shard, storeSpec } from "../support/specs.ts";
import { createRing, refusal, useStack } from "./support.ts";

const stack = useStack();
const storeRing = (name, ids?, fields?) => createRing(stack, name, storeSpec(name, ids, fields));
const FENCED = "/commit?fenced=true";

describe("a store ring", () => {
  test("routes as before until a fenced commit", async () => {
    const ring = await storeRing("grow");
    const before = await ring.owners();
    const staged = await ring.call("PUT", "/shards/d", shard("d"));
    expect(staged).toMatchObject({ status: 202, body: { plan: { moved: 0.25 } } });
    expect(await ring.call("POST", "/commit")).toMatchObject(refusal(409, "not_fenced", /fenced=true/));
    expect(await ring.owners()).toEqual(before);
    expect(await ring.read("/moves")).toMatchObject({ moves: staged.body.plan.moves, next: null });
    expect((await ring.read("/status")).handoff).toMatchObject({
      kind: "manual",
      arriving: ["d"],
      slotsLeft: 1024,
    });

    expect(await ring.call("POST", FENCED)).toMatchObject({
      status: 200,
      body: { plan: { moves: staged.body.plan.moves } },
    });
    expect(new Set((await ring.owners()).filter((id, i) => id !== before[i]))).toEqual(new Set("d"));
    expect(await ring.call("POST", FENCED)).toMatchObject(refusal(409, "no_handoff"));
  });

  test("is as it was after an abort", async () => {
    const ring = await storeRing("abort");
    const { shards, holders } = await ring.read("/table");
    await ring.call("DELETE", "/shards/c");
    expect(await ring.call("POST", "/abort")).toMatchObject({ status: 200 });
    expect(await ring.read("/table")).toMatchObject({ shards, holders });
    expect((await ring.read()).staged).toBeNull();
  });

  test("refuses a second move, and takes a repeat of the first", async () => {
    const ring = await storeRing("busy");
    await ring.call("PUT", "", storeSpec("busy", "abcd"));
    const busy = refusal(409, "handoff_pending");
    expect(await ring.call("PUT", "/shards/e", shard("e"))).toMatchObject(busy);
    expect(await ring.call("PATCH", "/shards/d", { weight: 2 })).toMatchObject(busy);
    expect(await ring.call("POST", "/rollback", { version: 1 })).toMatchObject(busy);
    expect(await ring.call("PUT", "?force=true", storeSpec("busy", "abc", { mode: "cache" }))).toMatchObject(
      busy,
    );
    expect(await ring.call("PUT", "", storeSpec("busy", "abcd"))).toMatchObject({
      status: 202,
      body: { version: 2 },
    });
  });

  test("applies changes that move nothing at once, and a commit does not undo them", async () => {
    const ring = await storeRing("meanwhile");
    await ring.call("PUT", "/shards/d", shard("d"));
    const moves = (await ring.read("/moves")).moves;
    expect(await ring.call("PATCH", "/shards/a", { url: "https://a2.example.net" })).toMatchObject({
      status: 200,
    });
    expect(await ring.call("PUT", "/shards/spare", shard("spare", { weight: 0 }))).toMatchObject({
      status: 200,
    });
    await ring.call("PATCH", "/shards/d", { url: "https://d2.example.net" });
    const { spec } = (await ring.read()).staged;
    await ring.call("PUT", "", {
      ...spec,
      timeoutMs: 5,
      shards: spec.shards.map((each) => ({ ...each, down: each.id === "b" })),
    });

    const kept = [{ url: "https://a2.example.net" }, { down: true }, { id: "c" }];
    expect((await ring.read()).spec).toMatchObject({ timeoutMs: 5, shards: [...kept, { id: "spare" }] });
    expect((await ring.call("POST", FENCED)).body.plan.moves).toEqual(moves);
    expect((await ring.read()).spec).toMatchObject({
      timeoutMs: 5,
      shards: [...kept, { url: "https://d2.example.net" }, { id: "spare" }],
    });
  });

  test("refuses a new hash or seed even by force, and stages a new key", async () => {
    const ring = await storeRing("rekey", "abc", { seed: 1 });
    for (const fields of [{ seed: 2 }, { hash: "siphash" }, { mode: "cache", seed: 2 }]) {
      expect(await ring.call("PUT", "?force=true", storeSpec("rekey", "abc", fields))).toMatchObject(
        refusal(409, "store_rehash"),
      );
    }
    expect(
      await ring.call("PUT", "?force=true", storeSpec("rekey", "abc", { key: ["{path}"] })),
    ).toMatchObject({ status: 202 });
    expect((await ring.read()).spec.key).toEqual(["{segment:2}"]);
  });

  test("stages a rollback that moves slots", async () => {
    const ring = await storeRing("undo");
    const before = await ring.owners();
    await ring.call("PUT", "/shards/d", shard("d"));
    await ring.call("POST", FENCED);
    expect(await ring.call("POST", "/rollback", { version: 1 })).toMatchObject({ status: 202 });
    expect(await ring.owners()).toContain("d");
    await ring.call("POST", FENCED);
    expect(await ring.owners()).toEqual(before);
  });

  test("promotes another holder only by a committed demotion, which copies nothing", async () => {
    const ring = await storeRing("demote", "abcd", { replicas: 2, shardsReplicate: true });
    await ring.call("PATCH", "/shards/a", { down: true });
    const key = `key-${(await ring.owners()).indexOf("a")}`;
    const placement = async () => (await ring.call("POST", "/locate", { keys: [key] })).body.placements[0];
    const { shards, target } = await placement();
    expect(target).toBeNull();

    const demoted = await ring.call("POST", "/shards/a/demote");
    expect(demoted).toMatchObject({
      status: 202,
      body: { plan: { moved: 0, ownersMoved: expect.closeTo(0.25, 2) } },
    });
    await ring.call("POST", FENCED);
    expect(await placement()).toMatchObject({ shards: shards.toReversed(), target: shards[1] });
    expect(await ring.call("PATCH", "/shards/a", { down: false })).toMatchObject({ status: 200 });
    expect(await ring.owners()).not.toContain("a");
  });

  test("cannot hand off by itself without the secret", async () => {
    const answer = await stack.admin("PUT", "/v1/rings/auto", storeSpec("auto", "ab", { handoff: "auto" }));
    expect(answer).toMatchObject(refusal(400, "invalid_request", /RINGWAY_SECRET/));
  });
});

describe("pins", () => {
  const cells = (name) =>
    storeRing(name, "abc", { onUnpinned: "reject", pins: { acme: "a", bolt: "b", core: "c" } });

  test("apply at once when no data moves, and outlast a spec that leaves them out", async () => {
    const ring = await cells("new");
    const key = "é/ %";
    expect(await ring.call("PUT", `/pins/${encodeURIComponent(key)}`, { shard: "b" })).toMatchObject({
      status: 200,
    });
    const grown = await ring.call("PUT", "", storeSpec("new", "abcd", { onUnpinned: "reject" }));
    expect(grown).toMatchObject({ status: 200, body: { plan: { moved: 0 } } });
    expect(await ring.owners([key, "acme", "stranger"])).toEqual(["b", "a", undefined]);
    expect(await ring.call("DELETE", "/shards/a")).toMatchObject(
      refusal(400, "invalid_request", /"acme" is pinned/),
    );
  });

  test("that move data are staged, committed and aborted one by one", async () => {
    const ring = await cells("moves");
    expect(await ring.call("PATCH", "/pins", { pins: { acme: "b", bolt: "c", dart: "a" } })).toMatchObject({
      status: 202,
    });
    expect(await ring.owners(["acme", "bolt", "dart"])).toEqual(["a", "b", "a"]);
    expect(await ring.call("PUT", "/pins/acme", { shard: "c" })).toMatchObject(
      refusal(409, "handoff_pending"),
    );
    await ring.call("POST", "/pins/acme/pause");
    expect((await ring.read("/pins")).moves).toMatchObject([
      { key: "acme", from: "a", to: "b", paused: true },
      { key: "bolt", from: "b", to: "c", paused: false },
    ]);
    expect(await ring.call("POST", "/pins/acme/commit")).toMatchObject(refusal(409, "not_fenced"));
    await ring.call("POST", `/pins/acme${FENCED}`);
    await ring.call("POST", "/pins/bolt/abort");
    expect(await ring.read("/pins")).toMatchObject({ pins: { acme: "b", bolt: "b" }, moves: [] });
  });

  test("cannot give a key a new owner by way of unpinning it", async () => {
    const ring = await cells("detour");
    expect(await ring.call("DELETE", "/pins/acme")).toMatchObject({ status: 200 });
    expect(await ring.call("PUT", "/pins/acme", { shard: "b" })).toMatchObject({ status: 202 });
    expect(await ring.owners(["acme"])).toEqual([undefined]);
  });

  test("in a spec are staged when they move data, and guarded when most would be dropped", async () => {
    const ring = await cells("whole");
    const withPins = (pins) => storeSpec("whole", "abc", { onUnpinned: "reject", pins });
    expect(await ring.call("PUT", "", withPins({}))).toMatchObject(refusal(409, "large_move", /3 of 3/));
    expect(await ring.call("PUT", "", withPins({ acme: "c", bolt: "b", core: "c" }))).toMatchObject({
      status: 202,
    });
    expect(await ring.call("PUT", "/pins/dart", { shard: "a" })).toMatchObject({ status: 200 });
    await ring.call("POST", FENCED);
    expect(await ring.owners(["acme", "dart"])).toEqual(["c", "a"]);
  });

  test("on a hashed key move it, unless they name its owner", async () => {
    const ring = await storeRing("hashed", "ab");
    const [owner] = await ring.owners(["k"]);
    expect(await ring.call("PUT", "/pins/k?dryRun", { shard: owner === "a" ? "b" : "a" })).toMatchObject({
      body: { result: "staged" },
    });
    expect(await ring.call("PUT", "/pins/k", { shard: owner })).toMatchObject({ status: 200 });
  });
});

describe("nothing strands a store's keys unasked", () => {
  test("rejecting unpinned keys needs force", async () => {
    const ring = await storeRing("closing");
    const spec = storeSpec("closing", "abc", { onUnpinned: "reject" });
    expect(await ring.call("PUT", "", spec)).toMatchObject(refusal(409, "large_move", /Pin each key/));
    expect(await ring.call("PUT", "?force=true", spec)).toMatchObject({ status: 200 });
  });

  test("a ring made again on the same shards finds its keys, and one on others is staged", async () => {
    const ring = await storeRing("again");
    await ring.call("PUT", "/shards/d", shard("d"));
    await ring.call("POST", FENCED);
    const before = await ring.owners();
    await ring.call("DELETE", "?force=true");
    expect((await ring.call("PUT", "?dryRun", storeSpec("again"))).body.result).toBe("staged");
    expect(await ring.call("PUT", "", storeSpec("again", "dcba"))).toMatchObject({ status: 201 });
    expect(await ring.owners()).toEqual(before);
  });

  test("taking back part of what is staged is carried out or refused, never ignored", async () => {
    const ring = await storeRing("retract");
    await ring.call(
      "PUT",
      "",
      storeSpec("retract", "", {
        shards: [shard("a", { down: true }), ...[..."bcd"].map((id) => shard(id))],
      }),
    );
    expect(await ring.call("PATCH", "/shards/a", { down: false })).toMatchObject({
      status: 200,
      body: { result: "changed" },
    });
    await ring.call("POST", FENCED);
    expect((await ring.read()).spec.shards[0]).toEqual(shard("a", { weight: 1 }));

    const pinned = await storeRing("repin", "ab", { pins: { k: "a" } });
    await pinned.call("PUT", "/pins/k", { shard: "b" });
    expect(await pinned.call("PUT", "/pins/k", { shard: "a" })).toMatchObject(
      refusal(409, "handoff_pending"),
    );
  });
});
