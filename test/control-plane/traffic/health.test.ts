import { expect, test } from "vitest";
import { simulate } from "../../support/sim/index.ts";
import { simRing } from "./simulated.ts";

const SECOND = 1_000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const health = { path: "/health" };

test("a shard fails after `fall` probes and recovers after `rise`, though the object is evicted in between", () =>
  simulate(1, async (sim) => {
    const ring = await simRing(sim, "r", 3, { health: { ...health, intervalMs: 30 * SECOND } });
    const shard = async () => (await ring.status()).shards[1];
    const table = (await ring.call("GET", "/table")).body;
    await sim.clock.sleep(5 * SECOND);
    expect(await shard()).toMatchObject({ health: "up", reason: "answered 200" });
    const starts = sim.control.starts;

    ring.hosts[1]!.state = "refusing";
    await sim.clock.sleep(60 * SECOND);
    expect(await shard()).toMatchObject({
      health: "up",
      reason: "could not be reached: connection_refused (2 of 3 to fail)",
    });
    await sim.clock.sleep(30 * SECOND);
    expect(await shard()).toMatchObject({
      health: "failing",
      reason: "could not be reached: connection_refused",
      avoided: true,
    });

    ring.hosts[1]!.state = "up";
    await sim.clock.sleep(30 * SECOND);
    expect(await shard()).toMatchObject({ health: "failing", reason: "answered 200 (1 of 2 to recover)" });
    // An isolate that has never met the shard leaves it alone.
    const cold = sim.router();
    for (let i = 0; i < 30; i++) expect(await (await cold.fetch(ring.url(`/${i}`))).text()).not.toBe("s1");
    await sim.clock.sleep(30 * SECOND);
    expect(await shard()).toMatchObject({ health: "up", avoided: false });

    expect(sim.control.starts - starts).toBeGreaterThanOrEqual(4);
    expect((await ring.call("GET", "/table")).body).toEqual(table);
    expect((await ring.call("GET", "/versions")).body.versions).toHaveLength(1);
  }));

test("healthy shards behind hanging ones do not time out, and at most five probes wait at once", () =>
  simulate(2, async (sim) => {
    const ring = await simRing(sim, "r", 30);
    let [waiting, waitingMax] = [0, 0];
    for (const host of ring.hosts.slice(0, 12)) {
      host.handler = (request) => {
        waitingMax = Math.max(waitingMax, ++waiting);
        return new Promise(() => request.signal.addEventListener("abort", () => waiting--));
      };
    }
    await ring.call("PUT", "", { ...ring.spec, health });
    await sim.clock.sleep(2 * MINUTE);
    const { shards } = await ring.status();
    expect(shards.map((shard) => shard.health)).toEqual([
      ...Array(12).fill("failing"),
      ...Array(18).fill("up"),
    ]);
    expect(shards[0]!.reason).toBe("did not answer in 2000 ms");
    expect(waitingMax).toBe(5);
  }));

test("when most shards fail, routers are told nothing new, then or as the shards recover", () =>
  simulate(3, async (sim) => {
    const ring = await simRing(sim, "r", 6, { health });
    ring.hosts[0]!.state = "refusing";
    await sim.clock.sleep(MINUTE);
    const writes = sim.kv.attempts.length;
    for (const host of ring.hosts.slice(1)) host.state = "resetting";
    await sim.clock.sleep(2 * MINUTE);
    const status = await ring.status();
    expect(status.healthChecks).toMatchObject({ suspect: true, withheld: 5 });
    expect(status.shards[1]!.reason).toMatch(
      /could not be reached: connection_terminated; not avoided.*prober/,
    );

    for (const host of ring.hosts.slice(1)) host.state = "up";
    await sim.clock.sleep(MINUTE);
    expect((await ring.status()).healthChecks).toMatchObject({ suspect: false, withheld: 0 });
    expect(await ring.avoided()).toEqual(["s0"]);
    expect(sim.kv.attempts.length).toBe(writes);
  }));

test("a flapping shard soon costs no KV writes, and returns once it stays up", () =>
  simulate(4, async (sim) => {
    const ring = await simRing(sim, "r", 3, { health });
    for (let flaps = 0; flaps < 30; flaps++) {
      for (const state of ["refusing", "up"] as const) {
        ring.hosts[0]!.state = state;
        await sim.clock.sleep(MINUTE);
      }
    }
    expect(sim.kv.attempts.length).toBeLessThanOrEqual(6);
    expect((await ring.status()).shards[0]).toMatchObject({ health: "up", avoided: true });
    await sim.clock.sleep(3 * MINUTE);
    expect(await ring.avoided()).toEqual([]);
  }));

