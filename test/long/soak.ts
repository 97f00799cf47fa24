// npm run soak [-- --from SEED --count N] [NAME…]: the seeded runs, many more of them than `npm test` has time for.
import { parseArgs } from "node:util";
import { storm } from "../simulation/storm.ts";
import { simulateHandoffs } from "./handoff-simulation.ts";
import soakPlacement from "./placement.ts";

const { values, positionals } = parseArgs({
  options: { from: { type: "string", default: "1" }, count: { type: "string", default: "2000" } },
  allowPositionals: true,
});
const [from, count] = [Number(values.from), Number(values.count)];

async function eachSeed(name: string, run: (seed: number) => Promise<unknown>): Promise<void> {
  let failures = 0;
  for (let seed = from; seed < from + count; seed++) {
    await run(seed).catch((error: Error) => {
      failures++;
      process.exitCode = 1;
      console.error(`${error.message}\nReplay it: npm run soak -- ${name} --from ${seed} --count 1\n`);
    });
    const done = seed - from + 1;
    if (done % 250 === 0 || done === count) console.log(`${name}: ${done} seeds, ${failures} failed`);
  }
}

const runs: Record<string, () => Promise<void>> = {
  storm: () => eachSeed("storm", storm),
  handoff: () => eachSeed("handoff", simulateHandoffs),
  placement: soakPlacement,
};

if (!Number.isInteger(from + count) || count < 1 || positionals.some((name) => !Object.hasOwn(runs, name))) {
  console.error(`Usage: npm run soak -- [${Object.keys(runs).join("|")}] [--from SEED] [--count N]`);
  process.exit(2);
}
for (const name of positionals.length > 0 ? positionals : Object.keys(runs)) await runs[name]!();
