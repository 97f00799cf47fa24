// npm run try:varnish: docs/guides/cache-tier.md with real Varnish nodes. Needs varnishd, varnishadm and openssl.
import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pLimit from "p-limit";
import { printTable } from "../../bench/support/figures.ts";
import { blockOf, followGuide } from "../examples/guide.ts";
import { startShard } from "../support/shards.ts";
import { until } from "../support/stack.ts";

const NODES = 20;
const SPEC = "examples/cache-tier.json";
const SECRET = "a secret for this run only";
const CAT = "https://img.example.com/cat.jpg?w=200";
const IMAGES = Array.from({ length: 4_000 }, (_, i) => `/${i}.jpg?w=200`);
const env = { PATH: `${process.env.PATH}:/usr/sbin`, RINGWAY_SECRET: SECRET };
const directory = mkdtempSync(join(tmpdir(), "ringway-varnish-"));
const processes: ChildProcess[] = [];

const shell = (script: string) => execFileSync("sh", ["-ec", script], { env, encoding: "utf8" }).trim();

function file(name: string, content: string) {
  writeFileSync(join(directory, name), content);
  return join(directory, name);
}

async function startVarnish(id: string, vcl: string) {
  const home = join(directory, id);
  const exportToken = blockOf("cache-tier", "Prepare the nodes", "sh", { "node-1": id });
  const options =
    "-F -j none -a 127.0.0.1:0 -T 127.0.0.1:0 -s malloc,16m -p thread_pool_min=10 -p vsl_space=1m";
  const script = `${exportToken}exec varnishd ${options} -n "$0" -f "$1"`;
  const child = spawn("sh", ["-ec", script, home, vcl], { env, stdio: "ignore" });
  processes.push(child);
  const admin = (command: string) =>
    execFileSync("varnishadm", ["-t", "20", "-n", home, command], { env, encoding: "utf8" });
  await until(`${id} runs`, () => admin("status").includes("running"));
  return { id, url: `http://127.0.0.1:${/\d+(?=\s*$)/.exec(admin("debug.listen_address"))![0]}` };
}

let edition = 1;
const resizer = await startShard("resizer", ({ headers, url }, response) => {
  // Varnish would keep these two, which are the test shard's own.
  response.removeHeader("x-shard");
  response.removeHeader("x-route");
  response.setHeader("cache-control", "max-age=3600").end(`${headers.host}${url} ${edition}`);
});

try {
  const vcl = file(
    "node.vcl",
    `vcl 4.1;
    backend resizer { .host = "127.0.0.1"; .port = "${new URL(resizer.url).port}"; }
    include "${join(process.cwd(), "examples/cache-tier.vcl")}";
    sub vcl_deliver { set resp.http.x-route = req.http.Ringway-Route; }`,
  );
  const nodes = [];
  for (let i = 1; i <= NODES + 1; i++) nodes.push(await startVarnish(`node-${i}`, vcl));
  const guide = await followGuide("cache-tier", nodes, SECRET);
  try {
    const makeToken = `${blockOf("cache-tier", "Make a purge token", "sh")}echo "$PURGE_TOKEN"`;
    const [digest, PURGE_TOKEN] = shell(makeToken).split("\n") as [string, string];
    const spec = JSON.parse(readFileSync(SPEC, "utf8").replace(/0{64}/, digest));
    const routed = () => guide.routed("images", "https://img.example.com/");

    /** Asks for each image once. Every placement has images of its own, so it starts cold. */
    async function hitRate(folder: string) {
      const before = resizer.requests.length;
      await pLimit(8).map(IMAGES, async (image) => {
        assert.equal((await guide.visit(`https://img.example.org/${folder}${image}`)).status, 200);
      });
      return `${(100 * (1 - (resizer.requests.length - before) / IMAGES.length)).toFixed(1)}%`;
    }

    const rows = [];
    for (const placement of ["nginx-modulo", "balanced"]) {
      await guide.run(
        "Create the ring",
        {},
        { [SPEC]: file("spec.json", JSON.stringify({ ...spec, placement })) },
      );
      await routed();
      await hitRate(placement);
      const warm = await hitRate(placement);
      const isModulo = placement !== "balanced";
      await guide.run("Add a node", {}, isModulo ? { "--steps 10 --every 1m": "--force" } : { "1m": "10ms" });
      await routed();
      rows.push([placement, warm, await hitRate(placement)]);
      if (isModulo) await guide.stack.admin("DELETE", "/v1/rings/images?force=true");
    }
    printTable(["Placement", `Hit rate, ${NODES} warm nodes`, "Just after adding one"], rows);

    assert.equal((await fetch(`${nodes[0]!.url}/cat.jpg`, { method: "PURGE" })).status, 403);
    const first = await guide.visit(CAT);
    assert.equal(first.text, "img.example.com/cat.jpg?w=200 1");
    const mark = async (down: boolean) => {
      await guide.stack.admin("PATCH", `/v1/rings/images/shards/${first.headers["ringway-shard"]}`, { down });
      await routed();
    };
    await mark(true);
    const standIn = await guide.visit(CAT);
    assert.notEqual(standIn.headers["ringway-shard"], first.headers["ringway-shard"]);
    assert.equal((await guide.run("Purge an image", { PURGE_TOKEN })).status, 502);
    await guide.visit(CAT);
    await mark(false);

    edition = 2;
    assert.equal((await guide.visit(CAT)).text, first.text);
    const purge = await guide.run("Purge an image", { PURGE_TOKEN });
    assert.equal(purge.status, 200, purge.text);
    assert.match((await guide.visit(CAT)).text, / 2$/);
    await mark(true);
    assert.match((await guide.visit(CAT)).text, / 2$/);
    const reached = JSON.parse(purge.text).results.length;
    console.log(`One purge reached ${reached} nodes, and cleared both the owner's copy and its stand-in's.`);
  } finally {
    await guide.stack.stop();
  }
} finally {
  const running = processes.filter((child) => child.kill());
  await Promise.all([resizer.stop(), ...running.map((child) => once(child, "exit"))]);
  rmSync(directory, { recursive: true });
}
