import { resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { runShard } from "./run.ts";

const program = new Command("npm run example:shard --")
  .description("Runs one key-value shard. Its Ringway-Token must be in RINGWAY_SHARD_TOKEN.")
  .requiredOption("--ring <name>", "the ring's name")
  .requiredOption("--id <id>", "the shard's id in that ring")
  .requiredOption("--port <port>", "the port to listen on, or 0 for any", parsePort)
  .requiredOption("--data <dir>", "where to keep its database")
  .parse();
const { ring, id, port, data } = program.opts<{ ring: string; id: string; port: number; data: string }>();

const token = process.env.RINGWAY_SHARD_TOKEN?.trim() ?? "";
if (!/^[0-9a-f]{64}$/.test(token)) {
  program.error(
    `error: set RINGWAY_SHARD_TOKEN to the hex HMAC-SHA256 of "${ring}/${id}" under RINGWAY_SECRET`,
  );
}
try {
  // npm runs scripts from the package's root, not from where it was called.
  const { url } = await runShard({ ring, id, token, port, data: resolve(process.env.INIT_CWD ?? ".", data) });
  console.log(`Shard ${id} of ring ${ring} is at ${url}`);
} catch (error) {
  program.error(`error: the shard did not start: ${(error as Error).message}`);
}

function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("A port is 0 to 65535.");
  return Number(text);
}
