import { sign } from "hono/jwt";
import { expect, test } from "vitest";
import { KEYS, useRouter } from "../worker/harness.ts";

const JWT_SECRET = "signing secret";
const router = useRouter({ entry: "examples/embedded/index.ts", bindings: { JWT_SECRET } });

async function signedIn(tenant: string, secret = JWT_SECRET) {
  return { headers: { authorization: `Bearer ${await sign({ tenant }, secret)}` } };
}

test("the app routes by the verified tenant, and keeps its own pages", async () => {
  const { call, ring, callCount } = await router.serve("abc", { mode: "store" });
  expect((await call("/about")).text).toContain("the app itself");
  for (const init of [{}, await signedIn("acme", "another secret"), await signedIn("")]) {
    expect((await call("/orders", init)).status).toBe(401);
  }
  expect(callCount()).toBe(0);
  for (const tenant of KEYS.slice(0, 12)) {
    expect((await call("/orders", await signedIn(tenant))).text).toBe(ring.owner(tenant).id);
  }
});
