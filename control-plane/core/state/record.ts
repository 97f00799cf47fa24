// A ring as it is stored and backed up. docs/formats.md describes it; a change here needs a migration.
import * as z from "zod";
import { name } from "../../../ring/build/spec/fields.ts";
import { REPLICAS_MAX } from "../../../ring/limits.ts";

export const STATE_FORMAT = 2;

/** Large and unchanging, so stored once however many versions share it. */
const part = z.object({ id: z.string().regex(/^[\w-]{1,64}$/), bytes: z.int().min(0) });

export const layoutParts = z.object({
  /** JSON: the spec, with `spread`, `tuning` and `partial`. */
  spec: part,
  /** JSON: pairs of key and shard id. */
  pins: part.optional(),
  cells: part,
  points: part.optional(),
  slotBits: z.int(),
  replicas: z.int().min(1).max(REPLICAS_MAX),
  cellBytes: z.literal([1, 2]),
});

export const authorship = { at: z.number(), by: z.string(), reason: z.string().optional() };

export const action = z.enum([
  "create",
  "change",
  "stage",
  "commit",
  "abort",
  "pause",
  "resume",
  "rollback",
  "rebalance",
  "lease",
  "delete",
  "restore",
  "adopt",
]);

export const historyEntry = z.object({
  version: z.int().min(1),
  action,
  ...authorship,
  summary: z.string(),
  moved: z.number(),
  /** Absent for a deletion. */
  layout: layoutParts.optional(),
});

/** A cache ring's change, made a part at a time. */
export const steps = z.object({ count: z.int(), done: z.int(), everyMs: z.int(), nextAt: z.number() });

const staging = {
  /** The version that staged it. */
  version: z.int(),
  ...authorship,
  /** The shards that the operator has agreed to go on without. */
  abandoned: z.array(z.string()),
};

const pending = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("layout"),
    layout: layoutParts,
    paused: z.boolean(),
    steps: steps.optional(),
    ...staging,
  }),
  z.object({
    kind: z.literal("pin"),
    key: z.string(),
    /** The pin once it is committed. Null removes it. */
    pin: z.string().nullable(),
    paused: z.boolean(),
    ...staging,
  }),
  z.object({
    kind: z.literal("address"),
    shard: z.string(),
    url: z.string(),
    binding: z.string().optional(),
    ...staging,
  }),
]);

export const pairs = z.array(z.tuple([z.string(), z.string()]));

const placed = {
  layout: layoutParts,
  /** Keys lately unpinned from a ring that rejects them, and the shard that still has their data. */
  lastHolders: pairs,
  /** The addresses that a store's shards have had, each with the shard's id. */
  formerAddresses: pairs,
  /** The most that it takes in a snapshot, now or once committed. */
  snapshotBytes: z.int(),
};

export const ringRecord = z.object({
  name,
  version: z.int().min(1),
  /** Absent once the ring is deleted. */
  live: z
    .object({
      ...placed,
      pending: z.array(pending),
      /** Shards that fail their health checks. */
      failing: z.array(z.string()),
      /** Changes whenever routers must see the ring again. */
      revision: z.string(),
    })
    .optional(),
  /** Where a deleted store's data lies. It stays until the operator gives that data up. */
  deleted: z.object({ ...placed, holdsRoutes: z.boolean() }).optional(),
  /** Oldest first. */
  history: z.array(historyEntry).min(1),
});

export type Part = z.infer<typeof part>;
export type LayoutParts = z.infer<typeof layoutParts>;
export type Action = z.infer<typeof action>;
export type HistoryEntry = z.infer<typeof historyEntry>;
export type PendingRecord = z.infer<typeof pending>;
export type RingRecord = z.infer<typeof ringRecord>;

export function partsOf(layout: LayoutParts | undefined): Part[] {
  return layout
    ? [layout.spec, layout.cells, layout.pins, layout.points].filter((part) => part !== undefined)
    : [];
}

/** What the ring needs to serve, to commit what is staged, or to come back. */
export function neededLayouts({ live, deleted }: RingRecord): LayoutParts[] {
  const staged = live?.pending.find((change) => change.kind === "layout");
  return [live?.layout, staged?.layout, deleted?.layout].filter((layout) => layout !== undefined);
}

export function layoutsOf(record: RingRecord): LayoutParts[] {
  return [...neededLayouts(record), ...record.history.flatMap((entry) => entry.layout ?? [])];
}

export function partIds(record: RingRecord | undefined): Set<string> {
  return new Set(
    record &&
      layoutsOf(record)
        .flatMap(partsOf)
        .map((part) => part.id),
  );
}
