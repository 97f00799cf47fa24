import type { Spec, SpreadKey } from "../spec.ts";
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
export type Placed = Pick<Layout, "table" | "tuning">;
