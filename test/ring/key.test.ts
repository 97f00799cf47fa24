import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { templateError } from "../../ring/key/check.ts";
import { keyOf, readsUrlOnly } from "../../ring/key/index.ts";
import { PARTS } from "../../ring/key/parts.ts";

function read(key: string[], path: string, init: RequestInit = {}, mode: "cache" | "store" = "cache") {
  return keyOf({ key, mode, keyBodyBytes: 100 }, new Request(`https://Acme.Example.com:8443${path}`, init));
}

const headers = {
  "x-tenant": "t1",
  "cf-connecting-ip": "192.0.2.1",
  cookie: "xsid=no; a=sid=no; sid= s=1 ;e=",
};

test.each([
  ["{host}", "acme.example.com"],
  ["{subdomain}", "acme"],
  ["{path}", "/a%2Fb//%2541+"],
  ["{uri}", "/a%2Fb//%2541+?tt=no&t=x+y%2B&t=second&e"],
  ["{segment:1}", "a/b"],
  ["{segment:2}", undefined],
  ["{segment:3}", "%41+"],
  ["{segment:4}", undefined],
  ["{query:t}", "x y+"],
  ["{query:e}", undefined],
  ["{header:X-Tenant}", "t1"],
  ["{cookie:sid}", "s=1"],
  ["{cookie:e}", undefined],
  ["{ip}", "192.0.2.1"],
  ["v1:{subdomain}/{header:x-tenant}!", "v1:acme/t1!"],
  ["{subdomain}/{header:absent}", undefined],
])("%s gives %j", async (template, key) => {
  expect(await read([template], "/a%2Fb//%2541+?tt=no&t=x+y%2B&t=second&e", { headers })).toBe(key);
});

test.each([
  ["/a~1b/1", '{"a/b":["x","y"]}', "y"],
  ["/id", '\ufeff{"id":42}', "42"],
  ["/id", '{"id":12345678901234567890}', undefined],
  ["/id", '{"id":{}}', undefined],
  ["/id/x", '{"id":null}', undefined],
  ["/length", "[1]", undefined],
  ["/constructor/name", "{}", undefined],
  ["/id", '{"id":"x"', undefined],
  ["/id", '{"id":"x"}'.padEnd(100), "x"],
  ["/id", '{"id":"x"}'.padEnd(101), undefined],
])("{json:%s} of %s gives %j", async (pointer, body, key) => {
  expect(await read([`{json:${pointer}}`], "/", { method: "POST", body })).toBe(key);
});

