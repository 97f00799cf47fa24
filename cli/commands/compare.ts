import { type Comparison, comparePlacements, type Figures } from "../../ring/build/placements/compare.ts";
import { Failure } from "../failure.ts";
import { openRows, type ReadOptions } from "../files/rows.ts";
import { readSpec } from "../files/spec.ts";
import { bytes, count, percent, ratio, table } from "../output/format.ts";
import type { Line, Terminal } from "../output/terminal.ts";

interface CompareInput extends ReadOptions {
  readonly file: string;
  readonly keys?: string;
}

export async function compare(input: CompareInput, terminal: Terminal): Promise<void> {
  const { spec, explain } = await readSpec(input.file, terminal);
  const keys = input.keys === undefined ? undefined : await readKeys(input.keys, input, terminal);
  try {
    const comparison = comparePlacements(spec, keys);
    terminal.result(comparison, () => describe(comparison, keys?.length));
  } catch (error) {
    throw explain(error);
  }
}

async function readKeys(path: string, options: ReadOptions, terminal: Terminal): Promise<string[]> {
  const keys: string[] = [];
  for await (const rows of (await openRows(path, options, terminal)).batches) {
    for (const row of rows) keys.push(row.key);
  }
  if (keys.length === 0) throw new Failure(`${path} has no keys.`, "Give one key a line.");
  return keys;
}

function describe({ shard, leastOnAdd, leastOnRemove, placements }: Comparison, keyCount?: number): Line[] {
  const head = ["placement", "busiest", "moved on add", "moved on remove"];
  const moved = (fraction: number | null): string => (fraction === null ? "-" : percent(fraction));
  const cells = ({ busiest, movedOnAdd, movedOnRemove }: Figures): string[] => [
    ratio(busiest),
    moved(movedOnAdd),
    moved(movedOnRemove),
  ];
  const ideal = ["(ideal)", ...cells({ busiest: 1, movedOnAdd: leastOnAdd, movedOnRemove: leastOnRemove })];
  const built = placements.filter((result) => "hashSpace" in result);
  const lines: Line[] = [
    ["Over all possible keys", "bold"],
    ...table(
      [...head, "table"],
      [...built.map((each) => [each.placement, ...cells(each.hashSpace), bytes(each.tableBytes)]), ideal],
    ),
  ];
  if (keyCount !== undefined) {
    const rows = built.map((each) => [each.placement, ...cells(each.keys!)]);
    lines.push("", [`Over your ${count(keyCount, "key")}`, "bold"], ...table(head, rows));
  }
  return [
    ...lines,
    "",
    `Busiest is a shard's share over its fair share. The changes add a shard like ${shard}, or remove ${shard}.`,
    ...placements.flatMap((result) => ("refused" in result ? `Left out: ${result.refused}.` : [])),
  ];
}
