import { afterAll, beforeAll, expect, test } from "vitest";
import { cacheRing, fleet, keys } from "../ring/fleet.ts";
import { type Stack, startStack, until } from "../support/stack.ts";

let stack: Stack;
beforeAll(async () => {
  stack = await startStack();
});
afterAll(() => stack.stop());

async function owners(ring, some = keys(2000)) {
  const { body } = await stack.admin("POST", `/v1/rings/${ring}/locate`, { keys: some });
  return body.placements.map((placement) => placement.shards[0]);
}

// The two runtimes hand a key to their encoder from different lengths.
test.each([
  ["murmur3", 0xdeadbeef],
  ["siphash", "ab".repeat(16)],
  ["crc32", 0],
  ["md5", 0],
])("%s gives the same owners in workerd as in Node", async (hash, seed) => {
  const spec = { mode: "cache", routes: [`${hash}.test/*`], hash, seed, shards: fleet(20) };
  await stack.admin("PUT", `/v1/rings/${hash}`, spec);
  const ring = cacheRing(spec.shards, spec);
  const some = keys(130).flatMap((_, i) => ["y", "é", "😀", "\ud800"].map((end) => "x".repeat(i) + end));
  expect(await owners(hash, some)).toEqual(some.map((key) => ring.owner(key).id));
});

test.each([
  ["cache", "?steps=3&everyMs=100"],
  ["store", ""],
])("a %s ring placed as nginx is evened out by a staged change", async (mode, query) => {
  const spec = { mode, routes: [`${mode}.test/*`], key: ["{path}"], shards: fleet(10).toReversed() };
  const path = `/v1/rings/${mode}`;
  await stack.admin("PUT", path, { ...spec, placement: "nginx" });
  const nginx = cacheRing(spec.shards, { placement: "nginx" });
  const ownersIn = (ring) => keys(2000).map((key) => ring.owner(key).id);

  expect((await stack.admin("PUT", path + query, spec)).status).toBe(202);
  if (mode === "store") {
    expect(await owners(mode)).toEqual(ownersIn(nginx));
    await stack.admin("POST", `${path}/commit?fenced=true`);
  }
  await until("the change is whole", async () => !(await stack.admin("GET", `${path}/status`)).body.handoff);
  expect(await owners(mode)).toEqual(ownersIn(cacheRing(spec.shards, {}, nginx)));
});
