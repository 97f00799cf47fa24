import { expect, test } from "vitest";
import { REPORT_CALLS_MAX, type Report } from "../../../protocol/report.ts";
import { simulate } from "../../support/sim/index.ts";
import { bareIsolate, overhear, simRing, stampede } from "./simulated.ts";

const SECOND = 1_000;
const MINUTE = 60 * SECOND;

test("a quiet ring's figures are exact, include its last requests, and outlast the object's memory", () =>
  simulate(1, async (sim) => {
    const heard = overhear(sim);
    const ring = await simRing(sim, "r", 3, { key: ["{query:session}"] });
    expect(await ring.status()).toMatchObject({ traffic: null, load: null });
    ring.hosts[0]!.handler = () => sim.clock.sleep(200).then(() => new Response("", { status: 503 }));
    const router = sim.router();
    let errors = 0;
    for (let i = 0; i < 60; i++) {
      const response = await router.fetch(ring.url(i < 50 ? `/?session=secret-${i}` : "/"));
      if (response.status === 503) errors++;
    }
    await sim.clock.sleep(12 * SECOND);
    const { traffic, shards } = await ring.status();
    expect(traffic).toMatchObject({
      requests: 60,
      missingKey: 10,
      errors,
      versionsSeen: [{ version: 1, share: 1 }],
    });
    expect((traffic!.requestsPerSecond * traffic!.windowMs) / SECOND).toBeCloseTo(60);
    expect(shards.map((shard) => shard.traffic!.requests)).toEqual([
      errors,
      ...["s1", "s2"].map((id) => ring.calls.filter((call) => call.shard === id).length),
    ]);
    expect(shards[0]!.traffic!.latencyMs!.p50 / 210).toBeCloseTo(1, 0.5);
    expect(shards[1]!.traffic!.latencyMs!.p99).toBeLessThan(25);
    expect(JSON.stringify(heard)).not.toContain("secret");

    const starts = sim.control.starts;
    await sim.clock.sleep(10 * MINUTE);
    const later = await ring.status();
    expect(sim.control.starts).toBeGreaterThan(starts);
    expect(later.traffic).toMatchObject({ requests: 60, requestsPerSecond: 0, latencyMs: null });
    expect(later.traffic!.ageMs).toBeGreaterThan(10 * MINUTE);
    // One half-life.
    expect(later.load!.requests).toBeCloseTo(25, 0);
  }));

test("a retry counts for the shards and not for the ring, and both versions are seen at the edge", () =>
  simulate(2, async (sim) => {
    const ring = await simRing(sim, "r", 2);
    const [{ target }] = (await ring.call("POST", "/locate", { keys: ["/k"] })).body.placements;
    ring.hosts[target === "s0" ? 0 : 1]!.state = "refusing";
    await sim.router().fetch(ring.url("/k"));
    await ring.call("PUT", "", { ...ring.spec, exposeShard: true });
    await sim.control.published();
    await sim.router("elsewhere").fetch(ring.url("/k"));
    await sim.clock.sleep(12 * SECOND);
    expect(await ring.status()).toMatchObject({
      traffic: { requests: 2, errors: 2, versionsSeen: [2, 1].map((version) => ({ version, share: 0.5 })) },
      shards: [{ traffic: { requests: 2 } }, { traffic: { requests: 2 } }],
    });
  }));

test("totals start again, rather than fall, when a crash loses reports", () =>
  simulate(3, async (sim) => {
    const ring = await simRing(sim, "r", 1);
    const request = bareIsolate(sim);
    request("r");
    await sim.clock.sleep(2 * MINUTE);
    request("r");
    await sim.clock.sleep(5 * SECOND);
    expect((await ring.status()).traffic!.requests).toBe(2);
    sim.control.crash();
    expect((await ring.status()).traffic!.requests).toBe(0);
  }));

test("a busy isolate's reports stay small and unbiased, and its quiet ring stays exact", () =>
  simulate(4, async (sim) => {
    const heard = overhear(sim);
    const [busy, quiet] = [await simRing(sim, "busy", 2), await simRing(sim, "quiet", 1)];
    const request = bareIsolate(sim);
    for (let tick = 0; tick < 100; tick++) {
      for (let i = 0; i < 10_000; i++) request("busy", i % 4 ? "s0" : "s1", i);
      request("quiet");
      await sim.clock.sleep(200);
    }
    await sim.clock.sleep(12 * SECOND);
    const { shards } = await busy.status();
    expect(shards[0]!.traffic!.requests / 750_000).toBeCloseTo(1, 1);
    expect(shards[1]!.traffic!.requests / 250_000).toBeCloseTo(1, 0.7);
    expect((await quiet.status()).traffic!.requests).toBe(100);
    for (const { body } of heard)
      expect((JSON.parse(body) as Report).calls.length).toBeLessThan(REPORT_CALLS_MAX);
  }));

