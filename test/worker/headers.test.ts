// What the router reads from a request's head, and what it changes in either direction.
import { createHash } from "node:crypto";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { eventually, startShard, useRouter } from "./harness.ts";

const router = useRouter();
const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");

describe("a store", () => {
  const mode = "store";

  test("takes no key from the next template when it could not read the body", async () => {
    const rules = { mode, key: ["{json:/tenant}", "{header:x-user}"], keyBodyBytes: 100 };
    const { call, callCount } = await router.serve("ab", rules);
    const post = (body, headers = {}, method = "POST") =>
      call("/", { method, body, headers: { "x-user": "u", ...headers } });
    const body = '{"tenant":"acme"}';
    for (const answer of [
      await post(body.padEnd(101)),
      await post(body.padEnd(101), { "transfer-encoding": "chunked" }),
      await post(gzipSync(body), { "content-encoding": "gzip" }),
      await post(body, { "content-length": body.length }, "GET"),
    ])
      expect(answer).toMatchObject({ status: 400, code: "unreadable_key" });
    expect(callCount()).toBe(0);
    for (const other of [undefined, "{}", "a=form"]) expect((await post(other)).status).toBe(200);
  });

  test("refuses a key's cookie beside a second Cookie line, and sends a key's header as one line", async () => {
    const { begin, call, shards } = await router.serve("a", { mode, key: ["{cookie:t}", "{header:x-t}"] });
    for (const lines of [
      ["t=a", "t=b"],
      ["x=1", "t=a"],
      ["t=a", "x=1"],
    ]) {
      const client = begin("GET /", "x-t: other", ...lines.map((line) => `cookie: ${line}`));
      await eventually(() => expect(client.received).toContain("ambiguous_key"));
    }
    await call("/", { headers: { "x-t": ["a", "b"] } });
    expect(shards.a.seen.map((seen) => seen.headersDistinct["x-t"])).toEqual([["a, b"]]);
    expect(shards.a.seen[0].headers["ringway-route"]).toContain('key="a%2C%20b"');
    await call("/", { headers: { cookie: "t=a", connection: "cookie" } });
    expect(shards.a.seen[1].headers.cookie).toBe("t=a");
  });

  test("refuses a key whose bytes are not UTF-8", async () => {
    const { call, callCount } = await router.serve("a", { mode, key: ["{cookie:t}", "{header:x-t}"] });
    for (const headers of [{ "x-t": "m\xfcller" }, { cookie: "t=m\xfcller" }])
      expect((await call("/", { headers })).code).toBe("malformed_key");
    expect(callCount()).toBe(0);
    expect((await call("/", { headers: { "x-t": "m\xc3\xbcller", cookie: "x=\xfc" } })).status).toBe(200);
  });

  test("lets any healthy shard answer a preflight that has no key, and the owner one that has", async () => {
    const { call, shards, keyOn } = await router.serve("ab", { mode, key: ["{header:x-t}", "{query:t}"] });
    const headers = { origin: "https://app.test", "access-control-request-method": "PUT" };
    for (const id of "ab")
      expect((await call(`/?t=${keyOn(id)}`, { method: "OPTIONS", headers })).text).toBe(id);
    shards.a.crash();
    for (let i = 0; i < 10; i++) expect((await call("/", { method: "OPTIONS", headers })).text).toBe("b");
    expect((await call("/", { method: "OPTIONS" })).code).toBe("missing_key");
  });

  test("lets a preflight through whose fallback key is not pinned", async () => {
    const rules = { key: ["{header:x-t}", "{subdomain}"], onUnpinned: "reject", pins: { acme: "a" } };
    const { call, shards } = await router.serve("a", { mode, ...rules });
    await call("/", { method: "OPTIONS", headers: { "access-control-request-method": "PUT" } });
    expect(shards.a.seen[0].headers["ringway-route"]).not.toContain("key=");
    expect((await call("/", { method: "OPTIONS" })).code).toBe("key_not_pinned");
  });

  test("takes a path for keyless only if every shard would", async () => {
    const { call } = await router.serve("a", { mode, key: ["{segment:2}"], keyless: ["*/login*"] });
    expect((await call("/%6Cogin")).status).toBe(200);
    expect((await call("/login/..%2Ft/acme")).code).toBe("ambiguous_key");
  });
});

describe("routes match as a shard may read the path", () => {
  test("a broadcast route needs its token in any spelling", async () => {
    const { call, callCount } = await router.serve("ab", {
      broadcast: { routes: ["*/flush"], tokenSha256: sha256("t") },
    });
    for (const path of ["/%66lush", "//flush", "/x/..%2fflush", "/%2Fflush", "/flush;x", "/x/..;/flush"])
      expect([path, (await call(path)).status]).toEqual([path, 401]);
    expect(callCount()).toBe(0);
  });

  test("a path that could be another ring's, or lie above the base path, is refused", async () => {
    const [wide, narrow] = await Promise.all([startShard("wide"), startShard("narrow")]);
    await router.publish({
      wide: { mode: "cache", routes: ["site.test/*"], shards: [wide.spec] },
      narrow: { mode: "cache", routes: ["site.test/api/*", "site.test/a%2Fb/*"], shards: [narrow.spec] },
    });
    const fate = async (path) => {
      const { code, text } = await router.call(path, { headers: { host: "site.test" } });
      return code ?? text;
    };
    for (const path of ["/%61pi/x", "/api//x", "/api/a%2Fb", "/a%2fb/x"])
      expect(await fate(path)).toBe("narrow");
    for (const path of ["//x", "/x%2Fapi/", "/x;y"]) expect(await fate(path)).toBe("wide");
    for (const path of ["//api/x", "/api%2Fx", "/api/..%2Fx", "/..%2Fx"])
      expect(await fate(path)).toBe("ambiguous_path");
  });
});

