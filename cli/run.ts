// From arguments to an exit code. Only `usage/` loads up front, which keeps `--help` quick.
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { reportFailure } from "./failure.ts";
import { escapeControls, type Io, Terminal } from "./output/terminal.ts";
import { addCommands } from "./usage/define.ts";
import { USAGES } from "./usage/index.ts";

const FOOTER = `
Environment:
  RINGWAY_URL    the control plane (default: where "ringway dev" runs it)
  RINGWAY_TOKEN  a token for it

Exit codes:
  0 success, 1 an error, 2 pending changes (only with "plan --detailed-exitcode")

Example:
  ringway init && ringway apply web -f ring.jsonc`;

export async function run(args: readonly string[], io: Io): Promise<number> {
  const terminal = new Terminal(io, args.includes("--json"));
  const program = new Command("ringway")
    .description("Routes each request to the shard that owns its key, on Cloudflare Workers.")
    .version(createRequire(import.meta.url)("ringway/package.json").version)
    .enablePositionalOptions()
    .addHelpText("after", FOOTER)
    .showHelpAfterError("Add --help for the options and an example.")
    .configureHelp({
      subcommandTerm: (command) => `${command.name()} ${command.usage().replace("[options]", "").trim()}`,
    })
    .configureOutput({
      writeOut: (text) => io.stdout.write(text),
      writeErr: (text) => io.stderr.write(escapeControls(text)),
    })
    .exitOverride();
  addCommands(program, USAGES, terminal);
  try {
    await program.parseAsync(args, { from: "user" });
    return terminal.exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode;
    if ((error as NodeJS.ErrnoException).code === "EPIPE") return 0;
    reportFailure(error, terminal);
    return 1;
  }
}
