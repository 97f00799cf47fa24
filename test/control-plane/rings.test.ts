import { expect, test } from "vitest";
import { buildRing } from "../../ring/index.ts";
import { startShards } from "../support/shards.ts";
import { cacheSpec, shard, someKeys } from "../support/specs.ts";
import { until } from "../support/stack.ts";
import { createRing, refusal, useStack } from "./support.ts";

const stack = useStack();
const cacheRing = (name, ids?, fields?) => createRing(stack, name, cacheSpec(name, ids, fields));

test("a request reaches its key's shard, and a new shard takes only its own share", async () => {
  const shards = await startShards([..."abcd"]);
  const ring = await cacheRing("main", "", {
    routes: ["*/main/*"],
    shards: shards.slice(0, 3).map(({ spec }) => spec),
  });
  const paths = someKeys(60).map((key) => `/main/${key}`);
  const reached = async () => {
    await stack.routed("main", paths[0]);
    return Promise.all(paths.map(async (path) => (await (await fetch(stack.routerUrl + path)).json()).shard));
  };
  const before = await reached();
  expect(before).toEqual(await ring.owners(paths));

  expect(await ring.call("PUT", "/shards/d", { url: shards[3].url })).toMatchObject({
    status: 200,
    body: { version: 2, plan: { moved: 0.25 } },
  });
  const after = await reached();
  expect(after).toEqual(await ring.owners(paths));
  expect(new Set(after.filter((id, i) => id !== before[i]))).toEqual(new Set(["d"]));
  await Promise.all(shards.map((each) => each.stop()));
});

test("the table and locate agree with the library", async () => {
  const spec = cacheSpec("same", "abcde", { replicas: 2, seed: 7 });
  const ring = await createRing(stack, "same", spec);
  const built = buildRing(spec);
  const table = await ring.read("/table");
  expect(table).toMatchObject({ version: 1, hash: "murmur3", seed: 7, slotBits: 12, shards: [..."abcde"] });
  expect(table.holders.flat()).toEqual([...built.table.cells]);
  const keys = ["a", "ключ", "😀"];
  const { placements } = (await ring.call("POST", "/locate", { keys })).body;
  expect(placements.map(({ shards }) => shards)).toEqual(
    keys.map((key) => built.holders(key).map(({ id }) => id)),
  );
});

test("each ring draws a seed of its own, and keeps it", async () => {
  const [one, other] = [await cacheRing("seed1"), await cacheRing("seed2")];
  const { seed } = await one.read("/table");
  expect((await other.read("/table")).seed).not.toBe(seed);
  await one.call("PUT", "", cacheSpec("seed1", "abcd"));
  expect((await one.read("/table")).seed).toBe(seed);
});

test("a dry run writes nothing, and equals the real change", async () => {
  const ring = await cacheRing("dry");
  const table = await ring.read("/table");
  const dry = await ring.call("PUT", "/shards/d?dryRun=true", shard("d"));
  expect(dry).toMatchObject({
    status: 200,
    body: { dryRun: true, result: "changed", version: 1, fromVersion: 1 },
  });
  expect(await ring.call("PUT", "/shards/d?dryrun=true", shard("d"))).toMatchObject(
    refusal(400, "invalid_request", /"dryRun"/),
  );
  expect(await ring.read("/table")).toEqual(table);

  expect((await ring.call("PUT", "/shards/d", shard("d"))).body.plan).toEqual(dry.body.plan);
  const after = await ring.read("/table");
  const changed = after.holders[0].flatMap((index, slot) =>
    index === table.holders[0][slot] ? [] : { slot, from: [table.shards[table.holders[0][slot]]], to: ["d"] },
  );
  expect(dry.body.plan.moves).toMatchObject(changed);
});

test("a write that changes nothing makes no version", async () => {
  const ring = await cacheRing("noop");
  const unchanged = { status: 200, body: { result: "unchanged", version: 1 } };
  expect(await ring.call("PUT", "", cacheSpec("noop", "cab"))).toMatchObject(unchanged);
  expect(await ring.call("PUT", "", (await ring.read()).spec)).toMatchObject(unchanged);
  expect(await ring.call("PATCH", "/shards/a", { down: false })).toMatchObject(unchanged);
  expect(await ring.call("POST", "/rollback", { version: 1 })).toMatchObject(unchanged);
});

