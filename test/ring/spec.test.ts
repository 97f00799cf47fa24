import { expect, test } from "vitest";
import { buildRing, SpecError } from "../../ring/index.ts";
import { cacheSpec, fleet, shard, someKeys, storeSpec } from "../support/specs.ts";

function errorsOf(spec, previous?) {
  try {
    buildRing(spec, previous);
  } catch (error) {
    if (error instanceof SpecError) return error.errors;
    throw error;
  }
  return [];
}

const cache = (fields) => cacheSpec("r", "abc", fields);
const store = (fields) => storeSpec("r", "abc", fields);
const one = (fields) => cache({ shards: [shard("a", fields)] });

test.each([
  [null, "", /expected object/],
  [{ shards: [shard("a")] }, "/mode", /"cache".*"store"/],
  [cache({ shards: [] }), "/shards", /at least one shard/],
  [one({ weight: 0 }), "/shards", /weight above 0/],
  [one({ weight: -1 }), "/shards/0/weight", /negative/],
  [one({ weight: "2" }), "/shards/0/weight", /number/],
  [cache({ shards: [shard("b"), shard("a"), shard("b")] }), "/shards/2/id", /used twice/],
  [one({ id: ".." }), "/shards/0/id", /dots alone/],
  [one({ id: 'a"b' }), "/shards/0/id", /letters/],
  [one({ url: "a.example.net" }), "/shards/0/url", /not an http/],
  [one({ url: "ftp://a.example.net" }), "/shards/0/url", /not an http/],
  [one({ url: "https://a.example.net/?x=1" }), "/shards/0/url", /no query/],
  [one({ url: "https://me:secret@a.example.net" }), "/shards/0/url", /password/],
  [one({ binding: "RINGWAY_KV" }), "/shards/0/binding", /RINGWAY_/],
  [one({ wieght: 2 }), "/shards/0/wieght", /did you mean "weight"/],
  [cache({ Replicas: 2 }), "/Replicas", /did you mean "replicas"/],
  [cache({ retry: { attempt: 2 } }), "/retry/attempt", /did you mean "attempts"/],
  [cache({ replicas: 4 }), "/replicas", /there are 3/],
  [cache({ replicas: 6 }), "/replicas", /5/],
  [cache({ key: ["{heder:x}"] }), "/key/0", /./],
  [cache({ routes: ["a.test/*/b"] }), "/routes/0", /\*/],
  [cache({ routes: ["a.test/*"], keyless: ["A.test/*"] }), "/keyless/0", /twice/],
  [cache({ hash: "siphash", seed: 1 }), "/seed", /32 hex/],
  [cache({ placement: "nginx", hash: "murmur3" }), "/hash", /crc32/],
  [cache({ handoff: "auto" }), "/handoff", /no data/],
  [cache({ edgeCache: true, routes: ["*/*"] }), "/edgeCache", /one exact host/],
  [cache({ edgeCache: true, routes: ["a.test/*", "b.test/*"] }), "/edgeCache", /one exact host/],
  [cache({ edgeCache: true, key: ["{path}", "{cookie:sid}"] }), "/edgeCache", /URL alone/],
  [cache({ preserveHost: true }), "/shards/0", /X-Forwarded-Host/],
  [cache({ preserveHost: true, dnsZone: "example.net" }), "/shards/0", /dnsZone/],
  [cache({ broadcast: { tokenSha256: "0".repeat(64) } }), "/broadcast", /method or route/],
  [cache({ pins: { "a/b": "z" } }), "/pins/a~1b", /not among the shards/],
  [cache({ pins: { "": "a" } }), "/pins/", /empty/],
  [cache({ pins: { "\ud800": "a" } }), "/pins/\ud800", /Unicode/],
  [store({ key: undefined }), "/key", /must say/],
  [store({ onMissingKey: "spread" }), "/onMissingKey", /rejects/],
  [store({ shards: [shard("a", { leaseMs: 5000 })] }), "/shards/0/leaseMs", /leased/],
  [store({ writes: "all" }), "/writes", /replicas above 1/],
  [store({ replicas: 3, reads: "any" }), "/reads", /never get the writes/],
  [store({ replicas: 3, writes: "all", pins: { k: "a" } }), "/pins", /one holder/],
  [cache({ shards: fleet(10_001) }), "/shards", /10,000 shards/],
  [cache({ pins: Object.fromEntries(someKeys(100_001).map((key) => [key, "a"])) }), "/pins", /100,000 pins/],
])("refusal %#", (spec, pointer, detail) => {
  expect(errorsOf(spec)).toContainEqual({ pointer, detail: expect.stringMatching(detail) });
});

test.each([
  cache({ edgeCache: true, key: ["{uri}"] }),
  cache({ preserveHost: true, dnsZone: "example.net", routes: ["*.example.net/*"] }),
  cache({ preserveHost: true, shards: [shard("a", { binding: "CELL" })] }),
  store({ replicas: 3, reads: "any", shardsReplicate: true }),
  cache({ $schema: "./spec.schema.json" }),
])("accepted %#", (spec) => {
  expect(errorsOf(spec)).toEqual([]);
});

test("defaults follow the mode", () => {
  const { spec } = buildRing({ mode: "cache", shards: [shard("a")] });
  expect(spec).toMatchObject({
    routes: ["*/*"],
    key: ["{path}"],
    onMissingKey: "spread",
    replicas: 1,
    timeoutMs: 60_000,
  });
  expect(spec).toMatchObject({
    hash: "murmur3",
    seed: 0,
    exposeShard: false,
    edgeCache: false,
    shards: [{ weight: 1 }],
  });
  expect(buildRing(store({})).spec.onMissingKey).toBe("reject");
});

test("a later spec keeps the hash, seed, size and pins that it leaves out", () => {
  const first = buildRing(cache({ hash: "siphash", seed: "ab".repeat(16), slotBits: 14, pins: { k: "a" } }));
  const next = buildRing(cacheSpec("r", "abcd"), first);
  expect([next.spec.hash, next.spec.seed, next.table.slotBits]).toEqual(["siphash", "ab".repeat(16), 14]);
  expect(next.owner("k").id).toBe("a");
  expect(errorsOf(cache({ slotBits: 12 }), first)).toEqual([
    { pointer: "/slotBits", detail: expect.stringMatching(/only grow/) },
  ]);
});

test("keys that name an object's own properties can be pinned", () => {
  const pins = JSON.parse('{"__proto__":"p","constructor":"p"}');
  const ring = buildRing(cache({ shards: [shard("a"), shard("p", { weight: 0 })], pins }));
  expect(["__proto__", "constructor", "toString"].map((key) => ring.owner(key).id)).toEqual(["p", "p", "a"]);
});

test("a shard that is down stays the owner, and only a cache's requests go elsewhere", () => {
  const shards = [shard("a", { down: true }), shard("b")];
  const [cached, stored] = [buildRing(cache({ shards })), buildRing(store({ shards }))];
  const key = someKeys(50).find((each) => cached.owner(each).id === "a");
  expect([cached.target(key).id, stored.owner(key).id, stored.target(key)]).toEqual(["b", "a", undefined]);
});
