import { type Command, InvalidArgumentError, Option } from "commander";
import type { Terminal } from "../output/terminal.ts";

/** Gets its arguments and options in one object, by name. */
type Action = (input: never, terminal: Terminal) => Promise<void>;

export interface Usage {
  /** `shard add <ring> <id>`. The groups that it names come earlier in the list. */
  readonly syntax: string;
  readonly summary: string;
  /** What follows `ringway`. */
  readonly examples: readonly string[];
  readonly options?: readonly Option[];
  /** Absent for a group of commands. */
  readonly load?: () => Promise<Action>;
}

export function addCommands(
  program: Command,
  usages: Record<string, readonly Usage[]>,
  terminal: Terminal,
): void {
  for (const [heading, group] of Object.entries(usages)) {
    program.commandsGroup(heading);
    for (const usage of group) addCommand(program, usage, terminal);
  }
}

function addCommand(
  program: Command,
  { syntax, summary, examples, options = [], load }: Usage,
  terminal: Terminal,
): void {
  const [first, ...rest] = syntax.split(" ");
  const group = program.commands.find((command) => command.name() === first);
  const command = (group?.command(rest.join(" ")) ?? program.command(syntax))
    .description(summary)
    .addHelpText("after", `\nExample:\n${examples.map((example) => `  ringway ${example}`).join("\n")}`);
  if (!load) return;
  for (const each of options) command.addOption(each);
  command.option("--json", "print the result as JSON").action(async () => {
    const named = command.registeredArguments.map((argument, i) => [
      argument.name(),
      command.processedArgs[i],
    ]);
    const action = await load();
    await action(
      {
        ...command.opts<Record<string, unknown>>(),
        ...Object.fromEntries(named.filter(([, value]) => value !== undefined)),
      } as never,
      terminal,
    );
  });
}

export function option<Value>(
  flags: string,
  description: string,
  parse?: (text: string, previous: Value) => Value,
): Option {
  const made = new Option(flags, description);
  return parse ? made.argParser(parse) : made;
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError("Use a whole number.");
  return Number(text);
}

export function decimal(text: string): number {
  if (!/^(\d+\.?\d*|\.\d+)$/.test(text)) throw new InvalidArgumentError("Use a number such as 2 or 0.5.");
  return Number(text);
}

const UNIT_MS: Record<string, number> = { ms: 1, s: 1e3, m: 60e3, h: 3600e3, d: 86_400e3 };

/** The unit is required: a bare 30 would be seconds to some people and milliseconds to others. */
export function durationMs(text: string): number {
  const [, amount, unit] = /^(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)$/.exec(text) ?? [];
  if (!unit) throw new InvalidArgumentError("Give a time with its unit, such as 500ms, 30s, 5m, 2h or 90d.");
  return Math.round(Number(amount) * UNIT_MS[unit]!);
}

/** For shard ids, given with commas between them or one at a time. */
export function idList(text: string, previous: readonly string[] = []): readonly string[] {
  const ids = text.split(",").map((id) => id.trim());
  if (ids.includes("")) throw new InvalidArgumentError("Give shard ids, such as a or a,b.");
  return [...previous, ...ids];
}

export function nameList(text: string, previous: readonly string[] = []): readonly string[] {
  return [...previous, ...text.split(",").flatMap((name) => name.trim() || [])];
}

/** For an option that may be given several times. */
export function repeated(text: string, previous: readonly string[] = []): readonly string[] {
  return [...previous, text];
}
