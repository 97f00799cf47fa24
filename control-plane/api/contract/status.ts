import * as z from "zod";
import { autoProgress, shardError } from "./handoff.ts";
import type { Operations } from "./operation.ts";
import { addressMove, pinMove, publishing } from "./rings.ts";
import { load, rates, spreadKey, traffic } from "./traffic.ts";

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

export const healthChecks = z
  .object({
    checkedAt: z.iso.datetime().nullable().describe("When the last round of probes ended."),
    suspect: z
      .boolean()
      .describe("Most shards fail, so the fault may be the prober's. Routers are not told."),
    withheld: z.int().describe("Verdicts that routers have not been given yet, to spare KV writes."),
  })
  .meta({ id: "HealthChecks" });

export const status = z.object({
  ring: z.string(),
  mode: z.enum(["cache", "store"]),
  version: z.int().describe("Committed."),
  publishedVersion: z.int().nullable().describe("Written to KV. Routers see it later."),
  publishing,
  handoff: handoff.nullable(),
  pinMoves: z.array(pinMove),
  addressMoves: z.array(addressMove),
  warnings: z.array(z.string()).describe("What an operator should put right."),
  kitErrors: z.array(shardError).describe("Shards whose origin kit the control plane cannot get through to."),
  healthChecks: healthChecks.nullable().describe("Null unless the spec has health."),
  traffic: traffic.nullable().describe("Estimated from routers' samples. Null until one reports."),
  load: load.nullable().describe("Where requests fall, from routers and POST …/load."),
  spread: z.array(spreadKey),
  rebalanced: z.boolean().describe("Slots follow load, so share may differ from fairShare."),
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
      reason: z.string().describe("What its last probe found, or why it has had none."),
      avoided: z.boolean().describe("The snapshot marks it as failing."),
      traffic: rates.optional(),
      loadShare: z.number().optional().describe("Its fraction of the ring's load."),
      load: z.number().optional().describe("Its load over what its weight is due: 1 is even."),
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
