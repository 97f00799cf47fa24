// Placement histories longer, larger and more numerous than `npm test` has time for.
import assert from "node:assert/strict";
import type { Layout } from "../../ring/build/layout.ts";
import { churn } from "../support/placement/fleets.ts";
import { failoverPeak } from "../support/placement/measure.ts";
import {
  assertBalanced,
  assertChangeKeepsPromises,
  assertHoldersApart,
  checkRebalancedHistory,
  checkRoughHistory,
} from "../support/placement/promises.ts";

const ROUGH_SEEDS = 120;
const ROUGH_CHANGES = 40;

export default async function soakPlacement(): Promise<void> {
  for (let seed = 0; seed < ROUGH_SEEDS; seed++)
    checkRoughHistory(seed, ROUGH_CHANGES, seed % 8 === 0 ? undefined : 12);
  console.log(`placement: ${ROUGH_SEEDS} rough histories of ${ROUGH_CHANGES} changes keep every promise`);
  for (let seed = 0; seed < ROUGH_SEEDS; seed++) checkRebalancedHistory(seed, 12);
  console.log(`placement: ${ROUGH_SEEDS} histories with rebalances stay valid`);

  for (const [zones, replicas] of [
    [0, 1],
    [5, 2],
    [5, 3],
  ] as const) {
    for (const [from, to, changes] of [
      [10, 10, 500],
      [100, 100, 300],
      [10, 200, 200],
      [200, 10, 200],
    ] as const) {
      let before: Layout | undefined;
      for (const ring of churn(from + to, from, to, changes, zones, replicas)) {
        assertBalanced(ring);
        if (before) assertChangeKeepsPromises(before, ring);
        if ([10, 100].includes(ring.spec.shards.length)) {
          const peak = failoverPeak(ring);
          assert.ok(
            peak <= 1.05,
            `failover peak ${peak}, from ${from} to ${to} shards, replicas ${replicas}`,
          );
        }
        before = ring;
      }
      assertHoldersApart(before!);
      console.log(`placement: ${from} to ${to} shards in ${changes} changes, replicas ${replicas}`);
    }
  }
}
