import * as z from "zod";
import type { Operations } from "./operation.ts";

/** What an automatic handoff adds to `status.handoff`. */
export const autoProgress = z.object({
  slotsDone: z.int(),
  slotsTotal: z.int(),
  bytes: z.int().describe("Copied so far."),
  timeLeftMs: z.number().nullable(),
  error: z.string().optional().describe("Why the last batch was put off."),
});

export const handoffOperations = {} as const satisfies Operations;
