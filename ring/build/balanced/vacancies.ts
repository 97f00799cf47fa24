// The cells that a change leaves without a shard.
import { probe } from "../../probe.ts";
import type { Draft } from "./draft.ts";
import { NO_ZONE } from "./zones.ts";

/** When nearly every shard goes at once, the search for heirs would be long and its answers of no use. */
const PROBES_MAX = 12;

/** The cells that have no shard. */
export function vacancies({ cells, vacant }: Draft, visit: (cell: number) => void): void {
  for (let cell = cells.indexOf(vacant); cell !== -1; cell = cells.indexOf(vacant, cell + 1)) visit(cell);
}

/** With one replica: each slot whose owner has gone, and the shard that failover was sending it to. */
export function heirsOfVacancies(draft: Draft): { slots: number[]; heirs: number[] } {
  const found = { slots: [] as number[], heirs: [] as number[] };
  const anySurvivor = draft.held[draft.vacant]! < draft.slots;
  if (draft.replicas > 1 || draft.before.replicas > 1 || !anySurvivor) return found;
  vacancies(draft, (slot) => {
    let steps = 0;
    for (const shard of probe(draft.before, draft.slotBefore(slot))) {
      const heir = draft.renumbered[shard]!;
      if (++steps > PROBES_MAX) return;
      if (heir === draft.vacant) continue;
      found.slots.push(slot);
      found.heirs.push(heir);
      return;
    }
  });
  return found;
}

/** Empties cells until no slot repeats a zone more than it must. Returns whether there were any. */
export function separateZones(draft: Draft, quotas: Int32Array): boolean {
  const { cells, slots, held, zones, vacant } = draft;
  if (draft.replicas === 1 || draft.before.replicas < 2) return false;
  const heldAtStart = held[vacant];
  const lastSeenIn = new Int32Array(zones.count).fill(-1);
  const surplus = (cell: number): number => held[cells[cell]!]! - quotas[cells[cell]!]!;
  for (let slot = 0; slot < slots; slot++) {
    let repeats = 0;
    for (let cell = slot; cell < cells.length; cell += slots) {
      const zone = zones.of[cells[cell]!]!;
      if (zone === NO_ZONE) continue;
      if (lastSeenIn[zone] === slot) repeats++;
      lastSeenIn[zone] = slot;
    }
    // A table that is part of the way to another number of replicas lists some holders twice.
    for (let cell = slot + slots; repeats > 0 && cell < cells.length; cell += slots) {
      if (cells[cell] === vacant || draft.cellOf(slot, cells[cell]!) === cell) continue;
      draft.put(cell, vacant);
      repeats--;
    }
    for (; repeats > zones.repeatsAllowed; repeats--) {
      // The owner stays, since a change of owner is felt by every request.
      let leaving = -1;
      for (let cell = slot + slots; cell < cells.length; cell += slots) {
        if (sharesZone(draft, cell) && (leaving === -1 || surplus(cell) > surplus(leaving))) leaving = cell;
      }
      draft.put(leaving, vacant);
    }
  }
  return held[vacant] !== heldAtStart;
}

function sharesZone(draft: Draft, cell: number): boolean {
  const { cells, zones } = draft;
  const zone = zones.of[cells[cell]!];
  for (let other = draft.slotOf(cell); other < cells.length; other += draft.slots) {
    if (other !== cell && zone !== NO_ZONE && zones.of[cells[other]!] === zone) return true;
  }
  return false;
}
