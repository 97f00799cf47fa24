import { expect, test } from "vitest";
import { cacheSpec, shard } from "../support/specs.ts";
import { startStack, TOKEN } from "../support/stack.ts";
import { createRing, refusal, useStack } from "./support.ts";

const stack = useStack();

async function bearer(fields) {
  const { status, body } = await stack.admin("POST", "/v1/tokens", { name: "ci", ...fields });
  expect(status).toBe(201);
  const call = (method, path, payload?) =>
    stack.admin(method, path, payload, { authorization: `Bearer ${body.token}` });
  return Object.assign(call, { id: body.id, token: body.token });
}

test("with no token set, everything is refused", async () => {
  const bare = await startStack({ token: "" });
  for (const path of ["/v1/rings", "/", "/openapi.json"]) {
    expect(await bare.admin("GET", path, undefined, { authorization: "Bearer " })).toMatchObject(
      refusal(503, "token_not_configured"),
    );
  }
  await bare.stop();
});

test.each(["", "Bearer", "Bearer wrong", `Basic ${TOKEN}`, `Bearer ${TOKEN}x`])(
  "the header %j is refused",
  async (authorization) => {
    for (const path of ["/v1/rings", "/v1/unknown"]) {
      expect(await stack.admin("GET", path, undefined, { authorization })).toMatchObject(
        refusal(401, "unauthorized"),
      );
    }
  },
);

test("the routers' way in is closed to the public", async () => {
  expect(await stack.admin("POST", "/report", {})).toMatchObject({ status: 404 });
});

test("a scope allows its own calls and those below it, and history names the token", async () => {
  const ring = await createRing(stack, "scopes", cacheSpec("scopes"));
  const statuses = async (scope) => {
    const as = await bearer({ name: `${scope}r`, scope });
    return [
      await as("POST", "/v1/rings/scopes/locate", { keys: ["k"] }),
      await as("PUT", "/v1/rings/scopes/shards/d", shard("d")),
      await as("GET", "/v1/tokens"),
      await as("GET", "/v1/backup"),
    ].map(({ status }) => status);
  };
  expect(await statuses("read")).toEqual([200, 403, 403, 403]);
  expect(await statuses("write")).toEqual([200, 200, 403, 403]);
  expect(await statuses("admin")).toEqual([200, 200, 200, 200]);
  expect((await ring.read("/versions")).versions[0]).toMatchObject({ version: 2, by: "writer" });
});

test("a token stops working when it is revoked or expires", async () => {
  const as = await bearer({ scope: "read" });
  expect((await as("GET", "/v1/rings")).status).toBe(200);
  await stack.admin("DELETE", `/v1/tokens/${as.id}`);
  expect(await as("GET", "/v1/rings")).toMatchObject(refusal(401, "unauthorized"));
  const old = await bearer({ scope: "read", expiresAt: "2020-01-01T00:00:00Z" });
  expect(await old("GET", "/v1/rings")).toMatchObject(refusal(401, "unauthorized", /expired/));
});

test("a token's secret is shown once", async () => {
  const create = () =>
    stack.admin("POST", "/v1/tokens", { name: "once", scope: "read" }, { "idempotency-key": "once" });
  const { token, id } = (await create()).body;
  const later = JSON.stringify([
    await create(),
    await stack.admin("GET", "/v1/tokens"),
    await stack.admin("GET", "/v1/backup"),
  ]);
  expect(later).toContain(id);
  expect(later).not.toContain(token);
});

test("a token limited to some rings neither sees the others nor takes their traffic", async () => {
  await createRing(stack, "theirs", cacheSpec("theirs", "ab", { routes: ["*.shop.test/*"] }));
  const as = await bearer({ scope: "admin", rings: ["mine"] });
  expect((await as("PUT", "/v1/rings/mine", cacheSpec("mine"))).status).toBe(201);
  expect((await as("GET", "/v1/rings")).body.rings.map(({ name }) => name)).toEqual(["mine"]);
  for (const path of ["rings/theirs", "rings/theirs/table", "rings/absent", "backup", "tokens"]) {
    expect(await as("GET", `/v1/${path}`)).toMatchObject(refusal(403, "forbidden"));
  }
  for (const fields of [
    { routes: ["*.shop.test/*"] },
    { routes: ["eu.shop.test/*"] },
    { keyless: ["*.shop.test/login"] },
  ]) {
    const answer = await as("PUT", "/v1/rings/mine", cacheSpec("mine", "abc", fields));
    expect(answer).toMatchObject(refusal(403, "forbidden"));
    expect(answer.body.detail).not.toContain("theirs");
  }
});

test("a register token leases its own ids on its own hosts, and does nothing else", async () => {
  await createRing(
    stack,
    "pool",
    cacheSpec("pool", "", { shards: [shard("gpu-0", { url: "https://0.pool.test" })] }),
  );
  const as = await bearer({ scope: "register", rings: ["pool"], ids: ["gpu-*"], hosts: ["*.pool.test"] });
  const lease = { url: "https://1.pool.test", leaseMs: 60_000, weight: 3 };
  const put = async (id, fields = {}) =>
    (await as("PUT", `/v1/rings/pool/shards/${id}`, { ...lease, ...fields })).status;
  expect(await put("gpu-1")).toBe(200);
  expect([
    await put("cpu-1"),
    await put("gpu-0"),
    await put("gpu-2", { url: "https://1.pool.test.example.net" }),
    await put("gpu-2", { leaseMs: undefined }),
    await put("gpu-2", { binding: "INSIDE" }),
    (await as("DELETE", "/v1/rings/pool/shards/gpu-1")).status,
    (await as("GET", "/v1/rings/pool")).status,
  ]).toEqual(Array(7).fill(403));
});
