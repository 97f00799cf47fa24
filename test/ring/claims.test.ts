import { expect, test } from "vitest";
import { claimedRoutes } from "../../ring/build/claims.ts";

test.each([
  [["*.saas.test/*"], ["*/login*"], ["*.saas.test/login*"]],
  [
    ["https://a.test/api/*", "b.test/x/*", "b.test/y/*"],
    ["*/health"],
    ["https://a.test/health", "b.test/health"],
  ],
  [["*/api/*"], ["*/login*"], ["*/login*"]],
  [["a.test/*"], ["login.test/*"], ["login.test/*"]],
])("with the routes %j, the keyless %j claim %j", (routes, keyless, claimed) => {
  expect(claimedRoutes({ routes, keyless })).toEqual([...routes, ...claimed]);
});
