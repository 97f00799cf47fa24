import type { SampledCall } from "../../protocol/report.ts";
import type { Analytics, Platform } from "../platform.ts";

/** Data points are billed one by one. */
const POINTS_MAX = 20;
const INDEX_BYTES_MAX = 96;

/** Writes a sample of the sample, with weights to match. docs/traffic.md lists the columns. */
export function writeDataPoints(
  analytics: Analytics | undefined,
  calls: readonly SampledCall[],
  platform: Platform,
): void {
  const step = Math.max(1, calls.length / POINTS_MAX);
  for (let start = 0; analytics && start + step / 2 < calls.length; start += step) {
    const [ring, version, shard, , marks, status, latencyMs, weight] =
      calls[Math.floor(start + step * platform.random())]!;
    analytics.writeDataPoint({
      indexes: [ring.slice(0, INDEX_BYTES_MAX)],
      blobs: [ring, shard ?? ""],
      doubles: [weight * step, status, latencyMs, version, marks],
    });
  }
}
