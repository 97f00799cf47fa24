// `npm run try:package [-- pack|git]`: installs the package as users do, in empty folders, and uses it. Needs the npm registry.
// The git install takes the last commit. Everything runs on the Node that runs this.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { packageRoot } from "../../cli/package-root.ts";
import { adminCalls } from "../support/admin-calls.ts";
import { startShard } from "../support/shards.ts";
import { until } from "../support/stack.ts";

const manifest = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8"));
const work = mkdtempSync(join(tmpdir(), "ringway-package-"));
const env = {
  // `npm run` passes on settings that would point the installs back at this checkout.
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) =>
        !/^(npm_(package|lifecycle|config_local_prefix)|MINIFLARE_|RINGWAY_|CLOUDFLARE_)/.test(name),
    ),
  ),
  PATH: [
    dirname(process.execPath),
    ...process.env.PATH.split(delimiter).filter((dir) => !dir.includes("node_modules")),
  ].join(delimiter),
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_HIDE_BANNER: "true",
};

function run(cwd: string, command: string, args: string[], more = {}) {
  return execFileSync(command, args, {
    cwd,
    env: { ...env, ...more },
    encoding: "utf8",
    stdio: "pipe",
    timeout: 900_000,
  });
}

function installed(folder: string, ...packages: string[]) {
  const dir = join(work, folder);
  mkdirSync(dir);
  writeFileSync(join(dir, "package.json"), '{ "private": true, "type": "module" }');
  run(dir, "npm", ["install", "--no-audit", "--no-fund", ...packages]);
  return dir;
}

const SOURCES = {
  pack() {
    run(packageRoot, "npm", ["pack", "--pack-destination", work]);
    return join(work, `ringway-${manifest.version}.tgz`);
  },
  git: () => `git+${pathToFileURL(packageRoot)}#${run(packageRoot, "git", ["rev-parse", "HEAD"]).trim()}`,
};

async function withDev(dir: string, flags: string[], use: (addresses) => Promise<void>) {
  const args = ["--no", "ringway", "dev", ...flags, "--port", "0", "--admin-port", "0", "--json"];
  // In a group of its own, so that the signal reaches the command behind npx, as Ctrl-C does.
  const dev = spawn("npx", args, { cwd: dir, env, stdio: ["ignore", "pipe", "inherit"], detached: true });
  const closed = once(dev, "close");
  try {
    const { value } = await createInterface(dev.stdout)[Symbol.asyncIterator]().next();
    await use(JSON.parse(value));
  } finally {
    if (dev.exitCode === null) process.kill(-dev.pid, "SIGINT");
    await closed;
  }
}

function demoRoutes(dir: string) {
  return withDev(dir, ["--demo"], async ({ routerUrl, adminUrl, token }) => {
    const paths = Array.from({ length: 30 }, (_, i) => `/users/${i}`);
    const located = run(dir, "npx", ["--no", "ringway", "locate", "demo", ...paths, "--json"], {
      RINGWAY_URL: adminUrl,
      RINGWAY_TOKEN: token,
    });
    const reached = await Promise.all(
      paths.map(async (path) => (await (await fetch(routerUrl + path)).json()).shard),
    );
    assert.deepEqual(
      reached,
      JSON.parse(located).placements.map(({ target }) => target),
    );
    assert.equal(new Set(reached).size, 3);
    assert.match(await (await fetch(adminUrl)).text(), /<title>Ringway/);
  });
}

/** Outside a checkout, npm gives miniflare the older workerd that it asks for. */
async function runsOwnWorkerd(dir: string) {
  const shard = await startShard("a", (_, response) => {
    response.writeEarlyHints({ link: "</a.css>; rel=preload" });
    response.end("ok");
  });
  try {
    await withDev(dir, [], async ({ routerUrl, adminUrl, token }) => {
      await adminCalls(adminUrl, token, fetch)("PUT", "/v1/rings/r", { mode: "cache", shards: [shard.spec] });
      await until("the router skips a 103", async () => (await (await fetch(routerUrl)).text()) === "ok");
    });
  } finally {
    await shard.stop();
  }
}

