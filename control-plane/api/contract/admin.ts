import * as z from "zod";
import { fields, name } from "../../../ring/build/spec/fields.ts";
import { RINGS_MAX } from "../../../ring/limits.ts";
import { backupPart } from "../../core/backup/document.ts";
import { ringRecord, STATE_FORMAT } from "../../core/state/record.ts";
import { type Operations, scope, writeQuery } from "./operation.ts";
import { lost, needsAbandon, result } from "./plan.ts";

const patterns = z
  .array(
    z
      .string()
      .regex(/^(\*?[\w.:[\]-]+|[\w.-]*\*)$/, "use a name, with * at its start or its end")
      .max(255),
  )
  .min(1)
  .max(100);

const tokenFields = {
  name: z
    .string()
    .min(1)
    .max(100)
    .regex(/^\P{Cc}*$/u, "a name cannot hold control characters"),
  scope,
  rings: z.array(name).min(1).max(RINGS_MAX).optional().describe("The only rings that it may see or change."),
  ids: patterns.optional().describe("Scope register: the shard ids that it may lease, such as gpu-*."),
  hosts: patterns
    .optional()
    .describe("Scope register: the hosts that their URLs may have, such as *.pool.example.net."),
  expiresAt: z.iso.datetime({ offset: true }).optional(),
};

const token = z.object({ id: z.string(), ...tokenFields, createdAt: z.iso.datetime() }).meta({ id: "Token" });
export type Token = z.infer<typeof token>;

const backup = z
  .object({
    ringwayBackup: z.literal(STATE_FORMAT),
    createdAt: z.iso.datetime(),
    rings: z.array(ringRecord),
    parts: z
      .array(backupPart)
      .describe("The specs, tables and pins that the rings and their histories refer to."),
  })
  .meta({ id: "Backup" });

const recovery = z
  .object({
    dryRun: z.boolean(),
    needsForce: z.boolean(),
    needsAbandon,
    rings: z.array(
      z.object({
        name: z.string(),
        result,
        version: z.int(),
        moved: z.number().describe("The fraction of slot copies that move, against what routers have now."),
        lost,
      }),
    ),
    notes: z.array(z.string()),
  })
  .meta({ id: "Recovery" });

const admin = { scope: "admin", global: true, recovers: true } as const;
const recover = { ...admin, query: writeQuery, response: recovery } as const;

export const adminOperations = {
  "GET /v1/tokens": { summary: "List the tokens", ...admin, response: z.object({ tokens: z.array(token) }) },
  "POST /v1/tokens": {
    summary: "Create a token",
    ...admin,
    query: writeQuery,
    body: fields(tokenFields),
    statuses: [200, 201],
    response: token.extend({
      token: z.string().optional().describe("Shown once: absent from a dry run and from a replay."),
    }),
  },
  "DELETE /v1/tokens/{id}": { summary: "Revoke a token", ...admin, query: writeQuery, response: token },
  "GET /v1/backup": { summary: "Back up every ring, its table and its history", ...admin, response: backup },
  "POST /v1/restore": { summary: "Replace all rings with a backup's", ...recover, rawBody: backup },
  "POST /v1/snapshot/adopt": { summary: "Take the rings in KV's snapshot as the truth", ...recover },
  "POST /v1/snapshot/overwrite": {
    summary: "Publish this control plane's rings over KV's snapshot",
    ...recover,
  },
} as const satisfies Operations;
