import { expect, test } from "vitest";
import { claimedRoutes } from "../../ring/build/claims.ts";
import { diversions } from "../../ring/build/diversions.ts";
import { Routes } from "../../ring/route.ts";
import { Dice } from "../support/sim/random.ts";

const product = (...lists: string[][]) =>
  lists.reduce<string[][]>((rows, list) => rows.flatMap((row) => list.map((item) => [...row, item])), [[]]);
const PATTERNS = product(
  ["", "", "https://"],
  ["*", "a.test", "*a.test", "*.a.test", "b.a.test", "*.test"],
  ["/*", "/k", "/k*", "/k/*", "/k/x"],
).map((parts) => parts.join(""));
const REQUESTS = product(
  ["http", "https"],
  ["other", "z.test", "a.test", "b.a.test", "z.a.test"],
  ["/z", "/k", "/kz", "/k/z", "/k/x"],
).map(([scheme, host, path]) => ({ scheme, host, path }));

/** For each request, the ring that gets it and whether its key counts. */
function ways(rings) {
  const routes = new Routes(rings.flatMap((ring) => claimedRoutes(ring.rules).map((route) => [route, ring])));
  return REQUESTS.map((request) => {
    const ring = routes.match(request);
    const isKeyless = ring && new Routes(ring.rules.keyless.map((route) => [route, true])).match(request);
    return ring && `${ring.name}${isKeyless ? " keyless" : ""}`;
  });
}

test("a diversion is found exactly when some request of the store goes another way", () => {
  const dice = new Dice(1);
  const some = (least, most) => Array.from({ length: dice.between(least, most) }, () => dice.pick(PATTERNS));
  const ring = (name) => ({
    name,
    rules: { mode: name, routes: some(1, 3), keyless: some(0, 1) },
    isClosed: false,
  });
  const found = new Set();
  for (let round = 0; round < 500; round++) {
    const before = [ring("store"), ring("cache")];
    const changed = dice.between(0, 1);
    const after = before.with(changed, ring(before[changed].name));
    const [was, is] = [ways(before), ways(after)];
    const diverts = was.some((way, i) => way === "store" && is[i] !== undefined && is[i] !== way);
    expect(diversions(before, after).length > 0, JSON.stringify([before, after])).toBe(diverts);
    found.add(diverts);
  }
  expect(found.size).toBe(2);
});