test("however many shards flap, writes keep to the allowance, and a first failure is still published at once", () =>
  simulate(5, async (sim) => {
    const quick = { ...health, intervalMs: 20 * SECOND, fall: 1, rise: 1 };
    const rings = [
      await simRing(sim, "a", 7, { health: quick }),
      await simRing(sim, "b", 7, { health: quick }),
    ];
    const flappers = rings.flatMap((ring) => ring.hosts.slice(0, 3));
    const startedAt = sim.clock.now();
    while (sim.clock.now() - startedAt < HOUR) {
      const host = sim.dice.pick(flappers);
      host.state = host.state === "up" ? "refusing" : "up";
      await sim.clock.sleep(30 * SECOND);
    }
    expect(sim.kv.attempts.length).toBeLessThanOrEqual(2 + 40 + 300 / 24);
    for (const host of flappers.slice(0, 3)) host.state = "up";
    rings[0]!.hosts[6]!.state = "refusing";
    await sim.clock.sleep(45 * SECOND);
    expect(await rings[0]!.avoided()).toContain("s6");
  }));

test.each([
  ["a new URL", "PATCH", "/shards/s0", () => ({ url: "http://s1.r.test/other" })],
  ["its removal", "DELETE", "/shards/s0", () => undefined],
  ["the end of the checks", "PUT", "", (spec) => ({ ...spec, health: undefined })],
])("a shard's mark goes with %s", (_, method, path, body) =>
  simulate(6, async (sim) => {
    const ring = await simRing(sim, "r", 4, { health: { ...health, intervalMs: HOUR, fall: 1 } });
    const marks = async () => (await sim.admin("GET", "/v1/rings")).body.rings[0].failing;
    ring.hosts[0]!.state = "refusing";
    await sim.clock.sleep(HOUR + MINUTE);
    expect(await marks()).toBe(1);
    expect((await ring.call(method, path, body(ring.spec))).status).toBe(200);
    await sim.clock.sleep(100);
    expect(await marks()).toBe(0);
  }),
);

test("a change made during a probe stands, and the old address's failure is not held against the new", () =>
  simulate(7, async (sim) => {
    const ring = await simRing(sim, "r", 3);
    ring.hosts[0]!.state = "hanging";
    await ring.call("PUT", "", { ...ring.spec, health: { ...health, fall: 1 } });
    await sim.clock.sleep(SECOND);
    await ring.call("PATCH", "/shards/s0", { url: sim.network.serve("new").url });
    await sim.clock.sleep(5 * SECOND);
    expect(await ring.status()).toMatchObject({
      version: 3,
      shards: [{ url: "http://new.test", health: "up", avoided: false }, {}, {}],
    });
  }));

test("shards that cannot or need not be probed are unknown, with the reason", () =>
  simulate(8, async (sim) => {
    const ring = await simRing(sim, "r", 3);
    expect((await ring.status()).shards[0]).toMatchObject({ health: "unknown", reason: "no health checks" });
    const [a, b, c] = ring.spec.shards;
    await ring.call("PUT", "", {
      ...ring.spec,
      health,
      shards: [{ ...a, down: true }, { ...b, binding: "VPC" }, c],
    });
    await sim.clock.sleep(MINUTE);
    expect((await ring.status()).shards).toMatchObject([
      { health: "unknown", reason: "marked down, so not probed" },
      { health: "unknown", reason: "the control plane has no binding VPC" },
      { health: "up" },
    ]);
    expect(new Set(ring.calls.map((call) => call.shard))).toEqual(new Set(["s2"]));
  }));

test("a control plane that has been rewound probes nothing", () =>
  simulate(9, async (sim) => {
    const ring = await simRing(sim, "r", 3, { health });
    const bookmark = sim.control.storage.bookmark();
    await ring.call("PATCH", "/shards/s0", { weight: 2 });
    await sim.control.published();
    sim.control.rewind(bookmark);
    expect((await ring.status()).publishing.state).toBe("blocked");
    ring.calls.length = 0;
    await sim.clock.sleep(2 * MINUTE);
    expect(ring.calls).toEqual([]);
  }));

test("a probe that the runtime refuses for its limit on calls blames no shard", () =>
  simulate(1, async (sim) => {
    const ring = await simRing(sim, "r", 3, { health });
    await sim.clock.sleep(15 * SECOND);
    ring.hosts[1]!.handler = () => Promise.reject(new Error("Too many subrequests."));
    await sim.clock.sleep(2 * MINUTE);
    expect((await ring.status()).shards[1]).toMatchObject({ health: "up", reason: "answered 200" });
  }));

