import * as z from "zod";
import { fields } from "../../../ring/build/spec/fields.ts";
import { flag, type Operations, shardIds } from "./operation.ts";

/** What an automatic handoff adds to `status.handoff`. */
export const autoProgress = z.object({
  slotsDone: z.int(),
  slotsTotal: z.int(),
  records: z.int().describe("Copied so far."),
  bytes: z.int(),
  timeLeftMs: z.number().nullable(),
  error: z.string().optional().describe("What it waits for, or why its last batch failed, and what to do."),
});

export const shardError = z.object({ shard: z.string(), error: z.string() });

const position = z.object({ hash: z.int().min(0), key: z.string(), id: z.string() });

const cursor = z.object({
  stage: z.enum(["greet", "mend", "disks", "strays", "gather", "spread"]),
  shard: z.string(),
  at: z.object({ peer: z.string().optional(), after: position.optional() }).optional(),
  hasNews: z.boolean().optional(),
});

export const verification = z.object({
  records: z.int().describe("Read in this step, counting each copy."),
  found: z.int().describe("Faults found, or with repair mended, in this step."),
  findings: z
    .array(
      z.object({
        shard: z.string(),
        problem: z.enum(["misplaced", "missing", "extra", "differs", "disk"]),
        key: z.string(),
        id: z.string(),
        peer: z.string().optional().describe("The holder that the shard was compared with."),
      }),
    )
    .describe("The first few."),
  unreachable: z.array(shardError).describe("Shards that could not be checked, and what to do about each."),
  unmended: z.array(shardError).describe("Faults that the repair has left for the operator to decide."),
  isPartial: z.boolean().optional().describe("A handoff is under way, so only disks were looked at."),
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
