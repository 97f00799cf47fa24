// npm run chaos [-- NAME…]: both Workers on workerd, under load, while things around them are killed.
import { killControlPlane } from "./chaos/control-plane.ts";
import type { Figure } from "./chaos/load.ts";
import { changeMembership } from "./chaos/membership.ts";
import { sendDistinctKeys } from "./chaos/memory.ts";
import { killAndHang, loadSurvivors } from "./chaos/shards.ts";

const TRIALS: Record<string, () => Promise<Figure[]>> = {
  shards: killAndHang,
  survivors: async () => [await loadSurvivors(10), await loadSurvivors(100)],
  membership: changeMembership,
  "control-plane": killControlPlane,
  memory: sendDistinctKeys,
};

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(TRIALS);
if (names.some((name) => !Object.hasOwn(TRIALS, name))) {
  console.error(`Usage: npm run chaos -- [${Object.keys(TRIALS).join("|")}]`);
  process.exit(2);
}

console.log("| What | Measured | Target | |\n| --- | --- | --- | --- |");
for (const name of names) {
  for (const { what, measured, target, isMet } of await TRIALS[name]!()) {
    console.log(`| ${what} | ${measured} | ${target} | ${isMet ? "met" : "MISSED"} |`);
    if (!isMet) process.exitCode = 1;
  }
}
