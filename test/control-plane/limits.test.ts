import { expect, test } from "vitest";
import { cacheSpec, fleet, shard, someKeys } from "../support/specs.ts";
import { createRing, refusal, useStack } from "./support.ts";

// As deployed: without the binding that allows shards at IP addresses.
const stack = useStack({
  adjust: (router, control) => [router, { ...control, bindings: { ...control.bindings, RINGWAY_LOCAL: "" } }],
});

test.each(["http://192.0.2.10:7180", "http://[2001:db8::1]", "http://3221225994"])(
  "a shard at %s needs a host name or a binding",
  async (url) => {
    const put = (fields) =>
      stack.admin(
        "PUT",
        "/v1/rings/ip?dryRun",
        cacheSpec("ip", "", { shards: [{ id: "a", url, ...fields }] }),
      );
    expect(await put({})).toMatchObject(refusal(400, "invalid_request", /\/shards\/0\/url.*host name/));
    expect(await put({ binding: "VPC" })).toMatchObject({ status: 200 });
  },
);

test("a request may have 4 MiB, 10,000 keys and keys of 16 KiB", async () => {
  const ring = await createRing(stack, "sizes", cacheSpec("sizes"));
  const padded = (bytes) => JSON.stringify(cacheSpec("sizes")).padEnd(bytes);
  expect((await ring.call("PUT", "", padded(4 * 2 ** 20))).status).toBe(200);
  expect(await ring.call("PUT", "", padded(4 * 2 ** 20 + 1))).toMatchObject(
    refusal(413, "body_too_large", /4 MiB/),
  );
  expect(await ring.owners(someKeys(10_000))).toHaveLength(10_000);
  expect(await ring.call("POST", "/locate", { keys: someKeys(10_001) })).toMatchObject(
    refusal(400, "invalid_request", /10,000/),
  );
  expect(await ring.owners(["é".repeat(8192)])).toHaveLength(1);
  expect(await ring.call("POST", "/locate", { keys: [`${"é".repeat(8192)}x`] })).toMatchObject(
    refusal(400, "invalid_request", /16 KiB/),
  );
});

test("a ring may have 10,000 shards with 3 replicas, and all rings 16 MiB", async () => {
  const big = (name) =>
    cacheSpec(name, "", { replicas: 3, shards: fleet(10_000, (i) => ({ zone: `z${i % 5}` })) });
  const ring = await createRing(stack, "big", big("big"));
  const owners = await ring.owners();
  expect(await ring.call("PUT", "/shards/more", shard("more"))).toMatchObject(
    refusal(400, "invalid_request", /10,000 shards/),
  );
  expect((await ring.call("DELETE", "/shards/s1")).body.plan.moved).toBeCloseTo(1e-4, 5);
  await ring.call("POST", "/rollback", { version: 1 });
  expect(await ring.owners()).toEqual(owners);

  // Each of these tables takes 1 MiB a replica.
  const wide = (name, replicas) => cacheSpec(name, "abcde", { replicas, slotBits: 20 });
  await createRing(stack, "wide1", wide("wide1", 5));
  await createRing(stack, "wide2", wide("wide2", 4));
  expect(await stack.admin("PUT", "/v1/rings/wide3", wide("wide3", 1))).toMatchObject(
    refusal(409, "limit_exceeded", /limit is 16 MiB/),
  );
  await stack.published();
  const { byteLength } = await (await stack.kv()).get("snapshot", "arrayBuffer");
  expect(Math.ceil(byteLength / 2 ** 20)).toBe(16);
  for (const name of ["big", "wide1", "wide2"]) await stack.admin("DELETE", `/v1/rings/${name}?force=true`);
});

test("history keeps 100 versions", async () => {
  const ring = await createRing(stack, "long", cacheSpec("long"));
  for (let i = 0; i < 101; i++) await ring.call("PATCH", "/shards/a", { down: i % 2 === 0 });
  expect((await ring.read("/versions")).versions.map(({ version }) => version)).toEqual(
    Array.from({ length: 100 }, (_, i) => 102 - i),
  );
  expect(await ring.call("POST", "/rollback", { version: 2 })).toMatchObject(
    refusal(404, "version_not_found", /from 3 to 102/),
  );
  expect((await ring.call("POST", "/rollback", { version: 3 })).status).toBe(200);
});

test("there may be 100 rings", async () => {
  const { rings } = (await stack.admin("GET", "/v1/rings")).body;
  for (let i = rings.length; i < 100; i++) await createRing(stack, `r${i}`, cacheSpec(`r${i}`, "a"));
  expect(await stack.admin("PUT", "/v1/rings/over", cacheSpec("over"))).toMatchObject(
    refusal(409, "limit_exceeded", /100 rings/),
  );
  expect((await stack.admin("PUT", "/v1/rings/r99/shards/b", shard("b"))).status).toBe(200);
});