test("10,000 shards are probed within an alarm's limits, and one on which routers fail goes first", () =>
  simulate(10, async (sim) => {
    const ring = await simRing(sim, "r", 10_000, { health });
    const { placements } = (await ring.call("POST", "/locate", { keys: ["/0", "/1", "/2", "/3"] })).body;
    const { key, target } = placements.find((placement) => placement.target > "s3000");
    ring.hosts[Number(target.slice(1))]!.state = "refusing";
    const writes = sim.control.storage.writes;
    await sim.router().fetch(ring.url(key));
    await sim.clock.sleep(50 * SECOND);
    expect(await ring.avoided()).toEqual([target]);

    const probes = ring.calls.filter((call) => call.path === "/health");
    expect(new Set(probes.map((call) => call.shard)).size).toBeGreaterThan(700);
    expect(probes.filter((call, i) => i >= 30 && call.at - probes[i - 30]!.at < SECOND)).toEqual([]);
    expect(sim.control.storage.writes - writes).toBeLessThan(probes.length / 10);
  }));

test("in a ring probed a part at a time, a dead tenth is marked, and an outage of the prober marks none", () =>
  simulate(11, async (sim) => {
    const ring = await simRing(sim, "r", 1_000, { health });
    await sim.clock.sleep(30 * SECOND);
    for (const host of ring.hosts) host.state = "refusing";
    await sim.clock.sleep(50 * SECOND);
    expect((await ring.status()).healthChecks!.suspect).toBe(true);
    expect(await ring.avoided()).toEqual([]);

    for (const [i, host] of ring.hosts.entries()) if (i % 10 > 0) host.state = "up";
    await sim.clock.sleep(150 * SECOND);
    expect(await ring.avoided()).toEqual(ring.spec.shards.filter((_, i) => i % 10 === 0).map(({ id }) => id));
  }));

test.each([
  [() => new Response("error code: 526", { status: 526 }), "could not be reached: tls_certificate_error"],
  [
    () => new Response("error code: 1042", { status: 404 }),
    "could not be reached: proxy_configuration_error",
  ],
  [() => Promise.reject(new Error("dns_error: s1.internal")), "could not be reached: dns_error"],
  [() => new Response("not here", { status: 404 }), "answered 404"],
])("a failed probe gives its true cause (%#)", (handler, reason) =>
  simulate(12, async (sim) => {
    const ring = await simRing(sim, "r", 3, { health });
    ring.hosts[1]!.handler = handler;
    await sim.clock.sleep(MINUTE);
    expect((await ring.status()).shards[1]).toMatchObject({ health: "failing", reason });
  }),
);

test("a cached answer proves nothing, and later probes go round the cache", () =>
  simulate(13, async (sim) => {
    const ring = await simRing(sim, "r", 3, { health });
    await sim.clock.sleep(5 * SECOND);
    const hit = () => new Response("well", { headers: { "cf-cache-status": "HIT" } });
    let hits = 0;
    ring.hosts[0]!.handler = ({ url }) => (url.includes("?") ? new Response("", { status: 500 }) : hit());
    ring.hosts[1]!.handler = () => {
      hits++;
      return hit();
    };
    await sim.clock.sleep(MINUTE);
    expect((await ring.status()).shards).toMatchObject([
      { health: "failing", reason: "answered 500", avoided: true },
      { health: "unknown", reason: expect.stringContaining("a cache answered"), avoided: false },
      { health: "up" },
    ]);
    expect(hits).toBeLessThanOrEqual(7);
  }));

test.each([
  ["the zone's origin", "failing", "answered 404"],
  ["the router", "up", "answered 200"],
])("with preserveHost, a probe that comes to %s leaves the shard %s", (who, state, reason) =>
  simulate(14, async (sim) => {
    const router = sim.router();
    // The simulated network, like Cloudflare for a DNS-only shard, ignores `resolveOverride`.
    sim.network.serve("r.router", (request) =>
      who === "the router" ? router.fetch(request.url, request) : new Response("no", { status: 404 }),
    );
    const shards = [{ id: "a", url: sim.network.serve("a.router").url }];
    const ring = await simRing(sim, "r", 1, { health, preserveHost: true, dnsZone: "router.test", shards });
    await sim.clock.sleep(MINUTE);
    expect((await ring.status()).shards[0]).toMatchObject({ health: state, reason });
  }),
);
