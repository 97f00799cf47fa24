// What a commit does to the ring. It belongs in the transaction that stores the decision.
import { advance, complete, requireStaged } from "../../core/change/pending.ts";
import type { Desk } from "./desk.ts";
import type { Plan } from "./planner.ts";

/** Returns the version that it makes. */
export function makeLive(desk: Desk, { effect, batch, pinChanges }: Plan): number {
  if (effect === "all") return endHandoff(desk);
  const ranges = batch.transfers.flatMap(({ spans, to }) =>
    spans.map(({ start, end }) => ({ start, end, to: [...to] })),
  );
  const part = effect === "ranges" ? { ranges } : { keys: pinChanges.map(({ key }) => key) };
  return desk.changes.make(advance(desk.ring, part), "handoff");
}

export function endHandoff({ changes, ring }: Desk): number {
  return changes.make(complete(ring, requireStaged(ring)), "handoff");
}
