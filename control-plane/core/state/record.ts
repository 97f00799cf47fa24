// A ring as it is stored and backed up. docs/formats.md describes it; a change here needs a migration.
import * as z from "zod";
import { name } from "../../../ring/build/spec/fields.ts";
import { REPLICAS_MAX } from "../../../ring/limits.ts";

export const STATE_FORMAT = 1;

/** Large and unchanging, so stored once however many versions share it. */
const part = z.object({ id: z.string().regex(/^[\w-]{1,64}$/), bytes: z.int().min(0) });

const layoutParts = z.object({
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

const authorship = { at: z.number(), by: z.string(), reason: z.string().optional() };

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

const historyEntry = z.object({
  version: z.int().min(1),
  action,
  ...authorship,
  summary: z.string(),
  moved: z.number(),
  /** Absent for a deletion. */
  layout: layoutParts.optional(),
});

/** A cache ring's change, made a part at a time. */
const steps = z.object({ count: z.int(), done: z.int(), everyMs: z.int(), nextAt: z.number() });

const pending = { version: z.int(), ...authorship, paused: z.boolean() };

const pinMove = z.object({
  key: z.string(),
  /** The pin once it is committed. Null removes it. */
  pin: z.string().nullable(),
  ...pending,
});

const staged = z.object({ layout: layoutParts, ...pending, forced: z.boolean(), steps: steps.optional() });

export const ringRecord = z.object({
  name,
  version: z.int().min(1),
  /** Absent once the ring is deleted. */
  live: z
    .object({
      layout: layoutParts,
      staged: staged.optional(),
      pinMoves: z.array(pinMove),
      /** Keys lately unpinned from a ring that rejects them, and the shard that still has their data. */
      released: z.array(z.tuple([z.string(), z.string()])),
      /** Shards that fail their health checks. */
      failing: z.array(z.string()),
      /** Changes whenever routers must see the ring again. */
      revision: z.string(),
      /** The most that it takes in a snapshot, now or once committed. */
      snapshotBytes: z.int(),
    })
    .optional(),
  /** Oldest first. */
  history: z.array(historyEntry).min(1),
});

export type Part = z.infer<typeof part>;
export type LayoutParts = z.infer<typeof layoutParts>;
export type Action = z.infer<typeof action>;
export type HistoryEntry = z.infer<typeof historyEntry>;
export type PinMove = z.infer<typeof pinMove>;
export type StagedRecord = z.infer<typeof staged>;
export type RingRecord = z.infer<typeof ringRecord>;

export function partsOf(layout: LayoutParts | undefined): Part[] {
  return layout
    ? [layout.spec, layout.cells, layout.pins, layout.points].filter((part) => part !== undefined)
    : [];
}

/** The parts that the ring needs to serve, and to commit what is staged. */
export function liveParts({ live }: RingRecord): Part[] {
  return [...partsOf(live?.layout), ...partsOf(live?.staged?.layout)];
}

export function layoutsOf({ live, history }: RingRecord): LayoutParts[] {
  return [live?.layout, live?.staged?.layout, ...history.map((entry) => entry.layout)].filter(
    (layout) => layout !== undefined,
  );
}

export function partIds(record: RingRecord | undefined): Set<string> {
  return new Set(
    record &&
      layoutsOf(record)
        .flatMap(partsOf)
        .map((part) => part.id),
  );
}