describe("the shard's address", () => {
  async function rewriter(base: string) {
    const shard = await startShard("a");
    const { call, host } = await router.serve("", { shards: [{ id: "a", url: shard.url + base }] });
    const names = { SHARD: new URL(shard.url).host, PUBLIC: host };
    const named = (text: string) => text.replace(/SHARD|PUBLIC/g, (name) => names[name]);
    return async (name: string, sent: string[], expected = sent) => {
      shard.answer(201, { [name]: sent.map(named) });
      expect([(await call("/k")).headers[name]].flat()).toEqual(expected.map(named));
    };
  }

  test("becomes the public one", async () => {
    const check = await rewriter("/base");
    for (const [sent, expected] of [
      ["http://SHARD/base/docs/?a=/base#b", "http://PUBLIC/docs/?a=/base#b"],
      ["HTTPS://SHARD/base", "http://PUBLIC/"],
      ["//SHARD/base/x", "http://PUBLIC/x"],
      ["/base/x", "/x"],
      ["/base?x", "/?x"],
      ["/base;jsessionid=1", "/;jsessionid=1"],
      ["/base//other.test/", "http://PUBLIC//other.test/"],
      ["https://PUBLIC/base/x", "https://PUBLIC/x"],
    ])
      for (const name of ["location", "content-location"]) await check(name, [sent], [expected]);
    await check("refresh", ["5; URL='http://SHARD/base/x'"], ["5; URL='http://PUBLIC/x'"]);
    await check("refresh", ["0; /base/x"], ["0; /x"]);
    await check(
      "link",
      ['</base/1>; anchor="http://SHARD/base/z"; title="a, </base/x>", </base/2>'],
      ['</1>; anchor="http://PUBLIC/z"; title="a, </base/x>", </2>'],
    );
    await check("set-cookie", ['a=1; Path="/base"'], ['a=1; Path="/"']);
    await check(
      "link",
      ['<http://SHARD/base/2>; rel="next", </base/9>'],
      ['<http://PUBLIC/2>; rel="next", </9>'],
    );
    await check(
      "set-cookie",
      [
        "a=/base; Path=/base/x; Domain=127.0.0.1; HttpOnly",
        "b=1; Expires=Wed, 21 Oct 2037 07:28:00 GMT; path=/base",
      ],
      ["a=/base; Path=/x; Domain=PUBLIC; HttpOnly", "b=1; Expires=Wed, 21 Oct 2037 07:28:00 GMT; path=/"],
    );
    await (await rewriter(""))("location", ["http://SHARD"], ["http://PUBLIC/"]);
  });

  test("is the only one that changes", async () => {
    const check = await rewriter("/base");
    const others = ["https://other.test/base/x", "http://127.0.0.1:1/base/", "http://SHARD@other.test/base/"];
    for (const location of [...others, "/basement", "base/x", "?page=2", "mailto:a@b.test"])
      await check("location", [location]);
    await check("set-cookie", ["a=1; Path=/; Domain=other.test", "b=2; Path=/basement"]);
    await (await rewriter(""))("location", ["https://PUBLIC/k"]);
  });

  test("stays where rewriting would alter bytes that are not UTF-8, and is not given away in other headers", async () => {
    const shard = await startShard("a");
    const { call } = await router.serve("", {
      replicas: 2,
      shards: ["a", "b"].map((id) => ({ id, url: `${shard.url}/base` })),
    });
    const kept = { "set-cookie": ["s=caf\xe9; Path=/base"], location: "/base/caf\xe9" };
    const dropped = { "ringway-token": "t", "ringway-holders": "h", "alt-svc": 'h2=":1"', "x-hop": "1" };
    shard.answer(200, { ...kept, ...dropped, connection: "x-hop" }, Buffer.from("a"));
    const { headers } = await call("/k");
    expect(headers).toMatchObject(kept);
    expect(Object.keys(dropped).filter((name) => name in headers)).toEqual([]);
  });
});

