// What a deployed control plane says of shards that Cloudflare would keep requests from.
import { expect, onTestFinished, test, vi } from "vitest";
import { adminCalls } from "../../support/admin-calls.ts";
import { type Sim, simulate } from "../../support/sim/index.ts";
import { refusal } from "../support.ts";
import { simRing } from "./simulated.ts";

const onWorkersDev = ({ control }: Sim) =>
  adminCalls("https://control.acme.workers.dev", control.env.RINGWAY_TOKEN!, control.fetch);
const containing = (text: string) => expect.stringContaining(text);
const url = "https://db.acme.workers.dev";

test("a new shard on the account's workers.dev needs a binding, and one that is there already is warned of", () =>
  simulate(1, async (sim) => {
    const ring = await simRing(sim, "r", 2);
    const admin = onWorkersDev(sim);
    const refused = refusal(400, "invalid_request", /service binding/);
    expect(await admin("PUT", "/v1/rings/r/shards/db?dryRun", { url })).toMatchObject(refused);
    expect(await admin("PATCH", "/v1/rings/r/shards/s0", { url })).toMatchObject(refused);
    expect((await admin("PUT", "/v1/rings/r/shards/db", { url, binding: "DB" })).status).toBe(200);
    expect((await ring.status()).warnings).toEqual([]);

    // On a custom domain the account's name cannot be known.
    expect((await ring.call("PATCH", "/shards/s0", { url })).body.plan.notes).toContainEqual(
      containing("1042"),
    );
    expect((await admin("PATCH", "/v1/rings/r/shards/s0", { down: true })).status).toBe(200);
    expect((await ring.status()).warnings).toEqual([containing("1042")]);
  }));

test("it needs none where Workers fetch through the public Internet", () =>
  simulate(2, async (sim) => {
    await simRing(sim, "r", 2);
    vi.stubGlobal("Cloudflare", { compatibilityFlags: { global_fetch_strictly_public: true } });
    onTestFinished(() => void Reflect.deleteProperty(globalThis, "Cloudflare"));
    expect((await onWorkersDev(sim)("PUT", "/v1/rings/r/shards/db", { url })).status).toBe(200);
  }));

test("a shard under a route is noted in the plan that puts it there, and stays in status", () =>
  simulate(3, async (sim) => {
    const ring = await simRing(sim, "r", 2);
    await simRing(sim, "other", 1, { routes: ["*.private.test/*"] });
    const notes = async (body: object) =>
      (await ring.call("PATCH", "/shards/s0", body)).body.plan.notes.join();
    expect(await notes({ url: "http://r.router.test/s0" })).toContain("the route r.router.test/*");
    expect(await notes({ weight: 1.1 })).not.toContain("route");
    expect(await notes({ url: "http://a.private.test" })).toContain("another ring's route");
    expect((await ring.status()).warnings).toEqual([containing("another ring's route")]);
  }));

test.each([
  ["https://a.test:8443", false],
  ["http://a.test:8080", false],
  ["https://a.test:8080", true],
  ["http://a.test:7180", true],
])("the port of %s is noted: %s", (url, isNoted) =>
  simulate(4, async (sim) => {
    const { body } = await (await simRing(sim, "r", 2)).call("PATCH", "/shards/s0", { url });
    expect(body.plan.notes.join().includes("ignores the port")).toBe(isNoted);
  }),
);

test("status asks for a bypass rule while a cache answers for a shard", () =>
  simulate(5, async (sim) => {
    const ring = await simRing(sim, "r", 1, { key: ["{header:x-tenant}"] });
    ring.hosts[0]!.handler = ({ url }) =>
      new Response("", { headers: { "cf-cache-status": url.includes("?") ? "MISS" : "HIT" } });
    await sim.router().fetch(ring.url("/invoice.pdf"), { headers: { "x-tenant": "acme" } });
    await sim.clock.sleep(60_000);
    expect((await ring.status()).warnings).toEqual([expect.stringMatching(/"s0".*bypasses.* s0\.r\.test/)]);
    await sim.clock.sleep(600_000);
    expect((await ring.status()).warnings).toEqual([]);
  }));

test("a deleted store's requests are told so", () =>
  simulate(6, async (sim) => {
    const ring = await simRing(sim, "r", 2, { mode: "store", key: ["{path}"] });
    await ring.call("DELETE", "?force=true");
    await sim.control.published();
    await sim.clock.sleep(180_000);
    expect(await (await sim.router().fetch(ring.url("/k"))).json()).toMatchObject({
      status: 503,
      code: "ring_deleted",
    });
  }));
