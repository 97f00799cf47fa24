// Runs the guide's own commands in a shell, on other ports.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { delimiter, dirname } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { scratch } from "../cli/run.ts";
import { freePort, postgresProgram, startPostgres } from "../support/postgres/server.ts";

const { file } = scratch();

test("the guide goes from one database to four, and no order fails", { timeout: 180_000 }, async () => {
  const server = await startPostgres({ fsync: "off" });
  onTestFinished(server.stop);
  await server.admin.query("alter role owner createdb");
  const page = readFileSync("docs/guides/postgres.md", "utf8");
  const spec = "examples/postgres-shop/ring.json";
  let script = Array.from(page.matchAll(/^```sh\n(.*?)^```/gms), ([, block]) => block).join("");
  const ports = new Map<string, number>();
  for (const port of script.match(/\b(878\d|[39]00\d)\b/g)!)
    ports.set(port, ports.get(port) ?? (await freePort()));
  const onFreePorts = (text: string) => text.replace(/\b(878\d|[39]00\d)\b/g, (port) => `${ports.get(port)}`);
  script = onFreePorts(script).replace(spec, file("ring.json", onFreePorts(readFileSync(spec, "utf8"))));

  const env = {
    ...process.env,
    SERVER: `postgres://owner@127.0.0.1:${server.port}`,
    PATH: `${dirname(postgresProgram("psql"))}${delimiter}${process.env.PATH}`,
  };
  const shell = spawn("bash", ["-ec", `exec 2>&1\n${script}`], {
    env,
    detached: true,
    stdio: ["ignore", "pipe", "ignore"],
  });
  onTestFinished(() => void process.kill(-shell.pid!, "SIGKILL"));
  let output = "";
  shell.stdout.on("data", (text) => (output += text));
  const [code] = await once(shell, "exit");

  expect([code, output]).toEqual([0, expect.not.stringMatching(/fail/)]);
  expect(output).toContain("These tables are safe to move.");
  expect(output).toContain("Read 602 records and found 0 faults.");
  expect(output).toMatch(/ERROR: +ringway: tenant "\d+" has moved to shard [bcd]/);
});
