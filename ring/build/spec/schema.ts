// Each field by itself. What depends on other fields or on the previous ring is in resolve.ts and rules.ts.
import * as z from "zod";
import { templateError } from "../../key/check.ts";
import {
  KEY_BYTES_MAX,
  PINS_MAX,
  REPLICAS_MAX,
  SHARDS_MAX,
  SLOT_BITS_MAX,
  SLOT_BITS_MIN,
} from "../../limits.ts";
import { routeError } from "../../route.ts";
import { checkedText, fields, list, name, parseFields, quoted } from "./fields.ts";

const MIB = 1024 * 1024;
const HOUR_MS = 3_600_000;
const ROUTES_MAX = 1_000;
const KEYLESS_MAX = 100;
const WEIGHT_MAX = 1e9;
const WEIGHT_MIN = 1e-6;
const encoder = new TextEncoder();

function shardUrlError(text: string): string | undefined {
  if (!/^https?:\/\/[^/]/i.test(text) || /[^!-~]|\\/.test(text) || !URL.canParse(text)) {
    return `${quoted(text)} is not an http or https URL in ASCII, such as https://a.example.net`;
  }
  if (/[?#]/.test(text)) return "a shard's URL may have a base path, but no query or fragment";
  if (/^https?:\/\/[^/]*@/i.test(text)) return "a shard's URL may not hold a user name or password";
  return undefined;
}

export function keyError(key: string): string | undefined {
  if (key === "") return "a key cannot be empty";
  if (key.length > KEY_BYTES_MAX / 3 && encoder.encode(key).length > KEY_BYTES_MAX) {
    return `the limit is ${KEY_BYTES_MAX / 1024} KiB a key`;
  }
  return undefined;
}

/** Two keys with lone surrogates could share their UTF-8, and so one pin. */
export function pinKeyError(key: string): string | undefined {
  return /\p{Surrogate}/u.test(key) ? "a pinned key must be valid Unicode" : keyError(key);
}

/** Checked by hand because zod's records drop the key `__proto__`, and take long over 100,000 entries. */
export function pinRecord<Value extends string | null>(
  nullable: boolean,
): z.ZodType<Record<string, Value>, Record<string, Value>> {
  return z
    .custom<Record<string, Value>>(
      (value) => typeof value === "object" && value !== null && !Array.isArray(value),
      "expected an object of keys and shard ids",
    )
    .superRefine((pins, context) => {
      const keys = Object.keys(pins);
      if (keys.length > PINS_MAX) {
        return context.addIssue({
          code: "custom",
          message: `the limit is ${PINS_MAX.toLocaleString("en")} pins a ring`,
        });
      }
      for (const key of keys) {
        const isShard = typeof pins[key] === "string" || (nullable && pins[key] === null);
        const message = isShard ? pinKeyError(key) : "expected a shard's id, as text";
        if (message !== undefined) return context.addIssue({ code: "custom", path: [key], message });
      }
    })
    .meta({ type: "object", additionalProperties: { type: nullable ? ["string", "null"] : "string" } });
}

const routes = list(checkedText(1_000, routeError), ROUTES_MAX, "routes");
const statuses = list(z.int().min(400).max(599), 200, "statuses");
const headerName = z
  .string()
  .regex(/^[\w-]{1,128}$/, "use a header's name, such as x-forwarded-for")
  .toLowerCase();

function sha256Of(what: string): z.ZodString {
  return z
    .string()
    .regex(/^[0-9a-f]{64}$/i, `expected the ${what}'s SHA-256, as 64 hex digits`)
    .toLowerCase();
}

export const shardFields = {
  id: name.describe("Outlives the URL: keys belong to the id."),
  url: checkedText(2_000, shardUrlError).describe("The origin, with an optional base path."),
  weight: z
    .number()
    .min(0, "a weight cannot be negative")
    .max(WEIGHT_MAX)
    .refine((weight) => weight <= 0 || weight >= WEIGHT_MIN, `use 0, or at least ${WEIGHT_MIN}`)
    .describe("Its share of the keys, relative to the others. 0 holds no slots."),
  zone: z.string().min(1).max(128).describe("A slot's holders are kept in distinct zones."),
  down: z.boolean().describe("Keeps its slots and gets no requests."),
  binding: z
    .string()
    .regex(
      /^(?!RINGWAY_)[A-Za-z_][A-Za-z0-9_]{0,127}$/,
      "use the name of a binding that does not start with RINGWAY_",
    )
    .describe("Fetch through this service, VPC or mTLS binding."),
  label: z.string().min(1).max(512).describe("What nginx and ketama placements hash. Default: the id."),
  leaseMs: z
    .int()
    .min(2_000)
    .max(24 * HOUR_MS)
    .describe("Remove the shard unless its PUT is repeated within this time."),
};

export const shardSchema = fields({
  id: shardFields.id,
  url: shardFields.url,
  weight: shardFields.weight.default(1),
  zone: shardFields.zone.optional(),
  down: shardFields.down.optional(),
  binding: shardFields.binding.optional(),
  label: shardFields.label.optional(),
  leaseMs: shardFields.leaseMs.optional(),
}).meta({ id: "Shard" });

export const hashName = z.enum(["murmur3", "siphash", "crc32", "md5"]);
export const seed = z.union(
  [z.int().min(0).max(0xffff_ffff), z.string().regex(/^[0-9a-f]{32}$/i)],
  "expected a number from 0 to 4294967295, or 32 hex digits for siphash",
);

export const specSchema = fields({
  $schema: z.string().optional().describe("For editors. Ignored."),
  mode: z
    .enum(
      ["cache", "store"],
      'set "cache" if any shard can answer for any key, or "store" if shards own data',
    )
    .describe(
      "cache: requests fail over and changes apply at once. store: shards own data, and moves are staged.",
    ),
  routes: routes
    .refine((patterns) => patterns.length > 0, "a ring needs at least one route")
    .default(["*/*"])
    .describe("Patterns as Workers routes write them. The most specific wins."),
  keyless: list(checkedText(1_000, routeError), KEYLESS_MAX, "keyless routes")
    .default([])
    .describe("Routes with no key, spread over the healthy shards."),
  key: list(
    checkedText(1_000, (template) => templateError(template, true)),
    16,
    "templates",
  )
    .refine((templates) => templates.length > 0, "list at least one template")
    .optional()
    .describe('Templates, tried in order. Default ["{path}"] in cache mode; required in store mode.'),
  keyBodyBytes: z
    .int()
    .min(1)
    .max(16 * MIB)
    .default(MIB)
    .describe("The largest body that {json:…} reads."),
  onMissingKey: z
    .enum(["reject", "spread"])
    .optional()
    .describe("Default: spread in cache mode, reject in store mode."),
  onUnpinned: z
    .enum(["hash", "reject"])
    .default("hash")
    .describe("reject answers 404 for a key that has no pin."),
  placement: z
    .enum(["balanced", "rendezvous", "nginx", "nginx-modulo", "libketama", "hashring"])
    .default("balanced"),
  hash: hashName.optional().describe("Left out: the ring's present hash, or murmur3."),
  seed: seed.optional().describe("Left out: the ring's present seed, or a random one."),
  slotBits: z
    .int()
    .min(SLOT_BITS_MIN)
    .max(SLOT_BITS_MAX)
    .optional()
    .describe("Fixes the table at 2^slotBits slots."),
  replicas: z.int().min(1).max(REPLICAS_MAX).default(1).describe("Holders for each slot."),
  writes: z.enum(["primary", "majority", "all"]).default("primary"),
  reads: z
    .enum(["primary", "any", "majority"])
    .optional()
    .describe("Default: majority when writes is, else primary."),
  shardsReplicate: z
    .boolean()
    .default(false)
    .describe("The shards copy writes to the other holders themselves."),
  wholeWrites: z
    .boolean()
    .optional()
    .describe("POST and PATCH carry the whole new value, so they may be sent to several holders."),
  timeoutMs: z
    .int()
    .min(1)
    .max(HOUR_MS)
    .default(60_000)
    .describe("How long a shard, or a client that is sending, may be silent before the response begins."),
  retry: fields({
    attempts: z.int().min(1).max(32).default(3).describe("Shards tried for one request, in cache mode."),
    on: statuses.default([]).describe("Statuses that count as failures."),
    unprocessed: statuses.default([]).describe("Statuses by which a shard says that it did nothing."),
    ejectOnTimeout: z.boolean().default(true),
    bodyBytes: z
      .int()
      .min(0)
      .max(16 * MIB)
      .default(MIB)
      .describe("The largest body kept for sending again."),
  }).prefault({}),
  health: fields({
    path: z
      .string()
      .regex(/^\/[!-~]{0,999}$/, 'use a path that starts with "/"')
      .default("/"),
    intervalMs: z.int().min(50).max(HOUR_MS).default(10_000),
    timeoutMs: z.int().min(10).max(30_000).default(2_000),
    fall: z.int().min(1).max(100).default(3).describe("Failed probes in a row that mark a shard failing."),
    rise: z.int().min(1).max(100).default(2).describe("Good probes in a row that mark it up again."),
  }).optional(),
  exposeShard: z.boolean().default(false).describe("Adds Ringway-Shard to responses."),
  edgeCache: z.boolean().default(false).describe("Lets Cloudflare's cache keep the shards' answers."),
  preserveHost: z.boolean().default(false).describe("Sends the client's Host. Needs bindings, or dnsZone."),
  dnsZone: z
    .string()
    .regex(/^([a-z0-9-]{1,63}\.){1,20}[a-z0-9-]{1,63}$/, "use a domain in lower case, such as example.com")
    .optional()
    .describe("The Cloudflare zone that holds both the routes and the shards, for preserveHost."),
  trustedProxy: fields({
    ipHeader: headerName.describe("Carries the client's address. Of a list, the last entry counts."),
    secretHeader: headerName.describe("Carries the secret that proves who sent the request."),
    secretSha256: z.union(
      [sha256Of("secret"), z.array(sha256Of("secret")).min(1).max(4)],
      "expected the secret's SHA-256, as 64 hex digits, or a list of up to 4",
    ),
  })
    .refine(
      ({ ipHeader, secretHeader }) => ipHeader !== secretHeader,
      "ipHeader and secretHeader must differ",
    )
    .optional()
    .describe("Another CDN in front of the router, whose word for the client's address is taken."),
  broadcast: fields({
    methods: z
      .array(
        z
          .string()
          .regex(/^[A-Za-z-]{1,32}$/)
          .toUpperCase(),
      )
      .max(32)
      .default([]),
    routes: routes.default([]),
    tokenSha256: sha256Of("token"),
  })
    .optional()
    .describe("Requests that go to every shard."),
  handoff: z.enum(["manual", "auto"]).default("manual").describe("auto moves data through the origin kit."),
  rebalance: z.enum(["manual", "auto"]).default("manual").describe("auto evens out load on a schedule."),
  shards: list(shardSchema, SHARDS_MAX, "shards a ring"),
  pins: pinRecord<string>(false).optional().describe("Key → shard id. Left out: the ring's present pins."),
}).meta({ id: "Spec" });

/** A spec as an operator writes it. */
export type SpecInput = z.input<typeof specSchema>;
export type ParsedSpec = z.output<typeof specSchema>;

export function parseSpec(input: unknown): ParsedSpec {
  return parseFields(specSchema, input);
}

export function specJsonSchema(): object {
  return z.toJSONSchema(specSchema, { io: "input", unrepresentable: "any", target: "draft-7" });
}
