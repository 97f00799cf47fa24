// What each placement would make of one fleet.

import { hasher } from "../../hash/index.ts";
import type { PlacementName, Shard } from "../../spec.ts";
import { holdersOf, slotOf } from "../../table.ts";
import { fairShares } from "../balanced/index.ts";
import { sum } from "../balanced/shares.ts";
import { indexById } from "../layout.ts";
import { sharesOf } from "../moves.ts";
import { planChange } from "../plan.ts";
import { buildRing, type Ring } from "../ring.ts";
import { type SpecInput, specSchema } from "../spec/schema.ts";
import { SpecError } from "../spec-error.ts";

export interface Figures {
  /** The largest ratio of a shard's share to what its weight is due. 1 is ideal. */
  readonly busiest: number;
  /** The fractions that move when one shard joins or leaves. Null where the spec does not allow that change. */
  readonly movedOnAdd: number | null;
  readonly movedOnRemove: number | null;
}

export type PlacementResult = { readonly placement: PlacementName } & (
  | { readonly tableBytes: number; readonly hashSpace: Figures; readonly keys?: Figures }
  | { readonly refused: string }
);

export interface Comparison {
  /** The shard that is removed. The one that is added has the same weight and zone. */
  readonly shard: string;
  readonly leastOnAdd: number;
  readonly leastOnRemove: number;
  readonly placements: PlacementResult[];
}

/** Pins are left out, since they stay where they are under any placement. Throws `SpecError`. */
export function comparePlacements(input: SpecInput, keys?: readonly string[]): Comparison {
  const { spec } = buildRing(input);
  const weighted = spec.shards.filter((shard) => shard.weight > 0);
  const typical = weighted.toSorted((a, b) => a.weight - b.weight)[weighted.length >> 1]!;
  const totalWeight = sum(weighted.map((shard) => shard.weight));
  const { mode, key, replicas, hash, seed, slotBits } = spec;

  const placements = specSchema.shape.placement.unwrap().options.map((placement): PlacementResult => {
    const choosesHash = placement === "balanced" || placement === "rendezvous";
    const rules = { mode, key: [...key], replicas, placement, ...(choosesHash && { hash, seed, slotBits }) };
    // The shards as given, since their order counts for some placements.
    const ring = attempt({ ...rules, shards: input.shards });
    if (ring instanceof SpecError) return { placement, refused: ring.errors[0]!.detail };
    const [grown, shrunk] = [
      [...input.shards, twinOf(typical, spec.shards)],
      input.shards.filter((shard) => shard.id !== typical.id),
    ].map((shards) => attempt({ ...rules, shards }, ring));
    const figures = (shares: Float64Array, moved: (after: Ring) => number): Figures => ({
      busiest: busiest(ring, shares),
      movedOnAdd: grown instanceof SpecError ? null : moved(grown!),
      movedOnRemove: shrunk instanceof SpecError ? null : moved(shrunk!),
    });
    const hashes = keys && new Int32Array(keys.map(hasher(ring.spec.hash, ring.spec.seed)));
    const { cells, points, index } = ring.table;
    return {
      placement,
      tableBytes: sum([cells, points, index].map((part) => part?.byteLength ?? 0)),
      hashSpace: figures(sharesOf(ring).copies, (after) => planChange(ring, after).moved),
      keys: hashes && figures(keyShares(ring, hashes), (after) => movedKeys(ring, after, hashes)),
    };
  });
  return {
    shard: typical.id,
    leastOnAdd: typical.weight / (totalWeight + typical.weight),
    leastOnRemove: typical.weight / totalWeight,
    placements,
  };
}

function attempt(spec: SpecInput, previous?: Ring): Ring | SpecError {
  try {
    return buildRing(spec, previous);
  } catch (error) {
    if (error instanceof SpecError) return error;
    throw error;
  }
}

function twinOf({ url, weight, zone }: Shard, shards: readonly Shard[]): Shard {
  let id = "added";
  while (shards.some((shard) => shard.id === id || shard.label === id)) id += "_";
  return { id, url, weight, zone };
}

function busiest({ spec }: Ring, shares: Float64Array): number {
  return fairShares(spec).shares.reduce(
    (most, due, i) => (due > 0 ? Math.max(most, shares[i]! / due) : most),
    0,
  );
}

function keyShares({ spec, table }: Ring, hashes: Int32Array): Float64Array {
  const counts = new Float64Array(spec.shards.length);
  for (const hash of hashes) for (const shard of holdersOf(table, slotOf(table, hash))) counts[shard]!++;
  return counts.map((count) => count / hashes.length / spec.replicas);
}

function movedKeys(before: Ring, after: Ring, hashes: Int32Array): number {
  const indexes = indexById(before.spec.shards);
  const oldIndexes = after.spec.shards.map((shard) => indexes.get(shard.id) ?? -1);
  let copies = 0;
  for (const hash of hashes) {
    const held = holdersOf(before.table, slotOf(before.table, hash));
    for (const shard of holdersOf(after.table, slotOf(after.table, hash))) {
      if (!held.includes(oldIndexes[shard]!)) copies++;
    }
  }
  return copies / hashes.length / after.spec.replicas;
}
