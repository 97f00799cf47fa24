// A ring as release 0.1.0 stored it and backed it up, and the way from there.
import * as z from "zod";
import { name } from "../../../ring/build/spec/fields.ts";
import {
  authorship,
  historyEntry,
  type LayoutParts,
  layoutParts,
  type PendingRecord,
  pairs,
  type RingRecord,
  steps,
} from "./record.ts";

const staging = { version: z.int(), ...authorship, paused: z.boolean() };

export const format1Record = z.object({
  name,
  version: z.int().min(1),
  live: z
    .object({
      layout: layoutParts,
      staged: z.object({ layout: layoutParts, ...staging, steps: steps.optional() }).optional(),
      pinMoves: z.array(z.object({ key: z.string(), pin: z.string().nullable(), ...staging })),
      released: pairs,
      failing: z.array(z.string()),
      revision: z.string(),
      snapshotBytes: z.int(),
    })
    .optional(),
  history: z.array(historyEntry).min(1),
});

export function fromFormat1(
  { live, ...record }: z.infer<typeof format1Record>,
  isStore: (layout: LayoutParts) => boolean,
): RingRecord {
  if (live) {
    const { staged, pinMoves, released, ...rest } = live;
    // A change that was forced gives nothing up.
    const pending: PendingRecord[] = pinMoves.map((move) => ({ kind: "pin", ...move, abandoned: [] }));
    if (staged) pending.push({ kind: "layout", ...staged, abandoned: [] });
    return { ...record, live: { ...rest, pending, lastHolders: released, formerAddresses: [] } };
  }
  const layout = record.history.findLast((entry) => entry.layout)?.layout;
  if (!layout || !isStore(layout)) return record;
  // Another ring may have served its routes ever since, and an upgrade must not take them away.
  const deleted = { layout, lastHolders: [], formerAddresses: [], snapshotBytes: 0, holdsRoutes: false };
  return { ...record, deleted };
}