test("isolates that start at once spread their first reports, then keep to the budget", () =>
  simulate(5, async (sim) => {
    const { peakPerSecond, settledPerSecond, estimate } = await stampede(sim, 600, 150);
    expect(peakPerSecond).toBeLessThan(600 / 4);
    expect(settledPerSecond).toBeLessThan(5);
    expect(estimate).toBeCloseTo(1, 0.3);
  }));

test("a Free plan's traffic, each request in a new isolate, keeps within its quotas, and then reports are exact again", () =>
  simulate(6, async (sim) => {
    const heard = overhear(sim);
    const ring = await simRing(sim, "r", 1);
    const perDay = (count: number, minutes: number) => (count * 1_440) / minutes;
    const run = async (minutes: number) => {
      for (let i = 0; i < (minutes * 100_000) / 1_440; i++)
        await Promise.all([sim.router().fetch(ring.url("/")), sim.clock.sleep(864)]);
    };
    await run(17);
    const [reports, writes] = [heard.length, sim.control.storage.writes];
    await run(8);
    expect(perDay(heard.length - reports, 8)).toBeLessThan(45_000);
    expect(perDay(sim.control.storage.writes - writes, 8)).toBeLessThan(40_000);
    expect(sim.kv.attempts.length).toBeLessThan(5);

    await sim.clock.sleep(20 * MINUTE);
    const { requests } = (await ring.status()).traffic!;
    for (let i = 0; i < 3; i++) await sim.router().fetch(ring.url("/"));
    await sim.clock.sleep(12 * SECOND);
    expect((await ring.status()).traffic!.requests).toBe(requests + 3);
  }));

test("with the control plane gone, requests succeed and reports thin out", () =>
  simulate(7, async (sim) => {
    const heard = overhear(sim);
    const ring = await simRing(sim, "r", 1);
    sim.control.isCutOff = true;
    const router = sim.router();
    for (let i = 0; i < 300; i++) {
      expect((await router.fetch(ring.url("/"))).status).toBe(200);
      await sim.clock.sleep(SECOND);
    }
    expect(heard.length).toBeGreaterThan(0);
    expect(heard.length).toBeLessThan(15);
  }));

test("Analytics Engine gets a few points that weigh as much as the requests, and with no binding nothing is sampled", () =>
  simulate(8, async (sim) => {
    const points: { indexes: string[]; blobs: string[]; doubles: number[] }[] = [];
    const request = bareIsolate(sim, {
      RINGWAY_ANALYTICS: { writeDataPoint: (point) => points.push(point) },
    });
    for (let i = 0; i < 500; i++) request("r");
    await sim.clock.sleep(12 * SECOND);
    expect(points).toEqual(
      Array(20).fill({ indexes: ["r"], blobs: ["r", "s0"], doubles: [25, 200, 10, 1, 1] }),
    );
    const unbound = bareIsolate(sim, {});
    expect([unbound("r"), unbound("r")]).toEqual([1, 0]);
  }));

test("a malformed report, or one of an unknown ring or shard, harms nothing", () =>
  simulate(9, async (sim) => {
    const ring = await simRing(sim, "r", 1);
    const post = async (body: string) => {
      const request = new Request("https://control/report", { method: "POST", body });
      return (await sim.control.env.RINGWAY_CONTROL.getByName("").fetch(request)).status;
    };
    const of = (...calls: unknown[]) => JSON.stringify({ gapMs: 2_000, spanMs: 100, calls });
    const call = ["r", 1, "left", 7, 1, 200, 5, 1];
    for (const bad of ["{", of(call.with(7, -1)), of(...Array(REPORT_CALLS_MAX + 1).fill(call))])
      expect(await post(bad)).toBe(400);
    expect(await post(of(call, call.with(0, "gone")))).toBe(200);
    expect(await ring.status()).toMatchObject({
      traffic: { requests: 1 },
      shards: [{ traffic: { requests: 0 } }],
    });
    expect(
      (await sim.control.fetch("http://control.test/report", { method: "POST", body: of(call) })).status,
    ).toBe(404);
  }));
