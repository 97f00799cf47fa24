import { afterAll, beforeAll, expect, test } from "vitest";
import type { Answer } from "../../client/index.ts";
import { cacheSpec, shard, someKeys, storeSpec } from "../support/specs.ts";
import { startStack } from "../support/stack.ts";
import { createRing, refusal, useStack } from "./support.ts";

const source = useStack();
const RINGS = ["cache", "store", "nginx"];
const others = [];
let backup: Answer<"GET /v1/backup">;
let snapshot: ArrayBuffer;

const fresh = async () => others[others.push(await startStack()) - 1];
const stateOf = (stack, paths = ["", "/table", "/pins", "/versions"]) =>
  Promise.all(
    RINGS.flatMap((name) =>
      paths.map(async (path) => (await stack.admin("GET", `/v1/rings/${name}${path}`)).body),
    ),
  );

beforeAll(async () => {
  const cache = await createRing(
    source,
    "cache",
    cacheSpec("cache", "abc", { replicas: 2, pins: { "\ufeffé": "b", k: "a" } }),
  );
  await cache.call("PUT", "/shards/d", shard("d"));
  await (await createRing(source, "store", storeSpec("store"))).call("PUT", "/shards/d", shard("d"));
  await createRing(source, "nginx", cacheSpec("nginx", "cab", { placement: "nginx" }));
  await (await createRing(source, "gone", cacheSpec("gone"))).call("DELETE", "?force=true");
  backup = (await source.admin("GET", "/v1/backup")).body;
  await source.published();
  snapshot = await (await source.kv()).get("snapshot", "arrayBuffer");
});
afterAll(() => Promise.all(others.map((stack) => stack.stop())));

test("a backup opens whole on an empty control plane, and a damaged one changes nothing", async () => {
  const target = await fresh();
  const text = JSON.stringify(backup, null, 2);
  const [part, ...parts] = backup.parts;
  const [record, ...records] = backup.rings;
  const live = { ...record.live, layout: { ...record.live.layout, slotBits: 13 } };
  for (const [damaged, cause] of [
    [text.slice(0, text.length / 2), /ends early/],
    [{ ...backup, parts }, /lacks its part/],
    [{ ...backup, parts: [{ ...part, base64: ["AAAA"] }, ...parts] }, /checksum/],
    [{ ...backup, rings: [{ ...record, live }, ...records] }, /does not match/],
    [{ ...backup, ringwayBackup: 3 }, /format 3/],
    [cacheSpec("cache"), /not a Ringway backup/],
  ]) {
    expect(await target.admin("POST", "/v1/restore", damaged)).toMatchObject(
      refusal(400, "invalid_backup", cause),
    );
  }
  expect((await target.admin("POST", "/v1/restore?dryRun", text)).status).toBe(200);
  expect((await target.admin("GET", "/v1/rings")).body).toMatchObject({ rings: [], deleted: [] });

  expect((await target.admin("POST", "/v1/restore", `\ufeff${text.replaceAll("\n", "\r\n")}`)).status).toBe(
    200,
  );
  expect(await stateOf(target)).toEqual(await stateOf(source));
  expect((await target.admin("POST", "/v1/rings/gone/rollback", { version: 1 })).status).toBe(200);
  expect((await target.admin("POST", "/v1/rings/cache/rollback", { version: 1 })).status).toBe(200);
  expect((await target.admin("POST", "/v1/rings/store/commit?fenced=true")).body.plan.moved).toBe(0.25);

  // The store's keys have moved since the backup, so going back to it would strand them.
  const moved = (await target.admin("GET", "/v1/rings/store/table")).body;
  expect(await target.admin("POST", "/v1/restore", backup)).toMatchObject(
    refusal(409, "large_move", /"store".*"gone"/),
  );
  expect((await target.admin("POST", "/v1/restore?force=true", backup)).status).toBe(200);
  expect((await target.admin("GET", "/v1/rings/store/table")).body).toEqual({
    ...moved,
    version: moved.version + 1,
  });
  await target.admin("POST", "/v1/rings/store/commit?fenced=true");
  expect((await target.admin("GET", "/v1/rings/store/table")).body.shards).toEqual([..."abc"]);
  expect((await target.admin("POST", "/v1/rings/store/rollback", { version: moved.version })).status).toBe(
    202,
  );
});

test("a control plane that has lost its state changes nothing until it adopts KV's snapshot", async () => {
  const target = await fresh();
  await (await target.kv()).put("snapshot", snapshot);
  expect(await target.admin("PUT", "/v1/rings/store?force=true", storeSpec("store"))).toMatchObject(
    refusal(409, "foreign_snapshot", /adopt/),
  );
  expect(await target.admin("POST", "/v1/snapshot/overwrite")).toMatchObject(
    refusal(409, "large_move", /would be deleted/),
  );

  expect((await target.admin("POST", "/v1/snapshot/adopt")).status).toBe(200);
  expect(await stateOf(target, ["/table", "/pins"])).toEqual(await stateOf(source, ["/table", "/pins"]));
  expect((await target.admin("PUT", "/v1/rings/store", storeSpec("store"))).body.result).toBe("unchanged");
  const locate = async (stack) =>
    (await stack.admin("POST", "/v1/rings/nginx/locate", { keys: someKeys(50) })).body;
  expect(await locate(target)).toEqual(await locate(source));
  await target.published();
});