describe("what a shard might read otherwise has no key in a store", () => {
  const fateOf = async (template: string, path: string, init: RequestInit = {}) => {
    const key = await read([template, "next"], path, init, "store");
    // A cache loses nothing by a wrong guess, so it refuses none of these.
    expect(await read([template, "next"], path, init)).toBeTypeOf("string");
    return typeof key === "string" ? key : key.code;
  };

  test.each([
    [
      "{segment:2}",
      [
        "//t/acme",
        "/t//acme",
        "/;x/t/acme",
        "/t%2Facme/x",
        "/t%2facme",
        "/t/acme/..%2fglobex",
        "/t/acme/x/..%5C..%5Cglobex",
        "/t/acme/..;/globex",
        "/t/acme%2F%2e%2e%2Fglobex",
        "/t/acme//..%2Fglobex",
      ],
    ],
    ["{path}", ["/a/..%2Fb", "/a/%2E%2e;/b"]],
    ["{query:t}", ["/?t=a&T=b", "/?t=a&t[]=b", "/?t%5B0%5D=b", "/?x=1;t=b", "/?t=a;t=b"]],
    ["{query:t}", ["/?t=a&[t]=b", "/?[t][x]=b", "/?t=a&+t=b", "/?t=a&t%00x=b"]],
    ["{query:t_id}", ["/?t_id=a&t.id=b"]],
  ])("%s", async (template, paths) => {
    for (const path of paths) expect([path, await fateOf(template, path)]).toEqual([path, "ambiguous_key"]);
  });

  test.each([
    ["{segment:2}", "/t/acme//x;y/a%2Fb", "acme"],
    ["{segment:2}", "/t/acme/x/..%2Fy", "acme"],
    ["{segment:2}", "/t;v=1/a%2Fb;c", "a/b;c"],
    ["{segment:2}", "/t//", "next"],
    ["{path}", "/a//b%2F..c", "/a//b%2F..c"],
    ["{query:f[t]}", "/?f[t]=a&f[u]=b&t=c", "a"],
    ["{query:t}", "/?tt=1&t=a;b&x=t&t=a;b", "a;b"],
  ])("but %s of %s is %s", async (template, path, key) => expect(await fateOf(template, path)).toBe(key));

  test.each([
    ["{header:x-t}", { "x-t": "a", x_t: "b" }, "ambiguous_key"],
    ["{header:x-t}", { x_t: "b" }, "ambiguous_key"],
    ["{header:X-T}", { "x-t": "a", connection: "close, X-t" }, "ambiguous_key"],
    ["{header:x-t}", { "x-t": "a, b", connection: "keep-alive" }, "a, b"],
    ["{cookie:t}", { cookie: "x=1,t=b; t=a" }, "ambiguous_key"],
    ["{cookie:t}", { cookie: 'list=1,t,2; t={"a":1, "b":2}' }, '{"a":1, "b":2}'],
    ["{cookie:t}", { cookie: "t=a; x=1 t =b" }, "ambiguous_key"],
    ["{cookie:t}", { cookie: "t=a x=1" }, "ambiguous_key"],
    ["{cookie:t}", { cookie: 'x="1; t=b"; y=2' }, "ambiguous_key"],
    ["{cookie:t}", { cookie: 't="a; b"' }, "ambiguous_key"],
    ["{cookie:t}", { cookie: 'x="YQ=="; y={"a":"\\""}; z=not t; t="a b"' }, '"a b"'],
    ["{ip}", { "cf-connecting-ip": "2001:DB8:0::1" }, "2001:db8::1"],
  ])("%s of %j gives %s", async (template, headers, fate) =>
    expect(await fateOf(template, "/", { headers })).toBe(fate),
  );

  test.each([
    ["/t", '{"t":"a","t":"b"}', "ambiguous_key"],
    ["/t", '{"t":"a","x":[{}],"\\u0074":"b"}', "ambiguous_key"],
    ["/t", '{"t":"a","T":"b"}', "ambiguous_key"],
    ["/u/t", '{"u":{"t":"a"},"u":{}}', "ambiguous_key"],
    ["/1/t", '[{"t":1},{"t":"a","t":"b"}]', "ambiguous_key"],
    ["/t", '{"t":"a","n":NaN}', "unreadable_key"],
    ["/t", Buffer.from('\ufeff{"t":"a"}', "utf16le"), "unreadable_key"],
    ["/t", Buffer.from('{"t":"é"}', "latin1"), "malformed_key"],
    ["/t", '{"t":12345678901234567890}', "malformed_key"],
    ["/t", '{"t":"\\ud800"}', "malformed_key"],
    ["/t", '{"t":["a"]}', "malformed_key"],
    ["/t", '{"x":1,"x":"t","y":{"t":1,"t":2},"z":"\\",\\"t\\":","t":"t"}', "t"],
    ["/1/t", '[{"t":1,"t":2},{"t":"a"},{"t":1,"t":2}]', "a"],
    ["/t", '{"t":null}', "next"],
  ])("{json:%s} of %s gives %s", async (pointer, body, fate) =>
    expect(await fateOf(`{json:${pointer}}`, "/", { method: "POST", body })).toBe(fate),
  );

  test.each([
    ["application/x-www-form-urlencoded", '{"t":"a","x":"&t=b&"}', "ambiguous_key"],
    ["application/x-www-form-urlencoded", "x=1&t=b", "ambiguous_key"],
    ["application/x-www-form-urlencoded", '{"t":"a"}', "a"],
    ["application/x-www-form-urlencoded", "x=1", "next"],
    ["multipart/form-data; boundary=b", '--b\r\nContent-Disposition: form-data; name="t"', "ambiguous_key"],
    ["application/json; charset=utf-7", '{"t":"+AGI-"}', "unreadable_key"],
    ["application/json; charset=utf-8", '{"t":"a","x":"&t=b"}', "a"],
  ])("{json:/t} as %s of %j gives %s", async (type, body, fate) =>
    expect(await fateOf("{json:/t}", "/", { method: "POST", body, headers: { "content-type": type } })).toBe(
      fate,
    ),
  );

  test("and any other JSON keeps its key", () =>
    fc.assert(
      fc.asyncProperty(fc.jsonValue(), fc.jsonValue(), async (before, after) => {
        const body = JSON.stringify({ before, u: [before, { a: after, t: "acme", after }], after }, null, 1);
        const request = new Request("http://a/", { method: "POST", body });
        expect(await keyOf({ key: ["{json:/u/1/t}"], mode: "store", keyBodyBytes: 1e6 }, request)).toBe(
          "acme",
        );
      }),
      { seed: 1, numRuns: 300 },
    ));
});

