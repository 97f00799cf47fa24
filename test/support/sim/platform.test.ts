// The simulated platform must be as harsh as the real one, or the runs on it prove nothing.
import { expect, test } from "vitest";
import { QUORUMS } from "../store/admin.ts";
import { simulateFleet } from "../store/fleet.ts";
import { CONTROL } from "./control.ts";
import { simulate } from "./index.ts";
import { Invocation, SUBREQUESTS_MAX } from "./invocation.ts";

test.each([
  ["nothing", 0, []],
  ["work that takes 5 s", 5_000, ["call", "1 s"]],
  ["work that takes an hour", 3_600_000, ["call", "1 s", "20 s"]],
])("a request that ends waiting for %s hears only of what comes in time", (_, workMs, expected) =>
  simulate(1, async ({ clock, network }) => {
    const invocation = new Invocation(clock, network, "here");
    const heard = [];
    invocation.fetch(network.serve("a").url).then(() => heard.push("call"));
    for (const seconds of [1, 20, 40])
      invocation.setTimeout(() => heard.push(`${seconds} s`), seconds * 1_000);
    if (workMs > 0) invocation.waitUntil(clock.sleep(workMs));
    invocation.end();
    await clock.sleep(60_000);
    expect(heard).toEqual(expected);
  }),
);

test("a call past the limit fails, and is noted", () =>
  simulate(1, async ({ clock, network }) => {
    const { url } = network.serve("a");
    const invocation = new Invocation(clock, network, "here");
    for (let i = 0; i < SUBREQUESTS_MAX; i++) await invocation.fetch(url);
    expect([...network.overLimit]).toEqual([]);
    await expect(invocation.fetch(url)).rejects.toThrow("Too many subrequests");
    expect([...network.overLimit]).toEqual(["here"]);
  }));

test("each host keeps its own clock across timers and calls", () =>
  simulate(1, async ({ clock, network }) => {
    const skew = () => Date.now() - clock.now();
    const inner = Object.assign(
      network.serve("inner", () => Response.json(skew())),
      { skewMs: -7 },
    );
    const outer = network.serve("outer", async () => {
      await new Promise((resolve) => setTimeout(resolve, 5));
      return Response.json([skew(), await (await network.fetch(inner.url)).json(), skew()]);
    });
    outer.skewMs = 60_000;
    const answers = await Promise.all(
      [outer, inner].map(async ({ url }) => (await network.fetch(url)).json()),
    );
    expect([...answers, skew()]).toEqual([[60_000, -7, 60_000], -7, 0]);
  }));

test("a router stamps by its own clock", () =>
  simulateFleet(1, async (fleet, sim) => {
    await fleet.create("abc", QUORUMS);
    const router = Object.assign(sim.router(), { skewMs: 600_000 });
    const response = await router.fetch("/kv/k", { method: "PUT", body: "v" });
    expect(Number.parseInt(response.headers.get("ringway-stamp"), 10)).toBeGreaterThan(
      sim.clock.now() + 500_000,
    );
  }));

test.each([
  ["here", "a", false],
  ["a", "here", true],
])("with the link from %s to %s cut, a request fails (served: %s)", (from, to, isServed) =>
  simulateFleet(1, async (fleet, sim) => {
    await fleet.create("a");
    sim.network.cut(from, to);
    expect((await sim.router("here").fetch("/kv/k")).status).toBe(502);
    expect(fleet.shards.a.served.length > 0).toBe(isServed);
    expect((await sim.router("there").fetch("/kv/k")).status).toBe(404);
  }),
);

test.each([CONTROL, "b"])("a handoff waits while nothing from %s reaches its source", (from) =>
  simulateFleet(1, async (fleet, sim) => {
    await fleet.create("a");
    sim.network.cut(from, "a");
    await fleet.add("b", { weight: 0.1 });
    await sim.clock.sleep(20_000);
    expect((await fleet.status()).handoff.slotsDone).toBe(0);
    sim.network.heal();
    await fleet.settled();
  }),
);

test("a late request arrives after its caller has given up, and only a safe one arrives twice", () =>
  simulate(1, async ({ clock, network }) => {
    const arrived = [];
    const { url } = network.serve(
      "a",
      async (request) => new Response(`${arrived.push(await request.text())}`),
    );
    Object.assign(network.faults, { late: 1, duplicated: 1, lateMs: 1_000_000 });
    for (const [body, headers] of [["write"], ["call", { "ringway-call": "any" }]]) {
      const answer = network.fetch(url, { method: "POST", body, headers, signal: AbortSignal.timeout(20) });
      await expect(answer).rejects.toThrow("timed out");
    }
    expect(arrived).toEqual([]);
    await clock.sleep(1_000_100);
    expect(arrived.sort()).toEqual(["call", "call", "write"]);
  }));
