import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, describe, expect, test } from "vitest";
import { readSettings, writeConfig } from "../../cli/deploy/configs.ts";
import { keptNamespace, missingSecrets } from "../../cli/deploy/decide.ts";
import { CONTROL_CONFIG, ROUTER_CONFIG } from "../../cli/dev/workers.ts";
import { Terminal } from "../../cli/output/terminal.ts";
import { packageRoot } from "../../cli/package-root.ts";
import { startCloudflare } from "./cloudflare.ts";
import { ringway, scratch } from "./run.ts";

const { dir, file } = scratch();
const cloudflare = await startCloudflare(dir);
afterAll(cloudflare.stop);

const connections = file("connections", "");
const guard = {
  NODE_OPTIONS: `--require ${JSON.stringify(join(import.meta.dirname, "loopback-only.cjs"))}`,
  CONNECTIONS_FILE: connections,
};
const env = { ...cloudflare.env, ...guard };
const bindingsOf = (name: string) =>
  Object.fromEntries(cloudflare.scripts.get(name)!.bindings.map((binding) => [binding.name, binding]));

describe.concurrent("with the real wrangler", () => {
  test("a first deployment that stops half-way is finished by the next, which upgrades in place", async ({
    expect,
  }) => {
    const settings = file(
      "ringway.deploy.jsonc",
      `{ "name": "edge", // with a comment
         "both": { "services": [{ "binding": "ORIGIN", "service": "origin" }] },
         "router": { "routes": [{ "pattern": "api.example.com/*", "zone_id": "zone" }] } }`,
    );
    const unfinished = join(dir, ".ringway/deploy/edge.json");
    cloudflare.refuseUploadOf = "edge";
    const first = await ringway(`deploy --config ${settings}`, { env });
    expect(first.stderr).toMatch(/"wrangler deploy" failed:.*The upload was refused.*run this again/s);
    expect(first.code).toBe(1);
    const before = cloudflare.scripts.get("edge-control")!;
    const { RINGWAY_TOKEN, RINGWAY_SECRET } = bindingsOf("edge-control");
    expect(RINGWAY_TOKEN.text).toMatch(/^[\da-f]{64}$/);

    cloudflare.refuseUploadOf = "";
    const second = await ringway(`deploy --config ${settings}`, {
      env: { ...env, RINGWAY_TOKEN: "the-token-of-some-other-place" },
    });
    expect(second.code, second.stderr).toBe(0);
    expect(second.stdout).toContain("Router         https://edge.acme.workers.dev, api.example.com/*");
    expect(second.stdout).toContain("export RINGWAY_URL=https://edge-control.acme.workers.dev");
    expect(second.stdout).toContain(`export RINGWAY_TOKEN=${RINGWAY_TOKEN.text}`);
    expect(existsSync(unfinished)).toBe(false);

    expect(cloudflare.namespaces).toHaveLength(1);
    const shared = {
      RINGWAY_SECRET,
      RINGWAY_KV: { namespace_id: cloudflare.namespaces[0].id },
      ORIGIN: { service: "origin" },
    };
    expect(bindingsOf("edge-control")).toMatchObject({ ...shared, RINGWAY_TOKEN });
    expect(bindingsOf("edge")).toMatchObject({ ...shared, RINGWAY_CONTROL: { script_name: "edge-control" } });
    expect(bindingsOf("edge")).not.toHaveProperty("RINGWAY_TOKEN");
    expect(cloudflare.scripts.get("edge")!.routes).toMatchObject([{ pattern: "api.example.com/*" }]);
    expect(cloudflare.scripts.get("edge-control")).toMatchObject({
      migrationTag: before.migrationTag,
      code: expect.stringContaining("ControlPlane"),
    });
    expect(cloudflare.scripts.get("edge-control")!.version).not.toBe(before.version);

    expect(cloudflare.unexpected).toEqual([]);
    expect(new Set(readFileSync(connections, "utf8").trim().split("\n"))).toEqual(new Set(["127.0.0.1"]));
  }, 180_000);

  test.for([ROUTER_CONFIG, CONTROL_CONFIG])("%s builds as it is", async (config, { expect }) => {
    const args = [
      join(packageRoot, "node_modules/wrangler/bin/wrangler.js"),
      "deploy",
      "--dry-run",
      "--config",
      config,
    ];
    const { stdout, stderr } = await promisify(execFile)(process.execPath, args, {
      env: { ...env, WRANGLER_HIDE_BANNER: "true" },
    });
    expect(stdout).toContain("Total Upload");
    expect(stderr).toBe("");
  });
});

