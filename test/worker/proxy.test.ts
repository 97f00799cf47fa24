import { createHmac, randomBytes } from "node:crypto";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { parseDictionary } from "structured-headers";
import { describe, expect, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { lookupOf } from "../../ring/build/ring.ts";
import { eventually, KEYS, SECRET, startShard, useRouter } from "./harness.ts";

const ECHO = `export default { fetch: (request) => Response.json({ url: request.url, cf: request.cf }) }`;
const NO_STORE = `export default { fetch: (request, env) => env.ECHO.fetch("http://echo/", { cache: "no-store" }) }`;

const worker = (name: string, script: string, options = {}) => ({
  name,
  script,
  modules: true,
  compatibilityDate: "2026-04-01",
  ...options,
});

const router = useRouter({
  options: { serviceBindings: { ECHO: "echo", NO_STORE: "no-store" } },
  others: [worker("echo", ECHO), worker("no-store", NO_STORE, { serviceBindings: { ECHO: "echo" } })],
});

describe("routing", () => {
  test("with no snapshot the router says so", async () => {
    const { status, code, headers } = await router.call("/");
    expect([status, code, headers["retry-after"]]).toEqual([503, "no_snapshot", "1"]);
  });

  test("each key reaches the shard that the library names", async () => {
    const { call, ring } = await router.serve("abcd");
    for (const key of [...KEYS, "ключ 😀"]) {
      expect((await call(`/${encodeURIComponent(key)}`)).text).toBe(ring.owner(key).id);
    }
  });

  test("the most specific route wins, and no match is a 404", async () => {
    const [wide, narrow] = await Promise.all([startShard("wide"), startShard("narrow")]);
    await router.publish({
      wide: { mode: "cache", routes: ["*.site.test/*"], shards: [{ id: "a", url: wide.url }] },
      narrow: { mode: "cache", routes: ["*.site.test/api/*"], shards: [{ id: "a", url: narrow.url }] },
    });
    const headers = { host: "WWW.Site.test:8080" };
    expect((await router.call("/api/x", { headers })).text).toBe("narrow");
    expect((await router.call("/api/%2e%2e/x", { headers })).text).toBe("wide");
    const missed = await router.call("/api/x", { headers: { host: "site.test" } });
    expect(missed.status).toBe(404);
    expect(missed.headers["proxy-status"]).toContain("error=destination_not_found");
  });

  test("a missing or empty key goes to the next template, then is spread", async () => {
    const { call, ring, list } = await router.serve("abc", { key: ["{header:x-tenant}", "{query:t}"] });
    expect((await call("/?t=acme", { headers: { "x-tenant": "" } })).text).toBe(ring.owner("acme").id);
    for (const _ of KEYS) await call("/", { headers: { "x-tenant": "" } });
    for (const shard of list) expect(shard.seen.length).toBeGreaterThan(1);
  });

  test("{ip} ignores what the client says in X-Forwarded-For", async () => {
    const { call, list } = await router.serve("abcd", { key: ["{ip}"] });
    for (let i = 0; i < 12; i++) {
      await call("/", { headers: { "cf-connecting-ip": "192.0.2.1", "x-forwarded-for": `198.51.100.${i}` } });
    }
    const [used, ...others] = list.filter((shard) => shard.seen.length > 0);
    expect(others).toEqual([]);
    expect(new Set(used.seen.map((seen) => seen.headers["x-forwarded-for"]))).toEqual(new Set(["192.0.2.1"]));
  });

  test("with no Cloudflare in front, a local client is 127.0.0.1", async () => {
    const { call, shards } = await router.serve("a", { mode: "store", key: ["{ip}"] });
    await call("/");
    expect(shards.a.seen[0].headers).toMatchObject({
      "x-forwarded-for": "127.0.0.1",
      "ringway-route": expect.stringContaining('key="127.0.0.1"'),
    });
  });

  test.each(["/%E0%A4%A", "/%"])("the malformed key in %s has a stable shard", async (path) => {
    const { call, ring } = await router.serve("abc");
    expect((await call(path)).text).toBe(ring.owner(path.slice(1)).id);
  });

  test("a key may be 16 KiB and no more", async () => {
    const { call } = await router.serve("", {
      key: ["{header:k}"],
      shards: [{ id: "a", url: "http://inner.test", binding: "ECHO" }],
    });
    expect((await call("/", { headers: { k: "x".repeat(16384) } })).status).toBe(200);
    const { status, problem } = await call("/", { headers: { k: "x".repeat(16385) } });
    expect([status, problem.detail]).toEqual([400, expect.stringContaining("16384")]);
  });
});

describe("the request", () => {
  test("carries the router's headers, and none of the client's imitations", async () => {
    const { call, shards, name, host, version, ring } = await router.serve("a", { mode: "store" });
    const forged = [
      "Ringway-Route",
      "ringway-token",
      "Ringway-Control",
      "Ringway_Stamp",
      "X-Forwarded-For",
      "X-Forwarded-Host",
      "Proxy-Authorization",
      "x-hop",
    ];
    const headers = {
      ...Object.fromEntries(forged.map((name) => [name, "forged"])),
      connection: "x-hop, ringway-route",
      "x-kept": "yes",
    };
    await call("/a%20%22b", { headers });
    const seen = shards.a.seen[0].headers;
    expect(JSON.stringify(seen)).not.toContain("forged");
    expect(seen).toMatchObject({
      "x-kept": "yes",
      "x-forwarded-host": host,
      "x-forwarded-proto": "http",
      "ringway-token": createHmac("sha256", SECRET).update(`${name}/a`).digest("hex"),
    });
    expect(seen["cache-control"]).toBeUndefined();
    const lookup = lookupOf(ring);
    const hash = lookup.hash('a "b') >>> 0;
    const route = [...parseDictionary(seen["ringway-route"])].map(([member, [value]]) => [member, value]);
    expect(Object.fromEntries(route)).toEqual({
      ring: name,
      version,
      hash,
      slot: lookup.slot(hash),
      shard: "a",
      key: "a%20%22b",
    });
  });

  test("keeps its path under the shard's base path, whatever the path is", async () => {
    const shard = await startShard("a");
    const { call } = await router.serve("", {
      shards: [{ id: "a", url: `${shard.url}/base/` }],
      key: ["{path}"],
    });
    for (const path of ["//other.test/x", "/a%2Fb?q=%20+&q", "/%2e%2e/%2E./secret", "/x\\..\\..\\secret"])
      await call(path);
    expect(shard.seen.map(({ url }) => url)).toEqual([
      "/base//other.test/x",
      "/base/a%2Fb?q=%20+&q",
      "/base/secret",
      "/base/secret",
    ]);
  });

  test.each(["POST", "PUT", "PATCH", "DELETE", "PROPFIND", "GET"])(
    "%s keeps its body and length",
    async (method) => {
      const { call, shards } = await router.serve("a");
      for (const bytes of [0, 10, 200_000, 3_000_000]) {
        const body = randomBytes(bytes);
        expect((await call("/k", { method, body, headers: { "content-length": bytes } })).status).toBe(200);
        expect(shards.a.seen.at(-1).method).toBe(method);
        expect(Number(shards.a.seen.at(-1).headers["content-length"] ?? 0)).toBe(bytes);
        expect(shards.a.bodies.at(-1).equals(body)).toBe(true);
      }
    },
  );

  test("an upload that says Expect: 100-continue, as curl's do, gets the shard's real answer", async () => {
    const { call, shards } = await router.serve("a");
    expect((await call("/k", { method: "PUT", body: "x", headers: { expect: "100-continue" } })).text).toBe(
      "a",
    );
    expect(shards.a.seen[0].headers.expect).toBeUndefined();
  });

  test("a host that no URL can have is a 400", async () => {
    expect(await router.call("/", { headers: { host: "A.test:99999" } })).toMatchObject({
      status: 400,
      code: "malformed_url",
    });
  });

  test("bodies stream both ways at once", async () => {
    const { open, shards } = await router.serve("a");
    shards.a.handler = (request, response) =>
      request.pipe(response.writeHead(200, { "content-type": "text/event-stream" }));
    const call = open("/k", { method: "POST" });
    call.write("one");
    const [response] = await once(call, "response");
    expect(String((await once(response, "data"))[0])).toBe("one");
    call.end("two");
    expect(await text(response)).toBe("two");
  });

  test("a chunked body beyond the buffer arrives whole", async () => {
    const { call, shards } = await router.serve("a");
    const body = randomBytes(3_000_000);
    await call("/k", { method: "POST", body, headers: { "transfer-encoding": "chunked" } });
    expect(shards.a.bodies[0].equals(body)).toBe(true);
  });

  test("a shard may answer before an upload has ended", async () => {
    const { open, shards } = await router.serve("a");
    shards.a.handler = (_, response) => response.writeHead(413).end();
    const call = open("/k", { method: "POST" }).on("error", () => {});
    call.write("start");
    expect((await once(call, "response"))[0].statusCode).toBe(413);
    call.destroy();
  });

  test("a shard URL that leads back to the router ends in an error", async () => {
    const url = router.url().origin;
    const shards = ["a", "b", "c"].map((id) => ({ id, url: `${url}/${id}` }));
    await router.publish({ loop: { mode: "cache", routes: ["127.0.0.1/*"], shards, retry: { on: [508] } } });
    expect(await router.call("/k")).toMatchObject({ status: 508, code: "loop" });
  });
});

describe.each([false, true])("the response, with exposeShard %s", (exposeShard) => {
  test("keeps cookies apart and a redirect unfollowed", async () => {
    const { call, shards } = await router.serve("a", { exposeShard });
    const cookies = ["a=1; Expires=Wed, 21 Oct 2037 07:28:00 GMT", "b=2"];
    shards.a.answer(302, { location: `${shards.a.url}/next`, "set-cookie": cookies });
    const { status, headers } = await call("/k", { method: "POST", body: "x" });
    expect([status, headers["set-cookie"], shards.a.seen.length]).toEqual([302, cookies, 1]);
    expect(headers["ringway-shard"]).toBe(exposeShard ? "a" : undefined);
  });

  test("keeps compressed bytes, their encoding and their length", async () => {
    const { call, shards } = await router.serve("a", { exposeShard });
    const plain = "words ".repeat(1000);
    const encoded = {
      gzip: gzipSync(plain, { level: 1 }),
      br: brotliCompressSync(plain),
      zstd: randomBytes(99),
    };
    for (const [encoding, bytes] of Object.entries(encoded)) {
      const headers = { "content-encoding": encoding, "content-length": String(bytes.length) };
      shards.a.answer(200, headers, bytes);
      expect(await call("/k", { headers: { "accept-encoding": encoding } })).toMatchObject({
        headers,
        bytes,
      });
    }
  });

  test("keeps ranges, conditions, HEAD and the application's own errors", async () => {
    const { call, shards } = await router.serve("a", { exposeShard });
    shards.a.answer(206, { "content-range": "bytes 0-99/1000" }, "x".repeat(100));
    const part = await call("/k", { headers: { range: "bytes=0-99" } });
    expect([part.status, part.bytes.length, shards.a.seen[0].headers.range]).toEqual([
      206,
      100,
      "bytes=0-99",
    ]);
    shards.a.answer(200, { "content-length": 1234 });
    expect((await call("/k", { method: "HEAD" })).headers["content-length"]).toBe("1234");
    for (const status of [204, 304, 416, 421, 500, 503]) {
      shards.a.answer(status);
      expect(await call("/k")).toMatchObject({ status, code: undefined });
    }
  });

  test("joins a WebSocket, which outlives timeoutMs", async () => {
    const { host, shards, call } = await router.serve("a", { exposeShard, timeoutMs: 500 });
    new WebSocketServer({ server: shards.a.server }).on("connection", (socket) =>
      socket.on("message", (data, binary) =>
        String(data) === "bye" ? socket.close(4001, "done") : socket.send(data, { binary }),
      ),
    );
    const socket = new WebSocket(`ws://${router.url().host}/room`, { headers: { host } });
    const [[upgrade]] = await Promise.all([once(socket, "upgrade"), once(socket, "open")]);
    expect(upgrade.headers["ringway-shard"]).toBe(exposeShard ? "a" : undefined);
    shards.a.hang();
    expect((await call("/k")).status).toBe(504);
    socket.send("text");
    expect(await once(socket, "message")).toEqual([Buffer.from("text"), false]);
    socket.send(Buffer.from([0, 255]));
    expect(await once(socket, "message")).toEqual([Buffer.from([0, 255]), true]);
    socket.send("bye");
    expect(await once(socket, "close")).toEqual([4001, Buffer.from("done")]);
  });
});

test("a client that leaves frees the shard's connection", async () => {
  const { open, shards } = await router.serve("a");
  shards.a.handler = (_, response) => {
    const timer = setInterval(() => response.write("data: tick\n\n"), 5);
    response.on("close", () => clearInterval(timer));
  };
  const call = open("/k").end();
  await once(call, "response");
  call.destroy();
  await eventually(() => expect(shards.a.seen[0].socket.destroyed).toBe(true));
});

describe("bindings", () => {
  const through = async (binding: string, rules = {}) => {
    const { call, host } = await router.serve("", {
      shards: [{ id: "a", url: "http://inner.test/base", binding }],
      ...rules,
    });
    return { host, ...JSON.parse((await call("/k?q")).text) };
  };

  test("a shard is fetched through its binding, with the client's host if asked", async () => {
    expect((await through("ECHO")).url).toBe("http://inner.test/base/k?q");
    const { url, host } = await through("ECHO", { preserveHost: true });
    expect(url).toBe(`http://${host}/base/k?q`);
  });

  test("a binding that is absent is named as the cause", async () => {
    expect((await through("ABSENT")).code).toBe("missing_binding");
  });

  test("the cache is bypassed just as the runtime does it for no-store, unless edgeCache is set", async () => {
    const { cf } = await through("NO_STORE");
    expect(cf).toMatchObject({ cacheTtl: -1 });
    expect((await through("ECHO")).cf).toEqual(cf);
    const cached = await router.serve("", {
      edgeCache: true,
      routes: ["cached.test/*"],
      shards: [{ id: "a", url: "http://inner.test", binding: "ECHO" }],
    });
    expect(
      JSON.parse((await cached.call("/k", { headers: { host: "cached.test" } })).text).cf?.cacheTtl,
    ).toBeUndefined();
  });
});
