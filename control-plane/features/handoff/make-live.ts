// What a commit does to the ring. It belongs in the transaction that stores the decision.
import type { Layout } from "../../../ring/build/layout.ts";
import { partway } from "../../../ring/build/partway.ts";
import type { Shard } from "../../../ring/spec.ts";
import { enact, ownIntent } from "../../core/change/enact.ts";
import { commitPins } from "../../core/change/pins.ts";
import type { Proposal } from "../../core/change/proposal.ts";
import { withPins } from "../../core/change/propose.ts";
import { advance, commit } from "../../core/change/staged.ts";
import type { Desk } from "./desk.ts";
import type { Plan } from "./planner.ts";

/** Returns the version that it makes. */
export function makeLive(desk: Desk, { effect, batch, pinChanges }: Plan): number {
  const { plane, ring } = desk;
  if (effect === "all") return endHandoff(desk);
  if (effect === "ranges") {
    const ranges = batch.transfers.flatMap(({ spans, to }) =>
      spans.map(({ start, end }) => ({ start, end, to: [...to] })),
    );
    return advance(plane, ring, ranges);
  }
  if (!ring.staged)
    return enactOwn(
      desk,
      commitPins(
        ring,
        pinChanges.map(({ key }) => key),
      ),
    );
  const pinned = withPinHolders(
    { ...ring.layout, pins: withPins(ring.layout.pins, pinChanges) },
    desk.members,
  );
  const version = plane.rings.nextVersion(ring.name);
  plane.rings.save({ ...ring, version, layout: partway(pinned, pinned, []) });
  return version;
}

export function endHandoff(desk: Desk): number {
  return enactOwn(desk, commit(desk.ring));
}

/** Adds the shards that only pins name. They come last, which keeps the table valid; `partway` sorts them. */
export function withPinHolders(layout: Layout, known: ReadonlyMap<string, Shard>): Layout {
  const ids = new Set(layout.spec.shards.map(({ id }) => id));
  const added = [...new Set(layout.pins.values())]
    .filter((id) => !ids.has(id))
    .map((id) => ({ ...known.get(id)!, weight: 0 }));
  return { ...layout, spec: { ...layout.spec, shards: [...layout.spec.shards, ...added] } };
}

function enactOwn({ plane, name }: Desk, proposal: Proposal): number {
  return enact(plane, proposal, ownIntent(plane, name, "handoff")).version;
}
