import { strideOf } from "../../probe.ts";
import type { Draft } from "./draft.ts";
import type { Targets } from "./targets.ts";

/** With more shards than this, chance alone spreads a dead shard's slots thinly enough. */
const SHARDS_MAX = 512;
const STEPS_MAX = 16;

export function canCrowd({ vacant }: Draft): boolean {
  return vacant <= SHARDS_MAX;
}

/**
 * A slot's heir is the shard that failover tries after its owner. By chance, one shard can be heir to many
 * slots of another. This lists the owner's and the heir's cell of each slot that would take an heir past
 * `peak` times its share if the owner died.
 */
export function crowdedCells(draft: Draft, { owners, ownersDue }: Targets, peak: number): number[] {
  const { cells, slots, vacant } = draft;
  const inherited = new Int32Array(vacant * vacant);
  const crowded: number[] = [];
  const order = draft.random.slotOrder(draft.slotBits);
  // Slots that this change has left alone are counted first, so that the excess falls on those it can revise.
  for (const touched of [false, true]) {
    for (let position = 0; position < slots; position++) {
      const slot = order(position);
      const heirCell = heirCellOf(draft, slot);
      const owner = cells[slot]!;
      const heir = cells[heirCell]!;
      if (owner === vacant || heir === vacant || owner === heir) continue;
      if ((draft.wasTouched(slot) || draft.wasTouched(draft.slotOf(heirCell))) !== touched) continue;
      const due = ownersDue[heir]!;
      const limit = (peak * due * slots) / (slots - ownersDue[owner]!);
      const count = ++inherited[owner * vacant + heir]!;
      if (count > 1 && owners.most[heir]! + count > limit) crowded.push(slot, heirCell);
    }
  }
  return crowded;
}

function heirCellOf({ cells, slots, replicas }: Draft, slot: number): number {
  if (replicas > 1) return slot + slots;
  const stride = strideOf(slot);
  let at = slot;
  for (let step = 0; step < STEPS_MAX && cells[at] === cells[slot]; step++) at = (at + stride) & (slots - 1);
  return at;
}