test("a new URL or a down mark moves no slot, and locate passes over the shard that is down", async () => {
  const ring = await cacheRing("marks");
  const { holders } = await ring.read("/table");
  await ring.call("PATCH", "/shards/b", { url: "https://new.example.net/base", down: true, zone: null });
  expect((await ring.read("/table")).holders).toEqual(holders);
  const { placements } = (await ring.call("POST", "/locate", { keys: someKeys(200) })).body;
  expect(new Set(placements.filter(({ shards }) => shards[0] === "b").map(({ target }) => target))).toEqual(
    new Set("ac"),
  );
  expect(placements.filter(({ shards, target }) => shards[0] !== "b" && target !== shards[0])).toEqual([]);
});

test("bad input is refused with its cause, and changes nothing", async () => {
  const ring = await cacheRing("bad", "a");
  const invalid = await ring.call("PATCH", "/shards/a", { weight: -1 });
  expect(invalid.headers.get("content-type")).toBe("application/problem+json");
  expect(invalid).toMatchObject({
    status: 400,
    body: { code: "invalid_request", errors: [{ pointer: "/weight" }] },
  });
  expect(await ring.call("PUT", "", "{")).toMatchObject(refusal(400, "invalid_json"));
  expect(await ring.call("PUT", "/shards/b", shard("c"))).toMatchObject(
    refusal(400, "invalid_request", /\/id/),
  );
  expect(await ring.call("DELETE", "/shards/a?force=true")).toMatchObject(
    refusal(400, "invalid_request", /at least one shard/),
  );
  expect(await ring.call("PATCH", "/shards/z", {})).toMatchObject(refusal(404, "shard_not_found"));
  expect(await ring.call("POST", "/locate", { keys: ["a", ""] })).toMatchObject(
    refusal(400, "invalid_request", /\/keys\/1/),
  );
  expect(await stack.admin("GET", "/v1/rings/none")).toMatchObject(refusal(404, "ring_not_found"));
  expect(await stack.admin("PUT", "/v1/rings/a%20b", cacheSpec("ab"))).toMatchObject(
    refusal(400, "invalid_request", /name/),
  );
  expect(await stack.admin("PUT", "/v1/rings/thief", cacheSpec("BAD"))).toMatchObject(
    refusal(409, "route_conflict", /"bad"/),
  );
  expect((await ring.read()).version).toBe(1);
  expect(await ring.call("PUT", "", `\ufeff${JSON.stringify(cacheSpec("bad", "a"))}\r\n`)).toMatchObject({
    status: 200,
  });
});

test("If-Match refuses a stale write", async () => {
  const ring = await cacheRing("etag");
  const ifMatch = { "if-match": (await ring.call("GET")).headers.get("etag") };
  expect(await ring.call("PUT", "/shards/d", shard("d"), ifMatch)).toMatchObject({ status: 200 });
  expect(await ring.call("PUT", "/shards/e", shard("e"), ifMatch)).toMatchObject(
    refusal(412, "stale_version", /version 2/),
  );
  expect(await ring.call("PUT", "", cacheSpec("etag"), { "if-match": '"0"' })).toMatchObject({ status: 412 });
  expect(await ring.call("PUT", "/shards/e", shard("e"), { "if-match": 'W/"2"' })).toMatchObject({
    status: 200,
  });
});

test("a repeated Idempotency-Key replays the answer, even when its If-Match has gone stale", async () => {
  const ring = await cacheRing("again");
  const headers = { "idempotency-key": "k1", "if-match": '"1"' };
  const first = await ring.call("PUT", "/shards/d", shard("d"), headers);
  await ring.call("DELETE", "/shards/d");
  expect(await ring.call("PUT", "/shards/d", shard("d"), headers)).toMatchObject({
    status: 200,
    body: first.body,
  });
  expect(await ring.call("PUT", "/shards/d", shard("d", { weight: 2 }), headers)).toMatchObject(
    refusal(422, "idempotency_mismatch"),
  );
  expect((await ring.read("/table")).shards).toEqual([..."abc"]);
});

test("concurrent writers lose no update, and only one wins an If-Match", async () => {
  const ring = await cacheRing("race");
  const add = (prefix, headers?) =>
    Promise.all(
      Array.from({ length: 20 }, (_, i) =>
        ring.call("PUT", `/shards/${prefix}${i}`, shard(`${prefix}${i}`), headers),
      ),
    );
  expect(new Set((await add("x")).map(({ body }) => body.version)).size).toBe(20);
  expect((await add("y", { "if-match": '"21"' })).filter(({ status }) => status === 200)).toHaveLength(1);
  expect((await ring.read("/table")).shards).toHaveLength(24);
});

