import * as z from "zod";
import { fields } from "../../../ring/build/spec/fields.ts";
import { flag, type Operations, shardIds } from "./operation.ts";

/** What an automatic handoff adds to `status.handoff`. */
export const autoProgress = z.object({
  slotsDone: z.int(),
  slotsTotal: z.int(),
  bytes: z.int().describe("Copied so far."),
  timeLeftMs: z.number().nullable(),
  error: z.string().optional().describe("Why the last batch was put off."),
});

export const shardError = z.object({ shard: z.string(), error: z.string() });

const position = z.object({ hash: z.int().min(0), key: z.string(), id: z.string() });

const cursor = z.object({
  stage: z.enum(["enrol", "recover", "strays", "gather", "spread"]),
  shard: z.string(),
  at: z.object({ peer: z.string().optional(), after: position.optional() }).optional(),
});

export const verification = z.object({
  records: z.int().describe("Read in this step, counting each copy."),
  found: z.int().describe("Faults found, or with repair mended, in this step."),
  findings: z
    .array(
      z.object({
        shard: z.string(),
        problem: z.enum(["misplaced", "missing", "extra", "differs"]),
        key: z.string(),
        id: z.string(),
        peer: z.string().optional().describe("The holder that the shard was compared with."),
      }),
    )
    .describe("The first few."),
  unreachable: z.array(shardError),
  cursor: cursor.nullable().describe("Send it back for the next step. Null after the last."),
});

export const handoffOperations = {
  "POST /v1/rings/{ring}/verify": {
    summary: "Find, or mend, records that are misplaced or differ between holders",
    scope: "write",
    query: fields({
      repair: flag.describe("Mend what is found."),
      dryRun: flag.describe("Change nothing, even with repair."),
      abandon: shardIds.describe(
        "With repair: give up what only these shards had, and their misplaced records.",
      ),
      rehome: shardIds.describe("With repair: move these shards' misplaced records to their holders."),
    }),
    body: fields({ cursor: cursor.optional() }),
    response: verification,
  },
} as const satisfies Operations;
