import { expect, test } from "vitest";
import { probeTarget, reachWarnings, workersDevErrors } from "../../ring/build/reach.ts";
import { buildRing } from "../../ring/index.ts";

const input = (url: string, rules = {}, shard = {}) => ({
  mode: "cache" as const,
  shards: [{ id: "a", url, ...shard }],
  ...rules,
});
const specOf = (url: string, rules = {}, shard = {}) => buildRing(input(url, rules, shard)).spec;
const preserving = {
  preserveHost: true,
  dnsZone: "example.com",
  routes: ["*.example.com/a*", "www.example.com/*"],
};

test.each([
  ["https://db.acme.workers.dev", {}, "control.acme.workers.dev", 1],
  ["https://DB.ACME.workers.dev./base", {}, "control.acme.workers.dev", 1],
  ["https://db.acme.workers.dev", { binding: "DB" }, "control.acme.workers.dev", 0],
  ["https://db.notacme.workers.dev", {}, "control.acme.workers.dev", 0],
  ["https://db.acme.workers.dev", {}, "control.example.com", 0],
])("%s %j, applied at %s, has %i errors", (url, shard, ownHost, count) =>
  expect(workersDevErrors(specOf(url, {}, shard).shards, ownHost)).toHaveLength(count),
);

test.each([
  ["https://a.example.com", {}, ["*.example.com/*"], ["the route *.example.com/*"]],
  ["https://example.com/api", {}, ["example.com/api/*"], ["the route example.com/api/*"]],
  ["https://a.example.com", { binding: "A" }, ["*.example.com/*"], []],
  ["https://a.example.com", {}, ["*/*", "https://*/api/*", "www.example.com/*"], []],
  ["https://db.acme.workers.dev", {}, ["*/*"], ["1042"]],
])("%s %j beside the routes %j warns of %j", (url, shard, routes, texts) =>
  expect(reachWarnings(specOf(url, { routes }, shard), [])).toEqual(
    texts.map((text) => expect.stringContaining(text)),
  ),
);

test("with preserveHost, a probe takes the way that requests do, and the DNS record is pointed out", () => {
  const spec = specOf("https://a.example.com:8443/base", preserving);
  expect(probeTarget(spec, spec.shards[0])).toEqual({
    url: "https://www.example.com:8443/base",
    cf: { resolveOverride: "a.example.com" },
  });
  expect(probeTarget({ ...spec, preserveHost: false }, spec.shards[0])).toEqual({ url: spec.shards[0].url });
  expect(reachWarnings(spec, [])).toEqual([expect.stringContaining("proxied DNS record")]);
});

test("preserveHost is refused at a port that Cloudflare ignores, unless the ring is stored so", () => {
  const odd = input("https://a.example.com:8080", preserving);
  expect(() => buildRing(odd)).toThrow("port");
  const stored = buildRing(input("https://a.example.com", preserving));
  const before = { ...stored, spec: { ...stored.spec, shards: [{ ...odd.shards[0], weight: 1 }] } };
  expect(buildRing({ ...odd, timeoutMs: 5 }, before).spec.timeoutMs).toBe(5);
});
