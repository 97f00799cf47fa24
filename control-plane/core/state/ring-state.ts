import type { Layout } from "../../../ring/build/layout.ts";
import type { HistoryEntry, PinMove, StagedRecord } from "./record.ts";

export interface Staged extends Omit<StagedRecord, "layout"> {
  readonly layout: Layout;
}

/** A ring in memory. Never changed in place: each change makes another. */
export interface RingState {
  readonly name: string;
  readonly version: number;
  /** What routers go by. */
  readonly layout: Layout;
  readonly staged?: Staged;
  readonly pinMoves: readonly PinMove[];
  readonly released: readonly [key: string, shard: string][];
  readonly failing: readonly string[];
}

/** Who makes a change, and why. */
export type Author = Pick<HistoryEntry, "by" | "reason">;

/** What history says of a version. */
export type Event = Omit<HistoryEntry, "version" | "layout">;

export function newRing(name: string, version: number, layout: Layout): RingState {
  return { name, version, layout, pinMoves: [], released: [], failing: [] };
}

/** Whether the control plane moves this ring's data itself. */
export function hasAutoHandoff(ring: RingState): boolean {
  return ring.layout.spec.handoff === "auto";
}
