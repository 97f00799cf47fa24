import { sharesOf } from "../../ring/build/moves.ts";
import type { PlacementName } from "../../ring/spec.ts";
import { fleet, ringOf } from "../../test/support/placement/fleets.ts";
import { mean, movement, peakOf } from "../../test/support/placement/measure.ts";

export const SIZES = [10, 100, 1000] as const;

export interface Quality {
  readonly name: string;
  /** For each of `SIZES`: the busiest shard over the mean, and what one more shard moves over its fair share. */
  readonly peak: readonly number[];
  readonly moved: readonly number[];
  /** Where the figures come from, if not from this run. */
  readonly recorded?: string;
}

/** These cannot run here. */
export const RECORDED: readonly Quality[] = [
  {
    name: "HAProxy consistent",
    peak: [1.34, 1.439, 1.772],
    moved: [0.92, 0.6, 0.95],
    recorded: "a model that matched HAProxy 2.6.12, default weight",
  },
  {
    name: "Envoy Maglev",
    peak: [1, 1.001, 1.007],
    moved: [1.03, 1.57, 6.67],
    recorded: "a model of Envoy's source, not checked against Envoy",
  },
  {
    name: "Swift, 3 replicas",
    peak: [1, 1.0005, 1.002],
    moved: [1.61, 1.73, 1.6],
    recorded: "Swift 2.30.1, 5 zones, first pass",
  },
];

/** Means over fleets that differ in their names. */
export function measure(
  name: string,
  placement: PlacementName,
  fleets: number,
  zones = 0,
  replicas = 1,
): Quality {
  const cells = SIZES.map((size) =>
    Array.from({ length: fleets }, (_, index) => {
      const members = fleet(size, zones).map((each) => ({ ...each, id: `f${index}-${each.id}` }));
      const before = ringOf(members.slice(0, -1), { placement, replicas });
      const after = ringOf(members, { placement, replicas }, before);
      return { peak: peakOf(after, sharesOf(after).copies), moved: movement(before, after).moved * size };
    }),
  );
  return {
    name,
    peak: cells.map((results) => mean(results.map(({ peak }) => peak))),
    moved: cells.map((results) => mean(results.map(({ moved }) => moved))),
  };
}