test.each([
  ["most shards", "axyz", {}],
  ["the seed", "abc", { seed: 1 }],
  ["the hash", "abc", { hash: "siphash" }],
  ["the key", "abc", { key: ["{uri}"] }],
  ["the mode", "abc", { mode: "store", key: ["{path}"] }],
])("changing %s needs force", async (what, ids, fields) => {
  const name = what.replace(" ", "-");
  const ring = await cacheRing(name);
  const spec = cacheSpec(name, ids, fields);
  expect(await ring.call("PUT", "", spec)).toMatchObject(refusal(409, "large_move", /force=true/));
  expect(await ring.call("PUT", "?dryRun=true", spec)).toMatchObject({
    status: 200,
    body: { needsForce: true, version: 1 },
  });
  expect(await ring.call("PUT", "?force=true", spec)).toMatchObject({ status: 200, body: { version: 2 } });
});

test("rollback brings back that very table, and a deleted ring", async () => {
  const ring = await cacheRing("back");
  await ring.call("PUT", "/shards/d?reason=growth", shard("d"));
  const table = await ring.read("/table");
  await ring.call("DELETE", "/shards/a");
  expect(await ring.call("POST", "/rollback", { version: 2 })).toMatchObject({
    status: 200,
    body: { version: 4 },
  });
  expect(await ring.read("/table")).toEqual({ ...table, version: 4 });

  expect(await ring.call("DELETE")).toMatchObject(refusal(409, "large_move"));
  expect(await ring.call("DELETE", "?force=true")).toMatchObject({
    status: 200,
    body: { result: "deleted" },
  });
  expect(await ring.call("GET")).toMatchObject(refusal(404, "ring_not_found", /rollback/));
  expect(await ring.call("POST", "/rollback", { version: 5 })).toMatchObject(
    refusal(404, "version_not_found"),
  );
  await ring.call("POST", "/rollback", { version: 4 });
  expect(await ring.read("/table")).toEqual({ ...table, version: 6 });

  const { versions } = await ring.read("/versions");
  expect(versions.map(({ action }) => action)).toEqual([
    "rollback",
    "delete",
    "rollback",
    "change",
    "change",
    "create",
  ]);
  expect(versions[4]).toEqual({
    version: 2,
    action: "change",
    by: "root",
    reason: "growth",
    summary: "add d",
    moved: 0.25,
    at: expect.any(String),
  });
});

test("a shard brought in by steps only gains slots, and no key moves twice", async () => {
  const ring = await cacheRing("ramp");
  const ownersOf = ({ shards, holders }) => holders[0].map((index) => shards[index]);
  const tables = new Map([[1, ownersOf(await ring.read("/table"))]]);
  expect(await ring.call("PUT", "/shards/d?steps=4&everyMs=150", shard("d"))).toMatchObject({ status: 202 });
  await until("the last step", async () => {
    const { handoff } = await ring.read("/status");
    const table = await ring.read("/table");
    tables.set(table.version, ownersOf(table));
    return handoff === null;
  });
  let previous = tables.get(1);
  for (const [version, owners] of tables) {
    expect(owners.filter((id, slot) => id !== previous[slot] && id !== "d")).toEqual([]);
    expect(owners.filter((id) => id === "d")).toHaveLength(Math.max(0, version - 2) * 256);
    previous = owners;
  }
  expect([...tables.keys()].at(-1)).toBe(6);
});

test("steps that are aborted leave a whole ring, which the next apply finishes", async () => {
  const ring = await cacheRing("halt");
  await ring.call("DELETE", "/shards/c?steps=2&everyMs=3600000");
  await until("the first step", async () => (await ring.read("/status")).handoff.steps.done === 1);
  expect(await ring.call("POST", "/abort", undefined, { "if-match": '"2"' })).toMatchObject({ status: 200 });
  expect((await ring.call("PATCH", "/shards/a", { down: true })).body.plan.moved).toBe(0);
  expect((await ring.read("/status")).shards[2].share).toBeCloseTo(1 / 6, 2);
  expect((await ring.call("PUT", "", cacheSpec("halt", "ab"))).body.plan.moved).toBeCloseTo(1 / 6, 2);
});
