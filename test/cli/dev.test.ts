import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { until } from "../support/stack.ts";

const stateDir = mkdtempSync(join(tmpdir(), "ringway-dev-"));
afterAll(() => rmSync(stateDir, { recursive: true }));

function dev(flags, token = "") {
  const child = spawn(
    process.execPath,
    ["dist/cli/main.js", "dev", "--port=0", "--admin-port=0", `--state=${stateDir}`, ...flags],
    {
      env: { ...process.env, RINGWAY_TOKEN: token },
    },
  );
  const run = { child, output: "", ended: once(child, "close") };
  for (const stream of [child.stdout, child.stderr])
    stream.on("data", (data) => {
      run.output += data;
    });
  return run;
}

async function startDemo(token?) {
  const run = dev(["--demo"], token);
  await until("the curl lines are printed", () => run.output.includes("/shards/d"));
  const [routerUrl, adminUrl] = run.output.match(/http:\/\/[\d.:]+/g);
  const shardOf = async (user) => (await (await fetch(`${routerUrl}/users/${user}`)).json()).shard;
  const placement = () => Promise.all(Array.from({ length: 80 }, (_, user) => shardOf(user)));
  async function stop(signal) {
    run.child.kill(signal);
    await run.ended;
    for (const url of [routerUrl, adminUrl])
      await until(`${url} closes`, () =>
        fetch(url).then(
          () => false,
          () => true,
        ),
      );
  }
  return { output: run.output, curls: run.output.match(/(?<=^ +)curl .*/gm), placement, stop };
}

test("the demo's curl lines work, it stops whole, and its state outlasts a restart", async () => {
  const first = await startDemo();
  const before = await first.placement();
  expect(new Set(before)).toEqual(new Set("abc"));
  const printed = first.curls.map((line) => execSync(line, { encoding: "utf8", stdio: "pipe" }));
  expect(printed).toEqual(
    [/"shard":"[abc]"/, /"shard":"[abc]"/, /"placements"/, /"moved":0.25/].map((text) =>
      expect.stringMatching(text),
    ),
  );
  await until("the new shard gets requests", async () => (await first.placement()).includes("d"));
  const after = await first.placement();
  expect(new Set(after.filter((id, user) => id !== before[user]))).toEqual(new Set("d"));
  await first.stop("SIGINT");

  const second = await startDemo("a-token-of-my-own");
  expect(second.output).toContain("/#token=rw_");
  expect(second.output).not.toContain("a-token-of-my-own");
  expect(execSync(second.curls[2], { encoding: "utf8", stdio: "pipe" })).toContain("placements");
  expect(await second.placement()).toEqual(after);
  await second.stop("SIGTERM");
});

test("a port that is taken is named, with the flag that changes it", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const run = dev([`--admin-port=${server.address().port}`]);
  expect(await run.ended).toEqual([1, null]);
  expect(run.output).toMatch(new RegExp(`Port ${server.address().port} .*--admin-port`));
  server.close();
});
