import { randomUUID } from "node:crypto";
import type { Answer } from "../../client/index.ts";
import { inBatches } from "../batches.ts";
import { connect } from "../connect.ts";
import { Failure } from "../failure.ts";
import { openRows, type ReadOptions, type RowFile, TOTAL } from "../files/rows.ts";
import { fetchRing } from "../local-ring.ts";
import { count, ratio } from "../output/format.ts";
import { withProgress } from "../output/progress.ts";
import { hotLines } from "../output/status.ts";
import type { Terminal } from "../output/terminal.ts";
import { Tally } from "../tally.ts";

interface LoadInput extends ReadOptions {
  readonly ring: string;
  readonly file: string;
  readonly countColumn?: string;
  readonly replace?: boolean;
  readonly dryRun?: boolean;
}

/** Reads the whole file first, so that a fault in it reports nothing. */
export async function load(input: LoadInput, terminal: Terminal): Promise<void> {
  const { ring, countColumn, replace, dryRun } = input;
  const client = connect(terminal);
  const { view, lookup } = await fetchRing(client, ring);
  const file = await openRows(input.file, input, terminal, {
    name: countColumn ?? "count",
    isRequired: countColumn !== undefined,
  });
  const tally = new Tally(lookup);
  let rowCount = 0;
  let sum = 0;
  await withProgress(terminal, async (report) => {
    for await (const rows of file.batches) {
      for (const { key, value, line } of rows) {
        const requests = value === undefined ? 1 : requestsIn(value, line, file);
        // It would pass for one key with half of all the load.
        if (requests === sum && TOTAL.test(key))
          throw file.failure(line, "this row is the sum of those above it.", "Remove it.");
        tally.add(key, requests);
        sum += requests;
      }
      rowCount += rows.length;
      report(file.fractionRead(), count(rowCount, "row"));
    }
  });

  const bodies = [
    ...inBatches(tally.keys()).map((keys) => ({ keys })),
    ...inBatches(tally.slots()).map((slots) => ({ keys: [], slots })),
  ];
  if (bodies.length === 0) throw file.failure(1, "the file has no requests.");
  let answer!: Answer<"POST /v1/rings/{ring}/load">;
  let added = 0;
  for (const [i, body] of bodies.entries()) {
    const query = { dryRun, replace: replace && i === 0 };
    // Slot numbers mean something only in the table that they were counted in.
    const write = { params: { ring }, query, body, ifMatch: view.version, idempotencyKey: randomUUID() };
    answer = await client.call("POST /v1/rings/{ring}/load", write).catch((error: Failure) => {
      if (i === 0 || dryRun) throw error;
      throw new Failure(
        `Only part of the file was reported. For the rest: ${error.message}`,
        "Run this again with --replace.",
        error.code,
      );
    });
    added += answer.added;
  }

  // A dry run's parts do not add up at the control plane.
  const known = dryRun && bodies.length > 1 ? null : answer.load;
  terminal.result({ ...answer, added, load: known }, () => [
    `${dryRun ? "Would report" : "Reported"} ${count(added, "request")}, from ${count(rowCount, "row")}, to ring ${ring}.`,
    ...(known
      ? [
          `The busiest shard has ${ratio(known.peak)} its share. To even that out: ringway rebalance ${ring}`,
          ...hotLines(known),
        ]
      : []),
  ]);
}

/** Whole numbers only: 1.234 and 1,234 each mean two things. */
function requestsIn(value: string, line: number, file: RowFile): number {
  if (/^\s*\d{1,15}(\.0{1,2})?\s*$/.test(value)) return Number(value);
  throw file.failure(
    line,
    `the count ${JSON.stringify(value)} is not a whole number.`,
    "Write it as digits alone, with no separators.",
  );
}
