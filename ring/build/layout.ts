import type { IndexedSpreadKey, PlacementName, Shard, Spec, SpreadKey } from "../spec.ts";
import type { Table } from "../table.ts";
import type { Tuning } from "./balanced/index.ts";

/** Where every key of a ring goes: all that a version holds. Never changed in place. */
export interface Layout {
  readonly spec: Spec;
  readonly table: Table;
  /** Key → shard id. */
  readonly pins: ReadonlyMap<string, string>;
  readonly spread: readonly SpreadKey[];
  /** What a rebalance by load achieved, for later changes to keep. Plain JSON. */
  readonly tuning?: Tuning;
  /** The table lies part of the way between two specs, so applying a spec builds it anew. */
  readonly partial?: boolean;
}

/** What a placement makes of a spec. */
export type Placed = Pick<Layout, "table" | "tuning"> & Partial<Pick<Layout, "spread">>;

/** These placements hash each shard's label, and settle ties by the order of `shards`. */
export function isOrdered(placement: PlacementName): boolean {
  return placement !== "balanced" && placement !== "rendezvous";
}

export function inTableOrder(shards: readonly Shard[], placement: PlacementName): readonly Shard[] {
  return isOrdered(placement) ? shards : shards.toSorted((a, b) => (a.id < b.id ? -1 : 1));
}

export function indexById(shards: readonly Shard[]): Map<string, number> {
  const indexes = new Map<string, number>();
  for (let i = 0; i < shards.length; i++) indexes.set(shards[i]!.id, i);
  return indexes;
}

export function indexedSpread({ spec, spread }: Layout): IndexedSpreadKey[] {
  if (spread.length === 0) return [];
  const indexes = indexById(spec.shards);
  return spread.map(({ hash, shards }) => ({ hash, shards: shards.map((id) => indexes.get(id)!) }));
}
