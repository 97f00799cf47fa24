import type { Spec } from "../../spec.ts";
import type { Layout } from "../layout.ts";
import { canCrowd, findCrowding } from "./crowding.ts";
import { moveDirectly } from "./direct.ts";
import type { Draft } from "./draft.ts";
import { balanceOwners, promoteSurvivor } from "./owners.ts";
import { reconsiderDropped, reroute } from "./reroute.ts";
import { type Targets, targetsFor } from "./targets.ts";
import { heirsOfVacancies, separateZones, vacancies } from "./vacancies.ts";

/** Slots that would take a survivor past this much of its share, were their owner dead, are given up first. */
const CROWDED_PEAK = 1.035;
/** Past this much, the moves that caused it are drawn again. */
const REDRAW_PEAK = 1.045;
const REDRAWS_MAX = 6;

/** Brings a draft, which starts as the previous table, to the shares that `spec` asks for. */
export function edit(draft: Draft, spec: Spec, previous: Layout | undefined): void {
  const { slots, heirs } = heirsOfVacancies(draft);
  const targets = targetsFor(draft, spec, previous, heirs);

  const dropped = separateZones(draft, targets.copies) || draft.before.replicas > draft.replicas;
  if (draft.before.replicas > 1)
    vacancies(draft, (cell) => promoteSurvivor(draft, draft.slotOf(cell), targets.owners));
  if (dropped) reconsiderDropped(draft, targets.copies);
  const heldAtStart = draft.held.slice();
  const cellsAtStart = canCrowd(draft) ? draft.cells.slice() : undefined;

  slots.forEach((slot, i) => {
    if (draft.held[heirs[i]!]! < targets.copies[heirs[i]!]!) draft.put(slot, heirs[i]!);
  });
  settle(draft, targets, heldAtStart, cellsAtStart ? findCrowding(draft, targets, CROWDED_PEAK) : []);
  for (
    let round = 0;
    cellsAtStart && round < REDRAWS_MAX && undoCrowded(draft, targets, cellsAtStart);
    round++
  ) {
    settle(draft, targets, heldAtStart, []);
  }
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

/** Takes back the moves in crowded slots, and as many others for them to trade with. False if there are none. */
function undoCrowded(draft: Draft, targets: Targets, cellsAtStart: Uint16Array): boolean {
  const { touched, random, slots } = draft;
  const crowded = findCrowding(draft, targets, REDRAW_PEAK)
    .map((cell) => draft.slotOf(cell))
    .filter((slot) => draft.wasTouched(slot));
  for (const slot of crowded.flatMap((slot) => [slot, touched[random.below(touched.length)]!])) {
    for (let cell = slot; cell < cellsAtStart.length; cell += slots) draft.put(cell, cellsAtStart[cell]!);
  }
  return crowded.length > 0;
}
