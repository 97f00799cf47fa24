import fc from "fast-check";
import { expect, test } from "vitest";
import { parseAddress } from "../../ring/address.ts";
import { canonicalRoute, Routes, routeError, routeHost, takesFrom } from "../../ring/route.ts";

const matcherOf = (patterns: string[]) => new Routes(patterns.map((pattern) => [pattern, pattern]));

test.each([
  "",
  "*",
  "/api/*",
  "example.com*",
  "*./*",
  "a.*.com/*",
  "a.com/*/x",
  "a.com/?q=*",
  "a.com:80/*",
  "ftp://a.com/*",
  "u@a.com/*",
  "a .com/*",
  "*-a.com/*",
  "a..com/*",
])("%j is refused", (pattern) => expect(routeError(pattern)).toEqual(expect.any(String)));

test.each([
  ["Example.COM./*", "example.com/*"],
  ["example.com", "example.com/"],
  ["HTTPS://*.bücher.de/é*", "https://*.xn--bcher-kva.de/%C3%A9*"],
  ["*/.*", "*/.*"],
])("%s is spelled %s", (pattern, canonical) => {
  expect([routeError(pattern), canonicalRoute(pattern)]).toEqual([undefined, canonical]);
});

test("only a pattern without a wildcard host has one host", () => {
  expect(["A.com/*", "*.a.com/*", "*a.com/*", "*/*"].map(routeHost)).toEqual([
    "a.com",
    undefined,
    undefined,
    undefined,
  ]);
});

test.each([
  ["http://other.org/", "*/*"],
  ["http://other.org/api/v2/x", "*/api/v2/*"],
  ["http://other.org/api/v1", "*/api/*"],
  ["http://other.org/health?verbose", "*/health"],
  ["http://other.org/healthy", "*/*"],
  ["http://a.com/api/v2/x", "*a.com/*"],
  ["http://nota.com/", "*/*"],
  ["http://x.y.a.com/", "*.a.com/*"],
  ["http://www.a.com/shop/1", "www.a.com/shop/*"],
  ["https://WWW.a.com.:8443/shop/1", "https://www.a.com/shop/*"],
  ["http://www.a.com/else", "*.a.com/*"],
])("%s goes to %s", (url, winner) => {
  const patterns = [
    "*/*",
    "*/api/*",
    "*/api/v2/*",
    "*/health",
    "*a.com/*",
    "*.a.com/*",
    "www.a.com/shop/*",
    "https://www.a.com/shop/*",
  ];
  for (const order of [patterns, patterns.toReversed()])
    expect(matcherOf(order).match(parseAddress(url))).toBe(winner);
});

test("takesFrom agrees with trying every request", () => {
  const product = (...lists: string[][]) =>
    lists.reduce((starts, ends) => starts.flatMap((start) => ends.map((end) => start + end)));
  const patterns = product(
    ["", "https://"],
    ["*", "a.com", "*a.com", "*.a.com", "x.a.com", "*.x.a.com", "b.com"],
    ["/*", "/p", "/p*", "/pq*", "/r"],
  );
  const addresses = product(
    ["http://", "https://"],
    ["a.com", "x.a.com", "y.a.com", "y.x.a.com", "b.com", "c.com"],
    ["/", "/p", "/pq", "/pz", "/r"],
  ).map(parseAddress);
  for (const other of patterns) {
    const theirs = addresses.filter((address) => matcherOf([other]).match(address));
    for (const pattern of patterns) {
      const both = matcherOf([other, pattern]);
      expect(takesFrom(pattern, other), `${pattern} from ${other}`).toBe(
        theirs.some((address) => both.match(address) === pattern),
      );
    }
  }
});

test("a path that needs no resolving stays as delivered, however the host is spelled", () => {
  for (const host of ["a.com", "A.com."])
    expect(parseAddress(`http://${host}/.well-known/{a}^"?'`)).toMatchObject({
      path: '/.well-known/{a}^"',
      query: "?'",
    });
});

test("an address has the host and the path segments that fetch will use", () => {
  const piece = fc.constantFrom("/", "a", ".", "..", "%2e", "%2E", "\\", "?", "#", "\t", "%", "@", ":", ";");
  const host = fc.constantFrom("a.com", "A.com:80", "a.com.", "u@a.com", "[::1]:8");
  const agrees = fc.property(host, fc.array(piece, { maxLength: 8 }), (name, pieces) => {
    const text = `http://${name}/${pieces.join("")}`;
    const url = new URL(text);
    expect(parseAddress(text)).toMatchObject({ host: url.hostname.replace(/\.$/, ""), path: url.pathname });
  });
  fc.assert(agrees, { seed: 1, numRuns: 5000 });
});
