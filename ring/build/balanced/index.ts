// The `balanced` placement: each table is the last one, edited. docs/placement.md has the whole story.
import type { Spec } from "../../spec.ts";
import type { Table } from "../../table.ts";
import type { Layout, Placed } from "../layout.ts";
import { heirsOfVacancies, moveDirectly, separateZones } from "./copies.ts";
import { crowdedCells } from "./crowding.ts";
import { Draft } from "./draft.ts";
import { balanceOwners, neediestHolder, promoteSurvivors } from "./owners.ts";
import { reconsiderDropped, reroute } from "./reroute.ts";
import { slotBitsFor, weightsOf } from "./shares.ts";
import { type Targets, targetsFor } from "./targets.ts";

export { fairShares, slotBitsFor } from "./shares.ts";

export interface Tuning {
  readonly slotBits: number;
}

/** With one shard dead, slots that would take a survivor past this much of its share are the first to be given up. */
const CROWDED_PEAK = 1.025;
/** Past this much, the moves that caused it are drawn again. */
const REDRAW_PEAK = 1.04;
const REDRAWS_MAX = 6;

export function placeBalanced(spec: Spec, previous?: Layout): Placed {
  const slotBits = spec.slotBits ?? Math.max(previous?.table.slotBits ?? 0, slotBitsFor(spec.shards));
  const draft = new Draft(spec, slotBits, previous);
  const { slots, heirs } = heirsOfVacancies(draft);
  const targets = targetsFor(draft, spec, previous, heirs);

  const dropped = separateZones(draft, targets.copies) || draft.before.replicas > draft.replicas;
  promoteSurvivors(draft, targets.owners);
  if (dropped) reconsiderDropped(draft, targets.copies);
  const start = { cells: draft.vacant <= 512 ? draft.cells.slice() : draft.cells, held: draft.held.slice() };

  slots.forEach((slot, i) => {
    if (draft.held[heirs[i]!]! < targets.copies[heirs[i]!]!) draft.put(slot, heirs[i]!);
  });
  settle(draft, targets, start.held, crowdedCells(draft, targets.ownersDue, CROWDED_PEAK));
  for (let round = 0; round < REDRAWS_MAX; round++) {
    const crowded = crowdedCells(draft, targets.ownersDue, REDRAW_PEAK)
      .map((cell) => draft.slotOf(cell))
      .filter((slot) => draft.wasTouched(slot));
    if (crowded.length === 0) break;
    const others = crowded.map(() => draft.touched[draft.random.below(draft.touched.length)]!);
    for (const slot of [...crowded, ...others]) {
      for (let cell = slot; cell < draft.cells.length; cell += draft.slots)
        draft.put(cell, start.cells[cell]!);
    }
    settle(draft, targets, start.held, []);
  }
  return { table: draft.toTable() };
}

function settle(
  draft: Draft,
  { copies, owners }: Targets,
  heldAtStart: Int32Array,
  first: readonly number[],
): void {
  moveDirectly(draft, copies, owners.quotas, first);
  reroute(draft, copies, heldAtStart);
  if (copies.some((quota, shard) => draft.held[shard] !== quota))
    throw new Error("no table meets the quotas");
  balanceOwners(draft, owners);
}

/** Gives each slot that a shard owns to another of its holders. A slot with no usable one stays as it is. */
export function demote(layout: Layout, shardId: string, unusable: ReadonlySet<string>): Table {
  const { shards } = layout.spec;
  const draft = new Draft(layout.spec, layout.table.slotBits, layout);
  const demoted = shards.findIndex(({ id }) => id === shardId);
  const weights = weightsOf(shards);
  for (let slot = 0; slot < draft.slots; slot++) {
    if (draft.cells[slot] !== demoted) continue;
    const heir = neediestHolder(draft, slot, weights, (shard) => !unusable.has(shards[shard]!.id));
    if (heir !== -1) draft.promote(heir);
  }
  return draft.toTable();
}
