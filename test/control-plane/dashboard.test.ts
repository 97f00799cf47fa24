import { expect, test } from "vitest";
import { dashboard } from "../../dashboard/index.ts";

test("the page runs under a policy that allows only its own files", async () => {
  const { headers } = await dashboard.request("/");
  expect(headers.get("content-security-policy")!.split("; ")).toEqual([
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ]);
  expect(headers.get("referrer-policy")).toBe("no-referrer");
  expect(headers.has("strict-transport-security")).toBe(false);
});

test("every file that the page names is served with its type, and checked again after an upgrade", async () => {
  const page = await (await dashboard.request("/")).text();
  const types = {};
  for (const [, path] of page.matchAll(/(?:src|href)="(.*?)"/g)) {
    const { headers } = await dashboard.request(path);
    types[path] = headers.get("content-type")!.split(";")[0];
    expect(headers.get("x-content-type-options")).toBe("nosniff");
    expect(headers.get("cache-control")).toBe("no-cache");
    const again = await dashboard.request(path, { headers: { "if-none-match": headers.get("etag")! } });
    expect(again.status).toBe(304);
  }
  expect(types).toEqual({
    "/icon.svg": "image/svg+xml",
    "/dashboard.css": "text/css",
    "/dashboard.js": "text/javascript",
  });
});