describe("the client's address", () => {
  test("is never taken from a forwarding header that the client wrote", async () => {
    const { call, shards } = await router.serve("a");
    const names =
      `Forwarded X-Real-IP X-Forwarded-Port X-Forwarded-Prefix X-Forwarded-Ssl X_Forwarded_For X_Real_IP
      True-Client-IP X-Client-IP CF_Connecting_IP X-Original-URL X-Original-Forwarded-For Proxy
      Proxy-Client-IP WL-Proxy-Client-IP X-Originating-IP X-Remote-IP X-Remote-Addr X-ProxyUser-IP Fly-Client-IP
      X-AppEngine-User-IP X-Azure-ClientIP CloudFront-Viewer-Address CF-Pseudo-IPv4 CF-Connecting-IPv6
      X-Envoy-Original-Path X-Script-Name X.Forwarded.For`.split(/\s+/);
    await call("/k", { headers: Object.fromEntries(names.map((name) => [name, "forged"])) });
    expect(shards.a.seen[0].rawHeaders).not.toContain("forged");
    await call("/k", { headers: { "cf-connecting-ip": "192.0.2.1", "x-real-ip": "192.0.2.1" } });
    expect(shards.a.seen[1].headers).toMatchObject({
      "x-real-ip": "192.0.2.1",
      "cf-connecting-ip": "192.0.2.1",
    });
  });

  test("comes from a trusted proxy only with its secret, in one spelling", async () => {
    const trustedProxy = {
      ipHeader: "X-Forwarded-For",
      secretHeader: "x-cdn",
      secretSha256: ["old", "new"].map(sha256),
    };
    const { call, shards } = await router.serve("a", { mode: "store", key: ["{ip}"], trustedProxy });
    for (const [secret, sent, expected] of [
      ["new", "198.51.100.9, 203.0.113.7", "203.0.113.7"],
      ["new", "203.0.113.7:4711", "203.0.113.7"],
      ["old", "::FFFF:203.0.113.7", "203.0.113.7"],
      ["old", "[2001:DB8:0:0::0001]:443", "2001:db8::1"],
      ["new", "unknown", "192.0.2.1"],
      ["newer", "203.0.113.7", "192.0.2.1"],
      [sha256("new"), "203.0.113.7", "192.0.2.1"],
      ["", "203.0.113.7", "192.0.2.1"],
    ]) {
      await call("/", {
        headers: { "cf-connecting-ip": "192.0.2.1", "x-cdn": secret, "x-forwarded-for": sent },
      });
      const { headers } = shards.a.seen.at(-1);
      expect([headers["x-forwarded-for"], headers["cf-connecting-ip"], headers["x-cdn"]]).toEqual([
        expected,
        expected,
        undefined,
      ]);
      expect(headers["ringway-route"]).toContain(`key="${encodeURIComponent(expected)}"`);
    }
  });
});

describe("a cache in front of the shard", () => {
  /** Keeps answers by URL alone, as another zone's cache does. */
  function cacheIn(shard, cacheKey = (url: string) => url, status = "HIT") {
    const kept = new Map<string, string>();
    shard.handler = ({ url, headers }, response) => {
      response.setHeader("cf-cache-status", kept.has(cacheKey(url)) ? status : "MISS");
      if (!kept.has(cacheKey(url)))
        kept.set(cacheKey(url), `${headers["x-t"]} ${headers["x-forwarded-host"]}`);
      response.end(kept.get(cacheKey(url)));
    };
  }

  test.each(["HIT", "STALE", "UPDATING", "REVALIDATED"])(
    "gives no tenant another's file as a %s",
    async (status) => {
      const { call, shards, host } = await router.serve("a", { key: ["{header:x-t}"] });
      cacheIn(shards.a, undefined, status);
      for (const path of ["/invoice.pdf", "/invoice.pdf?year=2026"])
        for (const tenant of ["acme", "globex", "acme"])
          expect((await call(path, { headers: { "x-t": tenant } })).text).toBe(`${tenant} ${host}`);
      expect(shards.a.seen.at(-1).url).toMatch(/^\/invoice\.pdf\?year=2026&ringway-fresh=[\w-]+$/);
    },
  );

  test("gives no host another's file", async () => {
    const { call, shards, host } = await router.serve("a");
    cacheIn(shards.a);
    for (const site of [`a.${host}`, `b.${host}`])
      expect((await call("/logo.png", { headers: { host: site } })).text).toContain(site);
  });

  test("that ignores the query is refused, and the shard is not blamed", async () => {
    const { call, shards, keyOn } = await router.serve("ab", {
      key: ["{header:x-t}"],
      retry: { attempts: 1 },
    });
    cacheIn(shards.a, (url) => url.split("?")[0]);
    const headers = { "x-t": keyOn("a") };
    await call("/invoice.pdf", { headers });
    for (let i = 0; i < 7; i++)
      expect(await call("/invoice.pdf", { headers })).toMatchObject({ status: 502, code: "cached_answer" });
  });

  test.each([
    ["cache", 2],
    ["store", 3],
  ] as const)(
    "on one host with the key in the URL, has a %s ring make %i calls for two reads",
    async (mode, calls) => {
      const { call, shards, callCount } = await router.serve("a", { mode, routes: ["one.test/*"] });
      cacheIn(shards.a);
      for (let i = 0; i < 2; i++) await call("/logo.png", { headers: { host: "one.test" } });
      expect(callCount()).toBe(calls);
    },
  );
});
