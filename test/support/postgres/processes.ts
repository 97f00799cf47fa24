// The agent and the example application, each as a process of its own.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { build } from "esbuild";
import { shardToken } from "../../../ring/digest.ts";
import { until } from "../stack.ts";
import { SECRET } from "../store/admin.ts";
import { freePort } from "./server.ts";

export type Program = Awaited<ReturnType<typeof startProgram>>;

async function startProgram(port: number, args: string[], env: object, path: string) {
  const url = `http://127.0.0.1:${port}`;
  let child: ChildProcess;
  const program = {
    url,
    log: "",
    get pid() {
      return child.pid!;
    },
    async start() {
      child = spawn(process.execPath, args, {
        env: { ...process.env, ...env },
        stdio: ["ignore", "ignore", "pipe"],
      });
      child.stderr!.on("data", (text) => (program.log += text));
      await until(
        `${args.join(" ")} listens`,
        () =>
          child.exitCode !== null ||
          fetch(url + path).then(
            (response) => response.text(),
            () => false,
          ),
      );
      if (child.exitCode !== null) throw new Error(program.log);
    },
    /** Gives its exit code. */
    async kill(signal: NodeJS.Signals = "SIGKILL") {
      if (child.kill(signal)) await once(child, "exit");
      return child.exitCode;
    },
  };
  process.setMaxListeners(process.getMaxListeners() + 1).on("exit", () => child.kill("SIGKILL"));
  await program.start();
  return program;
}

export async function startAgent(
  ring: string,
  id: string,
  database: string,
  upstream: string,
  ...more: string[]
) {
  const port = await freePort();
  const args = [
    "dist/cli/main.js",
    "agent",
    "run",
    "--ring",
    ring,
    "--id",
    id,
    "--port",
    `${port}`,
    "--host",
    "127.0.0.1",
    "--upstream",
    upstream,
    ...more,
  ];
  return startProgram(
    port,
    args,
    { DATABASE_URL: database, RINGWAY_SHARD_TOKEN: await shardToken(SECRET, ring, id) },
    "/.ringway/health",
  );
}

export async function startShop(database: string) {
  const port = await freePort();
  const { outputFiles } = await build({
    entryPoints: ["examples/postgres-shop/app.ts"],
    write: false,
    format: "esm",
  });
  return startProgram(
    port,
    ["--input-type=module", "-e", outputFiles[0]!.text],
    { DATABASE_URL: database, PORT: port },
    "/",
  );
}
