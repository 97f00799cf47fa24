import * as z from "zod";
import { fields, list } from "../../../ring/build/spec/fields.ts";
import { hashName, pinRecord, seed, shardFields, specSchema } from "../../../ring/build/spec/schema.ts";
import { LOCATE_KEYS_MAX } from "../../../ring/limits.ts";
import type { Spec } from "../../../ring/spec.ts";
import { action } from "../../core/state/record.ts";
import { describing, flag, type Operations, writeFields, writeQuery } from "./operation.ts";
import { move, outcome } from "./plan.ts";

const spec = describing<Spec>(specSchema);
const mode = z.enum(["cache", "store"]);
const time = z.iso.datetime();
const authorship = { at: time, by: z.string(), reason: z.string().optional() };

export const publishing = z
  .object({
    state: z
      .enum(["current", "pending", "failing", "blocked"])
      .describe("How KV stands to the committed state."),
    error: z.string().optional(),
    snapshotVersion: z.number().nullable(),
  })
  .meta({ id: "Publishing" });

export const pinMove = z
  .object({
    key: z.string(),
    from: z.string().nullable(),
    to: z.string().nullable(),
    paused: z.boolean(),
    ...authorship,
  })
  .meta({ id: "PinMove" });

export type PinMoveView = z.infer<typeof pinMove>;

export const addressMove = z
  .object({
    shard: z.string(),
    from: z.string().describe("The address that routers use meanwhile."),
    to: z.string(),
    ...authorship,
    error: z.string().optional().describe("Why it is held up."),
  })
  .meta({ id: "AddressMove" });

const placement = z.object({
  key: z.string(),
  slot: z.int(),
  shards: z.array(z.string()).describe("The holders, owner first."),
  target: z.string().nullable().describe("Where a request goes now. Null if the router would refuse it."),
  hash: z.int().optional(),
  pinned: z.boolean().optional(),
  failover: z.array(z.string()).optional().describe("The first shards tried, in order, in cache mode."),
});

export const movingQuery = fields({
  ...writeFields,
  steps: z.coerce
    .number<number>()
    .int()
    .min(1)
    .max(1_000)
    .optional()
    .describe("Cache mode: move the keys in this many steps."),
  everyMs: z.coerce
    .number<number>()
    .int()
    .min(1)
    .max(86_400_000)
    .optional()
    .describe("The time between steps. Default 60,000."),
});

const commitQuery = fields({
  ...writeFields,
  fenced: flag.describe("The caller states that the old holders refuse the keys that move."),
});

const { id, url, weight, zone, down, binding, label, leaseMs } = shardFields;
const change = { scope: "write", query: writeQuery, response: outcome } as const;
const stageable = { ...change, statuses: [200, 202] } as const;
const moving = { ...stageable, query: movingQuery } as const;

