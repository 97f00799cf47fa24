import * as z from "zod";
import { autoProgress } from "./handoff.ts";
import type { Operations } from "./operation.ts";
import { pinMove, publishing } from "./rings.ts";

export const handoff = z
  .object({
    kind: z.enum(["manual", "auto", "steps"]),
    version: z.int().describe("The version that staged it."),
    startedAt: z.iso.datetime(),
    paused: z.boolean(),
    slotsLeft: z.int(),
    arriving: z.array(z.string()).describe("Shards that the change adds."),
    leaving: z.array(z.string()),
    steps: z.object({ done: z.int(), count: z.int(), nextAt: z.iso.datetime() }).optional(),
    ...autoProgress.partial().shape,
  })
  .meta({ id: "Handoff" });

export const status = z.object({
  ring: z.string(),
  mode: z.enum(["cache", "store"]),
  version: z.int().describe("Committed."),
  publishedVersion: z.int().nullable().describe("Written to KV. Routers see it later."),
  publishing,
  handoff: handoff.nullable(),
  pinMoves: z.array(pinMove),
  shards: z.array(
    z.object({
      id: z.string(),
      url: z.string(),
      weight: z.number(),
      zone: z.string().optional(),
      down: z.boolean(),
      leaseExpiresAt: z.iso.datetime().optional(),
      share: z.number().describe("Its fraction of all slot copies."),
      fairShare: z.number(),
      health: z.enum(["up", "failing", "unknown"]),
      reason: z.string().optional(),
    }),
  ),
});

export const statusOperations = {
  "GET /v1/rings/{ring}/status": {
    summary: "Read health, traffic and versions",
    scope: "read",
    response: status,
  },
} as const satisfies Operations;
