import { type Exchange, NOBODY, passAlongChains } from "./chains.ts";
import type { Draft } from "./draft.ts";
import type { Band } from "./quotas.ts";

export interface OwnerTargets extends Band {
  readonly quotas: Int32Array;
}

/** If the slot's owner has gone, the surviving holder that owns the least for its quota takes its place. */
export function promoteSurvivor(draft: Draft, slot: number, { quotas }: OwnerTargets): void {
  const { cells, slots, owned } = draft;
  if (draft.holderBefore(slot, 0) !== draft.vacant || draft.heldBefore(slot, cells[slot]!)) return;
  const fullness = (cell: number): number => (owned[cells[cell]!]! + 1) / quotas[cells[cell]!]!;
  let heir = slot;
  for (let cell = slot + slots; cell < cells.length; cell += slots) {
    if (draft.heldBefore(slot, cells[cell]!) && (heir === slot || fullness(cell) < fullness(heir)))
      heir = cell;
  }
  if (heir !== slot) draft.promote(heir);
}

/**
 * Evens out ownership by reordering holders. Slots whose owner changes anyway are used to the full;
 * another slot changes owner only to bring a shard back inside its band.
 */
export function balanceOwners(draft: Draft, targets: OwnerTargets): void {
  if (draft.replicas === 1) return;
  const { quotas, least, most } = targets;
  const { cells, slots, owned, vacant } = draft;
  const order = draft.random.slotOrder(draft.slotBits);
  const hasNewOwner = (slot: number): boolean => cells[slot] !== draft.holderBefore(slot, 0);
  const changing: Exchange["offer"] = (visit) => {
    for (const slot of draft.touched) if (hasNewOwner(slot)) visit(slot);
  };
  const edited: Exchange["offer"] = (visit) => {
    changing(visit);
    for (const slot of draft.touched) if (!hasNewOwner(slot)) visit(slot);
  };
  const all: Exchange["offer"] = (visit) => {
    edited(visit);
    for (let position = 0; position < slots; position++) {
      if (!draft.wasTouched(order(position))) visit(order(position));
    }
  };
  const settle = (
    offer: Exchange["offer"],
    giveAbove: Int32Array,
    takeBelow: Int32Array,
    anyHeir = false,
  ): void =>
    passAlongChains(draft, {
      offer,
      surplus: (shard) =>
        shard === vacant
          ? 0
          : Math.max(0, owned[shard]! - giveAbove[shard]!) || Math.min(0, owned[shard]! - takeBelow[shard]!),
      takerAmong: (_, isOpen) => (slot) => heirAmong(draft, slot, isOpen, anyHeir),
      move: (slot, taker) => draft.promote(draft.cellOf(slot, taker)),
    });

  // The survivor that was promoted first may since have given up its copy.
  for (const slot of draft.touched) promoteSurvivor(draft, slot, targets);
  settle(changing, quotas, quotas);
  // A shard that is far short, as a new one is, is brought all the way to its quota.
  const wanted = quotas.map((quota, shard) => (owned[shard]! < least[shard]! ? quota : 0));
  settle(edited, quotas, wanted);
  settle(
    edited,
    least,
    wanted.map((count, shard) => Math.min(count, least[shard]!)),
  );
  for (const anyHeir of [false, true]) {
    settle(all, most, quotas, anyHeir);
    settle(all, quotas, least, anyHeir);
  }
}

/** Unless `anyHeir`, a slot whose owner was removed stays with the holders that have its data. */
function heirAmong(draft: Draft, slot: number, isOpen: (shard: number) => boolean, anyHeir: boolean): number {
  const { cells, slots } = draft;
  let newcomer = NOBODY;
  for (let cell = slot + slots; cell < cells.length; cell += slots) {
    const shard = cells[cell]!;
    if (!isOpen(shard)) continue;
    if (draft.heldBefore(slot, shard)) return shard;
    newcomer = shard;
  }
  const inherited = draft.holderBefore(slot, 0) === draft.vacant && draft.heldBefore(slot, cells[slot]!);
  return inherited && !anyHeir ? NOBODY : newcomer;
}
