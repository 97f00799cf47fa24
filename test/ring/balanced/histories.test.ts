import { expect, test } from "vitest";
import { sharesOf } from "../../../ring/build/moves.ts";
import { churn } from "../../support/placement/fleets.ts";
import { failoverPeak, mean, movement, peakOf } from "../../support/placement/measure.ts";
import { checkRoughHistory } from "../../support/placement/promises.ts";

test.each(Array.from({ length: 24 }, (_, seed) => seed))(
  "every promise holds through rough history %i",
  (seed) => {
    checkRoughHistory(seed, 12, seed % 8 === 0 ? undefined : 12);
  },
);

test.each([
  { from: 10, to: 10, changes: 30, zones: 0, replicas: 1, movedMax: 1 },
  { from: 70, to: 100, changes: 40, zones: 0, replicas: 1, movedMax: 1 },
  { from: 1000, to: 1000, changes: 6, zones: 0, replicas: 1, movedMax: 1 },
  { from: 10, to: 10, changes: 30, zones: 5, replicas: 3, movedMax: 1.05 },
  { from: 70, to: 100, changes: 40, zones: 5, replicas: 3, movedMax: 1.01 },
  { from: 1000, to: 1000, changes: 4, zones: 5, replicas: 3, movedMax: 1.01 },
])("$from to $to shards with $replicas replicas stay even and move little", (each) => {
  const rings = [...churn(1, each.from, each.to, each.changes, each.zones, each.replicas)];
  const ratios = rings.slice(1).map((ring, i) => {
    const { moved, least } = movement(rings[i], ring);
    return moved / least;
  });
  expect(mean(ratios)).toBeLessThanOrEqual(each.movedMax + 1e-9);
  for (const ring of rings) {
    const { copies, owned } = sharesOf(ring);
    expect(peakOf(ring, copies)).toBeLessThanOrEqual(1.01);
    expect(peakOf(ring, owned)).toBeLessThanOrEqual(1.02);
    if ([10, 100].includes(ring.spec.shards.length)) expect(failoverPeak(ring)).toBeLessThanOrEqual(1.05);
  }
});
