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
 * A slot's heir is the shard that failover tries after its owner. By chance, one shard can be heir to so many
 * slots of another that it would pass `peak` times its share if that one died. In a slot that is being edited,
 * this puts a later holder in such an heir's place; of the rest, it lists the owner's and the heir's cell.
 */
export function findCrowding(draft: Draft, { owners, ownersDue }: Targets, peak: number): number[] {
  const { cells, slots, vacant } = draft;
  const inherited = new Int32Array(vacant * vacant);
  const hasRoom = (owner: number, heir: number): boolean => {
    const count = inherited[owner * vacant + heir]!;
    const limit = (peak * ownersDue[heir]! * slots) / (slots - ownersDue[owner]!);
    return count === 0 || owners.most[heir]! + count + 1 <= limit;
  };
  const changeHeir = (slot: number): boolean => {
    for (let cell = slot + 2 * slots; draft.wasTouched(slot) && cell < cells.length; cell += slots) {
      if (cells[cell] === vacant || !hasRoom(cells[slot]!, cells[cell]!)) continue;
      draft.swap(slot + slots, cell);
      return true;
    }
    return false;
  };

  const crowded: number[] = [];
  const order = draft.random.slotOrder(draft.slotBits);
  // Slots that this change has left alone are counted first, so that the excess falls on those it can revise.
  for (const touched of [false, true]) {
    for (let position = 0; position < slots; position++) {
      const slot = order(position);
      const heirCell = heirCellOf(draft, slot);
      const owner = cells[slot]!;
      if (owner === vacant || cells[heirCell] === vacant || owner === cells[heirCell]) continue;
      if ((draft.wasTouched(slot) || draft.wasTouched(draft.slotOf(heirCell))) !== touched) continue;
      if (!hasRoom(owner, cells[heirCell]!) && !changeHeir(slot)) crowded.push(slot, heirCell);
      inherited[owner * vacant + cells[heirCell]!]!++;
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
