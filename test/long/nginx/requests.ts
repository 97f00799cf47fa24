// Seeded requests, made of the pieces on which nginx and a URL parser are most likely to differ.
import fc from "fast-check";

const word = fc.stringMatching(/^[a-zA-Z0-9]{1,8}$/);
const mixOf = (...odd: string[]) =>
  fc
    .array(fc.oneof(word, fc.constantFrom(...odd)), { maxLength: 5, size: "max" })
    .map((pieces) => pieces.join(""));

const ESCAPES = [
  "%2F",
  "%2f",
  "%41",
  "%25",
  "%20",
  "%3F",
  "%23",
  "%26",
  "%C3%A9",
  "%c3%a9",
  "%E9",
  "%FF",
  "%F0%9F%98%80",
];
const MARKS = [..."+;=:@,~!$'()*[]|^\"<>{}`.\\", "\xc3\xa9"];

const path = mixOf(
  "/",
  "/",
  "//",
  "/.well-known",
  "/../",
  "/./",
  "%2e",
  "/%2e%2E/",
  "%F4%8F%BF%BF",
  "&",
  ...ESCAPES,
  ...MARKS,
);
// nginx refuses a path that climbs above the root.
const folder = fc.constantFrom("/", "/a/", "/a/b/", "/a/b/c/");
const name = fc.constantFrom("id", "ID", "xid", "idx", "other", "i%64");
const value = mixOf("/", "?", "//", "%", ...ESCAPES, ...MARKS);
const field = fc.oneof(
  { weight: 5, arbitrary: fc.tuple(name, value).map((pair) => pair.join("=")) },
  { weight: 1, arbitrary: name },
);
const query = fc.option(
  fc.array(field, { maxLength: 3 }).map((fields) => `?${fields.join("&")}`),
  { nil: "", freq: 3 },
);
const cookie = mixOf("sid=", "; sid=", "; SID = ", ", sid=", "; xsid=", "sid", ";", '"', " ", "%41");

const request = fc.record({
  target: fc.tuple(folder, path, query).map((pieces) => pieces.join("")),
  hostSuffix: fc.constantFrom(".test", ".TEST", ".test:8080", ".test."),
  headers: fc.record(
    {
      "cf-connecting-ip": fc.oneof(
        fc.ipV4(),
        fc
          .array(fc.constantFrom("1", "ab", "ff80", "db8"), { minLength: 1, maxLength: 4 })
          .map((groups) => `2001::${groups.join(":")}`),
      ),
      cookie: cookie.map((text) => text.trim()),
      // Header values are sent as bytes, so this is UTF-8.
      "x-tenant": mixOf("%41", ",", "\xc3\xa9", "a b"),
    },
    { requiredKeys: ["cf-connecting-ip"] },
  ),
});

export type OddRequest = typeof request extends fc.Arbitrary<infer Value> ? Value : never;

export function oddRequests(count: number): OddRequest[] {
  return fc.sample(request, { numRuns: count, seed: 1, unbiased: true });
}

/** The runtime resolves these before a Worker sees the URL. */
export function hasDotSegment(target: string): boolean {
  return /\/\.{1,2}(\/|$)/.test(target.split("?")[0]!);
}