function deployRehearses(dir: string) {
  const { workers } = JSON.parse(run(dir, "npx", ["--no", "ringway", "deploy", "--dry-run", "--json"]));
  assert.deepEqual(
    workers.map(({ name, size }) => [name, size.includes("KiB")]),
    [
      ["ringway-control", true],
      ["ringway", true],
    ],
  );
}

function initNamesTheSchema(dir: string) {
  run(dir, "npx", ["--no", "ringway", "init"]);
  const [, schema] = /"\$schema": "(.*)"/.exec(readFileSync(join(dir, "ring.jsonc"), "utf8"));
  assert.match(readFileSync(join(dir, schema), "utf8"), /"shards"/);
}

/** Each wrong use must be an error, so types that had decayed to `any` would fail. */
const CONSUMER = `
import { buildRing } from "ringway";
import { createClient } from "ringway/client";
import controlPlane, { ControlPlane } from "ringway/control-plane";
import { MemoryStorage, OriginKit } from "ringway/origin";
import * as conformance from "ringway/origin/conformance";
import router, { createRouter } from "ringway/worker";

const id: string = buildRing({ mode: "cache", shards: [{ id: "a", url: "https://a.example.net" }] }).owner("key").id;
if (id !== "a" || !router.fetch || !controlPlane.fetch || !ControlPlane || !new MemoryStorage()) throw new Error("an export is broken");

export async function wrongUses() {
  // @ts-expect-error
  buildRing({ mode: "cash", shards: [] });
  // @ts-expect-error
  (await createClient({ url: "", token: "" }).call("GET /v1/rings")).rings[0].nome;
  // @ts-expect-error
  controlPlane.fetch(1);
  // @ts-expect-error
  new OriginKit(1);
  // @ts-expect-error
  conformance.nothing;
  // @ts-expect-error
  createRouter({ key: 1 });
}
`;

function exportsWork(dir: string) {
  for (const name of Object.keys(manifest.exports).filter((name) => !name.endsWith(".json"))) {
    assert.ok(CONSUMER.includes(`"ringway${name.slice(1)}"`), `${name} is not tried`);
  }
  writeFileSync(join(dir, "consumer.ts"), CONSUMER);
  for (const module of ["preserve", "nodenext"]) {
    run(dir, join(packageRoot, "node_modules/.bin/tsc"), [
      "--strict",
      "--target",
      "es2023",
      "--module",
      module,
      "consumer.ts",
    ]);
  }
  run(dir, process.execPath, ["consumer.js"]);
}

function buildsWithNewestWrangler(dir: string) {
  const tools = installed("wrangler", "wrangler@latest");
  const wrangler = (...args: string[]) => run(tools, join(tools, "node_modules/.bin/wrangler"), args);
  for (const config of ["wrangler.toml", "control-plane/wrangler.toml"]) {
    assert.match(
      wrangler("deploy", "--dry-run", "--config", join(dir, "node_modules/ringway", config)),
      /Total Upload/,
    );
  }
  return wrangler("--version").trim();
}

try {
  console.log(`Node ${process.version}`);
  let dir = "";
  for (const source of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SOURCES)) {
    dir = installed(source, SOURCES[source]());
    for (const check of [demoRoutes, runsOwnWorkerd, deployRehearses, initNamesTheSchema, exportsWork]) {
      await check(dir);
      console.log(`ok  ${source}: ${check.name}`);
    }
  }
  if (Number.parseInt(process.versions.node, 10) >= 22)
    console.log(`ok  both Workers build with wrangler ${buildsWithNewestWrangler(dir)}`);
  else console.log("skipped  the newest wrangler needs Node 22 or later");
} finally {
  rmSync(work, { recursive: true, force: true });
}
