// `npm run drill [-- PART…]`: handoffs between real shard processes, under traffic, behind stale routers.
import { drillOperator } from "./drill/operator.ts";
import { drillPostgres } from "./drill/postgres/crashes.ts";
import { drillPgbench } from "./drill/postgres/pgbench.ts";
import { drillLostDisk, drillQuorums, drillSlowHolder } from "./drill/replicas.ts";
import { type Figure, say } from "./drill/report.ts";
import { drillResharding, drillUnchecked } from "./drill/resharding.ts";

const PARTS = new Map([
  ["resharding", drillResharding],
  ["unchecked", drillUnchecked],
  ["operator", drillOperator],
  ["quorums", drillQuorums],
  ["lost-disk", drillLostDisk],
  ["slow-holder", drillSlowHolder],
  ["postgres", drillPostgres],
  ["pgbench", drillPgbench],
]);

const names = process.argv.length > 2 ? process.argv.slice(2) : [...PARTS.keys()];
if (!names.every((name) => PARTS.has(name)))
  throw new Error(`The parts are ${[...PARTS.keys()].join(", ")}.`);

const figures: Figure[] = [];
for (const name of names) {
  say(`== ${name}`);
  figures.push(...(await PARTS.get(name)!()));
}
console.log("| What | Measured | Target | |\n| --- | --: | --- | --- |");
for (const { name, value, target, isMet } of figures)
  console.log(`| ${name} | ${value} | ${target} | ${isMet ? "met" : "MISSED"} |`);
process.exitCode = figures.every(({ isMet }) => isMet) ? 0 : 1;
