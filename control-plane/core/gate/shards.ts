// Changes that leave the table as it is, and still part a store's keys from their data.
import { addressChanges, addressOf, type ShardAddress } from "../../../ring/build/addresses.ts";
import { quoted } from "../../../ring/build/spec/fields.ts";
import { destinationOf } from "../change/addresses.ts";
import { droppedPins } from "../change/layouts.ts";
import type { Draft } from "../change/proposal.ts";
import { abridged } from "../change/summary.ts";
import type { Plane } from "../plane.ts";
import {
  bothLayouts,
  hasAutoHandoff,
  isStore,
  pendingAddresses,
  type RingState,
} from "../state/ring-state.ts";

/** Why a change to the store `before` must be forced, for its addresses and pins. */
export function judgeShards(
  plane: Plane,
  before: RingState,
  after: RingState,
  { isFromPast }: Draft,
  onlyRings: readonly string[] | undefined,
): string[] {
  const dangers = isFromPast ? pinDangers(before, after) : [];
  const label = (to: ShardAddress): string => `${to.id} ${addressOf(to)}`;
  const allowed = new Set(destinations(before, before).map(label));
  const moves = new Map(destinations(before, after).map((to) => [label(to), to]));
  for (const known of allowed) moves.delete(known);
  if (moves.size === 0) return dangers;

  const users = addressUsers(plane, before, Array.from(moves.values(), addressOf));
  for (const to of moves.values()) {
    const address = addressOf(to);
    const all = users.get(address) ?? [];
    const other = all.find(({ ring, shard }) => ring !== before.name || shard !== to.id);
    const sends = `The keys of shard "${to.id}" would go to ${address}`;
    if (other) {
      const isHidden = onlyRings?.includes(other.ring) === false;
      const user = isHidden ? "a shard of another store" : `shard "${other.shard}" of ring "${other.ring}"`;
      dangers.push(`${sends}, which is or was the address of ${user}.`);
    } else if (isFromPast || (all.length > 0 && !hasAutoHandoff(before))) {
      dangers.push(`${sends}, an earlier address, which may lack what was written since.`);
    }
  }
  return dangers;
}

function pinDangers(before: RingState, after: RingState): string[] {
  const droppedIn = (ring: RingState): string[] =>
    bothLayouts(ring).flatMap((layout) => droppedPins(before.layout, layout));
  const dropped = new Set(droppedIn(after));
  for (const key of droppedIn(before)) dropped.delete(key);
  return dropped.size > 0 ? [`These keys would lose their pins: ${abridged([...dropped].map(quoted))}.`] : [];
}

/** The new addresses that `ring` has or awaits for the live shards of `from`. */
function destinations(from: RingState, ring: RingState): ShardAddress[] {
  return [
    ...bothLayouts(ring).flatMap(({ spec }) => addressChanges(from.layout.spec, spec).map(({ to }) => to)),
    ...pendingAddresses(ring).map(destinationOf),
  ];
}

/** For each of `addresses`, the shards of any store, deleted or not, that have it, await it or had it. */
function addressUsers(
  plane: Plane,
  own: RingState,
  addresses: readonly string[],
): Map<string, { ring: string; shard: string }[]> {
  const others = plane.rings
    .records()
    .flatMap(({ name }) => (name !== own.name && plane.rings.lastLive(name)) || []);
  const users = new Map<string, { ring: string; shard: string }[]>(addresses.map((address) => [address, []]));
  for (const ring of [own, ...others].filter(isStore)) {
    const note = (address: string, shard: string): void =>
      void users.get(address)?.push({ ring: ring.name, shard });
    for (const { spec } of bothLayouts(ring))
      for (const shard of spec.shards) note(addressOf(shard), shard.id);
    for (const move of pendingAddresses(ring)) note(addressOf(move), move.shard);
    for (const [address, shard] of ring.formerAddresses) note(address, shard);
  }
  return users;
}