test.each([
  ['{\n "routr": {} }', ':2:2: routr: unknown field "routr"; did you mean "router"?'],
  ['{ "router": {\n "name": "x" } }', ':2:2: router.name: set "name" at the top'],
  ['{ "control": { "services": [{ "binding": "RINGWAY_KV", "service": "x" }] } }', "RINGWAY_KV assigned to"],
])("settings are checked before wrangler runs: %s", async (text, message) => {
  const { code, stderr } = await ringway(`deploy --config ${file("bad.jsonc", text)}`, { env });
  expect(stderr).toContain(message);
  expect(code).toBe(1);
});

test("wrangler takes the manual's example of settings", async () => {
  const [, example] = /```jsonc\n(.*?)```/s.exec(readFileSync(join(packageRoot, "docs/deploy.md"), "utf8"));
  const settings = await readSettings(
    { config: file("example.jsonc", example) },
    new Terminal(process, false),
  );
  const own = ["RINGWAY_CONTROL", "RINGWAY_KV", "SHARD_A", "SHARD_B", "SHARD_C"];
  expect(writeConfig(join(dir, "control.json"), "control", settings).sort()).toEqual(own);
  expect(writeConfig(join(dir, "router.json"), "router", settings).sort()).toEqual([
    "RINGWAY_ANALYTICS",
    ...own,
  ]);
});

describe("an upgrade", () => {
  const kv = (id: string) => ({ name: "RINGWAY_KV", type: "kv_namespace", namespace_id: id });
  const worker = (name: string, bindings?: object[], secrets: string[] = []) => ({
    name,
    bindings: ["RINGWAY_KV"],
    deployed: bindings && { bindings, secrets },
  });
  const control = worker(
    "c",
    [kv("one"), { name: "RINGWAY_TOKEN", type: "secret_text" }],
    ["RINGWAY_TOKEN", "RINGWAY_SECRET"],
  );

  test.each([
    [[kv("one"), { name: "VPC", type: "vpc_service" }], "would lose its bindings VPC"],
    [[kv("two")], "different KV namespaces"],
    [[], "is not Ringway's"],
  ])("is refused unless forced where it would break something: %j", (bindings, message) => {
    const workers = { control, router: worker("r", bindings) };
    expect(() => keptNamespace(workers, false)).toThrow(message);
    expect(keptNamespace(workers, true)).toBe("one");
  });

  test("sets no secret that is there, whatever the environment holds", () => {
    const workers = { control, router: worker("r", [kv("one")], ["RINGWAY_SECRET"]) };
    const given = { RINGWAY_TOKEN: "x".repeat(20), RINGWAY_SECRET: "y".repeat(20) };
    expect(missingSecrets(workers, {}, given)).toEqual({ made: {}, toSet: { control: {}, router: {} } });
  });

  test("never gives the Workers different secrets, or a short one", () => {
    const workers = { control, router: worker("r") };
    expect(() => missingSecrets(workers, {}, {})).toThrow("both Workers must share");
    expect(() => missingSecrets(workers, {}, { RINGWAY_SECRET: "dev" })).toThrow("too short");
    expect(missingSecrets(workers, {}, { RINGWAY_SECRET: "y".repeat(20) }).toSet.router).toEqual({
      RINGWAY_SECRET: "y".repeat(20),
    });
  });
});
