// The command, in this process.
import { PassThrough } from "node:stream";
import { run } from "../../cli/run.ts";

export interface RunOptions {
  env?: NodeJS.ProcessEnv;
  stdin?: string;
  /** Makes it a terminal, and gives the answer to its question. */
  answer?: () => string | Promise<string>;
}

export async function ringway(args: string | string[], { env = {}, stdin = "", answer }: RunOptions = {}) {
  const stream = () => Object.assign(new PassThrough(), { isTTY: Boolean(answer), columns: 120 });
  const io = { stdin: stream(), stdout: stream(), stderr: stream(), env };
  const seen = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    io[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
  if (!answer) io.stdin.end(stdin);
  let isAnswered = false;
  io.stderr.on("data", async () => {
    if (isAnswered || !answer || !seen.stderr.includes("(y/N)")) return;
    isAnswered = true;
    io.stdin.write(`${await answer()}\n`);
  });
  const code = await run(typeof args === "string" ? args.split(" ") : args, io);
  await new Promise(setImmediate);
  return { code, ...seen };
}