export const ringOperations = {
  "GET /v1/rings": {
    summary: "List the rings",
    scope: "read",
    response: z.object({
      rings: z.array(
        z.object({
          name: z.string(),
          version: z.int(),
          publishedVersion: z.int().nullable(),
          mode,
          routes: z.array(z.string()),
          keyless: z.array(z.string()),
          shardCount: z.int(),
          down: z.int(),
          failing: z.int(),
          staged: z.boolean(),
        }),
      ),
      deleted: z.array(z.string()).describe("Rings that a rollback can bring back."),
      publishing,
    }),
  },
  "GET /v1/rings/{ring}": {
    summary: "Read a ring",
    scope: "read",
    response: z.object({
      name: z.string(),
      version: z.int(),
      spec,
      slotBits: z.int(),
      pinCount: z.int(),
      staged: z.object({ spec, version: z.int(), paused: z.boolean(), ...authorship }).nullable(),
    }),
  },
  "PUT /v1/rings/{ring}": {
    summary: "Create or change a ring",
    ...moving,
    statuses: [200, 201, 202],
    body: specSchema,
  },
  "DELETE /v1/rings/{ring}": { summary: "Delete a ring", ...change },

  "PUT /v1/rings/{ring}/shards/{id}": {
    summary: "Add or replace a shard, or renew its lease",
    ...moving,
    scope: "register",
    body: fields({ id, url, weight, zone, down, binding, label, leaseMs }).partial().required({ url: true }),
  },
  "PATCH /v1/rings/{ring}/shards/{id}": {
    summary: "Change some of a shard's fields; null removes one",
    ...moving,
    body: fields({
      url,
      weight,
      down,
      zone: zone.nullable(),
      binding: binding.nullable(),
      label: label.nullable(),
      leaseMs: leaseMs.nullable(),
    }).partial(),
  },
  "DELETE /v1/rings/{ring}/shards/{id}": { summary: "Remove a shard", ...moving },
  "POST /v1/rings/{ring}/shards/{id}/demote": {
    summary: "Give a shard's ownerships to the other holders",
    ...stageable,
  },

  "POST /v1/rings/{ring}/commit": { summary: "Make the staged change live", ...change, query: commitQuery },
  "POST /v1/rings/{ring}/abort": {
    summary: "Drop the staged change, and any move to a new address",
    ...change,
  },
  "POST /v1/rings/{ring}/pause": { summary: "Have routers refuse writes to the keys being moved", ...change },
  "POST /v1/rings/{ring}/resume": { summary: "End a pause", ...change },
  "GET /v1/rings/{ring}/moves": {
    summary: "List the hash ranges that the staged change has still to move",
    scope: "read",
    query: fields({
      start: z.coerce.number<number>().int().min(0).default(0).describe("The least hash to list."),
    }),
    response: z.object({
      version: z.int(),
      moves: z.array(move),
      next: z.int().nullable().describe("The next page's start."),
    }),
  },

  "GET /v1/rings/{ring}/pins": {
    summary: "List the pins and those being moved",
    scope: "read",
    response: z.object({ version: z.int(), pins: pinRecord<string>(false), moves: z.array(pinMove) }),
  },
  "PATCH /v1/rings/{ring}/pins": {
    summary: "Set or remove many pins; each that moves data is staged by itself",
    ...stageable,
    body: fields({ pins: pinRecord<string | null>(true) }),
  },
  "PUT /v1/rings/{ring}/pins/{key}": { summary: "Pin a key", ...stageable, body: fields({ shard: id }) },
  "DELETE /v1/rings/{ring}/pins/{key}": { summary: "Unpin a key", ...stageable },
  "POST /v1/rings/{ring}/pins/{key}/commit": {
    summary: "Make a pin's move live",
    ...change,
    query: commitQuery,
  },
  "POST /v1/rings/{ring}/pins/{key}/abort": { summary: "Drop a pin's move", ...change },
  "POST /v1/rings/{ring}/pins/{key}/pause": { summary: "Have routers refuse writes to the key", ...change },
  "POST /v1/rings/{ring}/pins/{key}/resume": { summary: "End a key's pause", ...change },

  "POST /v1/rings/{ring}/locate": {
    summary: "Find where keys go",
    scope: "read",
    query: fields({ explain: flag.describe("Add each key's hash, pin and failover order.") }),
    body: fields({ keys: list(z.string(), LOCATE_KEYS_MAX, "keys a call") }),
    response: z.object({
      version: z.int(),
      placements: z.array(placement),
    }),
  },
  "GET /v1/rings/{ring}/table": {
    summary: "Read the table",
    scope: "read",
    response: z.object({
      version: z.int(),
      hash: hashName,
      seed,
      slotBits: z.int(),
      shards: z.array(z.string()),
      holders: z
        .array(z.array(z.int()))
        .describe("One array a replica, giving for each slot an index into shards."),
      points: z.array(z.int()).optional().describe("Where slots are arcs: the last hash of each."),
    }),
  },
  "GET /v1/rings/{ring}/snapshot": {
    summary: "Read the ring as routers do, for local lookups",
    scope: "read",
    response: "application/octet-stream",
  },
  "GET /v1/rings/{ring}/versions": {
    summary: "Read the history, newest first",
    scope: "read",
    response: z.object({
      version: z.int(),
      versions: z.array(
        z.object({ version: z.int(), action, ...authorship, summary: z.string(), moved: z.number() }),
      ),
    }),
  },
  "POST /v1/rings/{ring}/rollback": {
    summary: "Bring back a version's spec and table, as a new version",
    ...moving,
    body: fields({ version: z.int().min(1) }),
  },
} as const satisfies Operations;
