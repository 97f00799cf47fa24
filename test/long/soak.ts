// npm run soak -- [NAME…] [--seeds 1-2000]: the seeded runs, many more of them than `npm test` has time for.
import { parseArgs } from "node:util";
import { storm } from "../simulation/storm.ts";
import { simulateHandoffs } from "./handoff-simulation.ts";
import soakPlacement from "./placement.ts";

const USAGE = `Usage: npm run soak -- [storm|handoff|placement] [--seeds 1-2000,2417] [--brief]
For handoff: [--actions NAME,…|none] [--faults NAME,…|none] [--settings 3/majority/majority,…] [--log]`;

const { values, positionals } = parseArgs({
  options: {
    seeds: { type: "string", default: "1-2000" },
    /** One line for each failure. */
    brief: { type: "boolean" },
    actions: { type: "string" },
    faults: { type: "string" },
    settings: { type: "string" },
    /** Prints the runs that pass too. */
    log: { type: "boolean" },
  },
  allowPositionals: true,
});

const seeds = values.seeds.split(",").flatMap((range) => {
  const [first, last = first] = range.split("-").map(Number) as [number, number?];
  return Array.from({ length: last - first + 1 }, (_, i) => first + i);
});
const namesIn = (list?: string) => list?.split(",").filter((name) => name !== "none");

async function eachSeed(name: string, run: (seed: number) => Promise<unknown>): Promise<void> {
  const failed = new Map<string, number[]>();
  for (const [index, seed] of seeds.entries()) {
    // A promise that nobody awaits would otherwise end the whole soak when it rejects.
    const strays: unknown[] = [];
    const keep = (error: unknown) => strays.push(error);
    process.on("unhandledRejection", keep);
    try {
      await run(seed);
      if (strays.length > 0) throw strays[0];
    } catch (error) {
      const { kind = "other", message, stack } = error as Error & { kind?: string };
      failed.set(kind, [...(failed.get(kind) ?? []), seed]);
      process.exitCode = 1;
      const frames = kind === "other" ? (stack?.match(/\n +at .*/g)?.join("") ?? "") : "";
      const replay = message.includes("Replay it")
        ? ""
        : `\nReplay it: npm run soak -- ${name} --seeds ${seed}`;
      console.error(
        `Seed ${seed}: ${values.brief ? message.split("\n")[0]!.slice(0, 200) : `${message}${replay}${frames}\n`}`,
      );
    }
    process.off("unhandledRejection", keep);
    if ((index + 1) % 250 === 0 || index + 1 === seeds.length)
      console.log(`${name}: ${index + 1} seeds, ${[...failed.values()].flat().length} failed`);
  }
  for (const [kind, those] of failed) console.log(`  ${kind}, ${those.length}: ${those}`);
}

async function handoff(seed: number) {
  const [actions, faults, settings] = [values.actions, values.faults, values.settings].map(namesIn);
  const log = await simulateHandoffs(seed, { actions, faults, settings });
  if (values.log) console.log(`Seed ${seed}:\n  ${log.join("\n  ")}`);
}

const runs: Record<string, () => Promise<void>> = {
  storm: () => eachSeed("storm", storm),
  handoff: () => eachSeed("handoff", handoff),
  placement: soakPlacement,
};

if (
  seeds.length === 0 ||
  !/^[\d,-]+$/.test(values.seeds) ||
  positionals.some((name) => !Object.hasOwn(runs, name))
) {
  console.error(USAGE);
  process.exit(2);
}
for (const name of positionals.length > 0 ? positionals : Object.keys(runs)) await runs[name]!();
