import { expect, test } from "vitest";
import { cacheRing, fleet, keys } from "../ring/fleet.ts";
import { ringway, scratch } from "./run.ts";

const { file } = scratch();
const config = (rest) =>
  file("nginx.conf", `upstream u {\n hash $uri consistent;\n server 10.0.0.1:80;\n ${rest} }`);
const specFile = (rules) =>
  file("ring.json", JSON.stringify({ mode: "cache", slotBits: 12, shards: fleet(4), ...rules }));

test("import prints the spec alone on standard output, and asks for the URLs that it lacks", async () => {
  const { code, stdout, stderr } = await ringway(
    `import nginx ${config("server 10.0.0.2;")} --url 10.0.0.1:80=https://a.test`,
  );
  expect(code).toBe(0);
  expect(JSON.parse(stdout).shards).toMatchObject([
    { url: "https://a.test", label: "10.0.0.1:80" },
    { url: "http://10.0.0.2", label: "10.0.0.2" },
  ]);
  expect(stderr.match(/--url '[^=]+/g)).toEqual(["--url '10.0.0.2"]);
});

test.each([
  ["server b backup;\nleast_conn;", "", /:5: "least_conn".*\n.*:4: .*"backup"/],
  ["", " --url 10.0.0.9=https://a.test", /10\.0\.0\.9, which is not a server/],
  ["", " --url a.test", /is not ADDRESS=URL/],
])("import prints no spec when it refuses (%#)", async (rest, flags, message) => {
  expect(await ringway(`import nginx ${config(rest)}${flags}`)).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(message),
  });
});

test("compare measures each placement, on the hash space and on the given keys", async () => {
  const { stdout } = await ringway(
    `compare ${specFile()} --keys ${file("keys.txt", keys(1000).join("\n"))} --json`,
  );
  const verdicts = Object.fromEntries(JSON.parse(stdout).placements.map((each) => [each.placement, each]));
  expect(Object.keys(verdicts)).toHaveLength(6);
  expect(verdicts.balanced).toMatchObject({
    tableBytes: 4096,
    hashSpace: { busiest: 1, movedOnAdd: expect.closeTo(1 / 5, 2), movedOnRemove: 1 / 4 },
  });
  expect(verdicts["nginx-modulo"].hashSpace.movedOnAdd).toBeCloseTo(4 / 5, 2);

  const owners = keys(1000).map(cacheRing(fleet(4), { placement: "nginx" }).owner);
  const shares = fleet(4).map(({ id }) => owners.filter((owner) => owner.id === id).length / 1000);
  expect(verdicts.nginx.keys).toMatchObject({ busiest: 4 * Math.max(...shares), movedOnRemove: shares[2] });
});

test("compare names the placements that cannot take the spec, and a change that it forbids", async () => {
  const { stdout } = await ringway(`compare ${specFile({ replicas: 4 })}`);
  expect(stdout).toMatch(/^balanced +1\.00x +20\.0\d% +- +16\.0 KiB$/m);
  expect(stdout).toContain('Left out: placement "nginx" has no replicas');
});

test("compare points at a fault in the spec", async () => {
  const { code, stderr } = await ringway(`compare ${specFile({ replica: 2 })}`);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/ring\.json:1:\d+: replica: unknown field/)]);
});