test("the body is read only when the templates before it give no key", async () => {
  const request = new Request("http://a/k", { method: "POST", body: '{"id":"x"}' });
  const key = await keyOf({ key: ["{path}", "{json:/id}"], mode: "cache", keyBodyBytes: 100 }, request);
  expect([key, request.bodyUsed]).toEqual(["/k", false]);
});

test.each([
  "",
  "tenant",
  "{tenant}",
  "{path",
  "path}",
  "{{path}}",
  "{path:1}",
  "{segment}",
  "{segment:0}",
  "{header:a b}",
  "{json:id}",
  "{constructor}",
])("%j is refused", (template) => expect(templateError(template)).toEqual(expect.any(String)));

test("plain text may be a fallback", () => expect(templateError("anonymous", true)).toBeUndefined());

test("readsUrlOnly", () => {
  const templates = ["{host}{uri}{query:a}", "{path}{ip}", "{cookie:a}", "{json:/a}"];
  expect(templates.map(readsUrlOnly)).toEqual([true, false, false, false]);
});

test("one tenant is one key, in a segment or in a query", () =>
  fc.assert(
    fc.asyncProperty(fc.string({ unit: "grapheme", minLength: 1 }), async (tenant) => {
      fc.pre(!/^\.\.?$/.test(tenant));
      const path = `/${encodeURIComponent(tenant)}?${new URLSearchParams({ t: tenant })}`;
      for (const template of ["{segment:1}", "{query:t}"])
        expect(await read([template], path, {}, "store")).toBe(tenant);
    }),
    { seed: 1, numRuns: 300 },
  ));

test("no template that passes the check throws on any request, or gives an empty key", async () => {
  const part = fc.tuple(
    fc.constantFrom(...Object.keys(PARTS)),
    fc.constantFrom("", ":", ":1", ":t", ":/t", ":/~", ":é", "::"),
  );
  const piece = fc.oneof(
    { weight: 6, arbitrary: part.map(([name, rest]) => `{${name}${rest}}`) },
    fc.constantFrom("{", "}", "x"),
  );
  const template = fc.array(piece, { minLength: 1, maxLength: 2 }).map((pieces) => pieces.join(""));
  const junk = fc.string({ unit: fc.constantFrom(...'/?&=;%+t1 \\"{}:', "%ff", "%2e", "%C3%A9", "é") });
  let valid = 0;
  const survives = fc.asyncProperty(
    template,
    junk,
    junk,
    fc.boolean(),
    async (text, path, value, isStore) => {
      if (templateError(text)) return;
      valid++;
      const init = { method: "POST", body: value, headers: { t: value, cookie: value } };
      expect(await read([text], `/${path}`, init, isStore ? "store" : "cache")).not.toBe("");
    },
  );
  await fc.assert(survives, { seed: 1, numRuns: 5000 });
  expect(valid).toBeGreaterThan(300);
});
