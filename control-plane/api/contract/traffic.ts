import * as z from "zod";
import { fields } from "../../../ring/build/spec/fields.ts";
import { flag, type Operations, writeFields } from "./operation.ts";
import { outcome } from "./plan.ts";
import { movingQuery } from "./rings.ts";

const hash = z.int().describe("The key's hash. Keys may be secrets, so routers never report them.");
const share = z.number().describe("Its fraction of the ring's load.");
const ids = z.array(z.string());

export const rates = z
  .object({
    requestsPerSecond: z.number().describe("For a shard, calls to it: retries and copies count."),
    errorsPerSecond: z.number().describe("Calls that a shard answered with 5xx, or not at all."),
    latencyMs: z
      .object({ mean: z.number(), p50: z.number(), p99: z.number() })
      .nullable()
      .describe("Until the response's headers."),
    requests: z.number().describe("Since traffic.countedSince."),
    errors: z.number(),
  })
  .meta({ id: "Rates" });

export const traffic = z
  .object({
    ...rates.shape,
    missingKeyPerSecond: z.number().describe("Requests with no key, which have no affinity."),
    missingKey: z.number(),
    windowMs: z.number().describe("The recent time that rates and latencies cover."),
    countedSince: z.iso.datetime(),
    reportedAt: z.iso.datetime().describe("When a router last reported."),
    ageMs: z.number().describe("How long ago that was."),
    versionsSeen: z
      .array(
        z.object({
          version: z.int(),
          share: z.number().describe("Its fraction of the window's requests."),
          lastSeenAt: z.iso.datetime(),
        }),
      )
      .describe("Seen at the edge, newest first. Routers that did not report may hold others."),
  })
  .meta({ id: "Traffic" });

export const load = z
  .object({
    requests: z.number().describe("How many it stands for, after fading."),
    ageMs: z.number().describe("Since the last addition."),
    peak: z.number().describe("The busiest shard's load over its fair share."),
    hotSlots: z.array(z.object({ slot: z.int(), share, shard: z.string() })),
    hotKeys: z.array(
      z.object({ hash, slot: z.int(), share, shards: ids.describe("Its owner, or those that share it.") }),
    ),
  })
  .meta({ id: "Load" });

export const spreadKey = z.object({ hash, shards: ids }).meta({ id: "SpreadKey" });

export const balance = z
  .object({
    requests: z.number().describe("How many the known load stands for."),
    peakBefore: z.number().nullable().describe("The busiest shard's load over its fair share."),
    peakAfter: z.number().nullable(),
    spread: z.array(spreadKey).describe("The keys that shards share afterwards."),
    gathered: z.array(hash).describe("The keys that return to one shard."),
    unfixable: z
      .array(
        z.object({
          hash,
          key: z.string().optional().describe("If POST …/load named it."),
          share,
          shard: z.string(),
        }),
      )
      .describe("Keys that overload whichever shard has them."),
  })
  .meta({ id: "Balance" });

const count = z.number().min(0).max(1e15);

export const trafficOperations = {
  "POST /v1/rings/{ring}/load": {
    summary: "Report traffic from your own logs; several calls add up",
    scope: "write",
    query: fields({ dryRun: writeFields.dryRun, replace: flag.describe("Forget the load known so far.") }),
    body: fields({
      keys: z.array(z.tuple([z.string().min(1), count])).describe("Each key and its requests."),
      slots: z
        .array(z.tuple([z.int().min(0), count]))
        .optional()
        .describe("Further requests, whose keys are not listed, by slot."),
    }),
    response: z.object({
      ring: z.string(),
      dryRun: z.boolean(),
      version: z.int().describe("Load makes no version."),
      added: z.number().describe("The requests in this call."),
      load: load.nullable(),
    }),
  },
  "POST /v1/rings/{ring}/rebalance": {
    summary: "Even out load by weight, or return to even slots",
    scope: "write",
    query: fields({
      ...movingQuery.shape,
      even: flag.describe("Undo every rebalance: slots by weight again, and no spread keys."),
      movedMax: z.coerce
        .number<number>()
        .min(0)
        .max(1)
        .optional()
        .describe("The largest fraction of the slots that may move."),
    }),
    response: outcome.extend({ balance }),
    statuses: [200, 202],
  },
  "GET /v1/metrics": {
    summary: "Read the figures of every ring that the token may see, for Prometheus",
    scope: "read",
    response: "text/plain",
  },
} as const satisfies Operations;
