// The `balanced` placement: each table is the last one, edited. docs/placement.md explains the method.
import type { Spec } from "../../spec.ts";
import type { Layout, Placed } from "../layout.ts";
import { keepTuning } from "../load/tuning.ts";
import { Draft } from "./draft.ts";
import { edit } from "./edit.ts";
import { slotBitsFor } from "./shares.ts";

export type { Tuning } from "../load/tuning.ts";
export { demote } from "./demote.ts";
export { fairShares, slotBitsFor } from "./shares.ts";

/** `previous` may be of any balance and any number of replicas, but its table must have no points. */
export function placeBalanced(spec: Spec, previous?: Layout): Placed {
  const slotBits = spec.slotBits ?? Math.max(previous?.table.slotBits ?? 0, slotBitsFor(spec.shards));
  const draft = new Draft(spec, slotBits, previous);
  edit(draft, spec, previous);
  return previous?.tuning ? keepTuning(draft, spec, previous, previous.tuning) : { table: draft.toTable() };
}
