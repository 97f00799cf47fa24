import { crc32 } from "node:zlib";
import { expect, test } from "vitest";
import { hasher } from "../../ring/hash/index.ts";
import { keyOf } from "../../ring/key/index.ts";

const ip = (address) => ({ "cf-connecting-ip": address });

// `npm run try:nginx` puts the same kinds of request to nginx itself. Expected values are bytes.
test.each([
  ["{nginx-uri}", "/a//b/%41%25%3F+?q", {}, "/a/b/A%?+"],
  ["{nginx-uri}", "/a%2F..%2fb%2F.", {}, "/b/"],
  ["{nginx-uri}", "/.a/..b/%2541", {}, "/.a/..b/%41"],
  ["{nginx-uri}", "/%C3%A9/%E9%41", {}, "/\xc3\xa9/\xe9A"],
  ["{nginx-uri}", "/%F4%8F%BF%BF", {}, "/\xf4\x8f\xbf\xbf"],
  ["{nginx-uri}{nginx-is-args}{nginx-args}", "/a?", {}, "/a"],
  ["{nginx-scheme}:{nginx-is-args}{nginx-args}", "/a?b=%41", {}, "https:?b=%41"],
  ["{nginx-arg:id}", "/?xid=1&id&ID=a%20+b&id=2", {}, "a%20+b"],
  ["{nginx-arg:a}{nginx-arg:b}", "/?b=2", {}, "2"],
  ["{nginx-arg:a}{nginx-header:b}", "/?a=&a=1", {}, undefined],
  ["{nginx-cookie:sid}", "/", { cookie: 'xsid=1; a=2, SID = "x, y" ; sid=3' }, '"x, y" '],
  ["{nginx-cookie:sid}", "/", { cookie: "sid;sid=1; sid=2" }, "2"],
  ["{nginx-binary-ip}", "/", ip("192.0.2.10"), "\xc0\0\x02\n"],
  ["{nginx-binary-ip}", "/", ip("2001:db8::ff01"), `\x20\x01\x0d\xb8${"\0".repeat(10)}\xff\x01`],
])("%s of %s %j", async (template, target, headers, expected) => {
  const request = new Request(`https://example.com${target}`, { headers });
  const key = await keyOf({ mode: "cache", key: [template], keyBodyBytes: 1 }, request);
  expect(key && hasher("crc32", 0)(key) >>> 0, key).toBe(expected && crc32(Buffer.from(expected, "latin1")));
});
