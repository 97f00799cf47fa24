import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { postgresProgram } from "../../test/support/postgres/server.ts";
import { median, printTable } from "../support/figures.ts";
import { type Bench, rowsFor, SCHEMA, startPair } from "./pair.ts";

const ROUNDS = 7;
const ROWS = 100_000;

/** One-row updates by pgbench, with and without the trigger, in turns. */
export async function benchFence({ source, stack }: Bench): Promise<void> {
  const [plain, fenced] = await Promise.all(
    [0, 1].map(() => source.createDatabase(SCHEMA + rowsFor(1_000, ROWS))),
  );
  const pair = await startPair(stack, [fenced!]);
  const script = join(source.dir, "update.sql");
  await writeFile(
    script,
    `\\set id random(1, ${ROWS})\nupdate orders set quantity = quantity + 1 where id = :id;`,
  );
  const rate = async (url: string, protocol: string, commit: string): Promise<number> => {
    const env = { PGOPTIONS: `-c synchronous_commit=${commit}` };
    const { stdout } = await promisify(execFile)(
      postgresProgram("pgbench"),
      ["-n", "-c4", "-T2", "-M", protocol, "-f", script, url],
      { env },
    );
    return Number(/tps = ([\d.]+)/.exec(stdout)![1]);
  };
  const rows = [];
  for (const [protocol, commit] of [
    ["extended", "on"],
    ["extended", "off"],
    ["prepared", "off"],
  ] as const) {
    const rounds: [number, number][] = [];
    for (let round = 0; round < ROUNDS; round++)
      rounds.push([await rate(plain!.url, protocol, commit), await rate(fenced!.url, protocol, commit)]);
    const rates = [0, 1].map((i) =>
      Math.round(median(rounds.map((round) => round[i]!))).toLocaleString("en"),
    );
    rows.push([
      `${protocol}, \`synchronous_commit\` ${commit}`,
      ...rates,
      median(rounds.map(([without, within]) => within / without)).toFixed(2),
    ]);
  }
  printTable(["One-row updates a second", "Without the trigger", "With it", "Ratio"], rows);
  await pair.stop();
}
