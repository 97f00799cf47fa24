import * as z from "zod";
import type { Plan } from "../../../ring/build/plan.ts";
import type { Loss } from "../../core/hooks.ts";

const share = z.number().min(0);
const ids = z.array(z.string());

export const move = z
  .object({
    slot: z.int(),
    start: z.int().describe("The first hash of the range."),
    end: z.int().describe("The last hash of the range."),
    from: ids.describe("The holders before, owner first."),
    to: ids.describe("The holders after."),
  })
  .meta({ id: "Move" });

export const lost = z
  .array(z.object({ shard: z.string(), detail: z.string() }))
  .describe("What the change gives up, by shard.");

export const needsAbandon = ids.describe("The real call is refused until ?abandon= names these shards too.");

export const result = z.enum(["created", "changed", "staged", "unchanged", "deleted"]);

export const plan: z.ZodType<Plan & { lost: Loss[]; records?: number; bytes?: number; isSampled?: boolean }> =
  z
    .object({
      moved: share.describe("The fraction of slot copies that move."),
      ownersMoved: share.describe("The fraction of the hash space that gets another owner."),
      rekeyedBy: z.array(z.string()).describe("Changed fields that count as moving every key."),
      changes: z.array(
        z.object({
          action: z.enum(["add", "change", "remove"]),
          shard: z.string().optional(),
          field: z.string().optional(),
          before: z.unknown().optional(),
          after: z.unknown().optional(),
        }),
      ),
      shards: z.array(
        z.object({ id: z.string(), weight: z.number(), fairShare: share, before: share, after: share }),
      ),
      transfers: z.array(z.object({ from: z.string().nullable(), to: z.string().nullable(), share })),
      moves: z.array(move).describe("The first 10,000. GET …/moves pages through all of a staged change's."),
      moveCount: z.int(),
      pins: z.array(
        z.object({
          key: z.string(),
          from: z.string().nullable(),
          to: z.string().nullable(),
          pin: z.string().nullable(),
          movesData: z.boolean(),
        }),
      ),
      pinCount: z.int(),
      pinsMoved: z.int(),
      lost,
      records: z.number().optional().describe("How many an automatic handoff will move."),
      bytes: z.number().optional(),
      isSampled: z.boolean().optional().describe("records and bytes are estimates."),
      notes: z.array(z.string()),
    })
    .meta({ id: "Plan" });

/** The answer to every write to a ring. */
export const outcome = z
  .object({
    ring: z.string(),
    result: result.describe("What was done, or in a dry run, would be."),
    dryRun: z.boolean(),
    needsForce: z.boolean().describe("Without ?force=true the real call is refused."),
    needsAbandon,
    fromVersion: z
      .int()
      .describe("The version that the plan starts from, for If-Match. 0 if there was no ring."),
    version: z.int().describe("The ring's version now."),
    plan,
  })
  .meta({ id: "Outcome" });

export type Outcome = z.infer<typeof outcome>;
