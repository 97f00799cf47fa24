// What a fleet's reports ask of the one Durable Object. The real sampler and control plane, in simulated time.
import { stampede } from "../test/control-plane/traffic/simulated.ts";
import { simulate } from "../test/support/sim/index.ts";
import { printTable } from "./support/figures.ts";

const SECONDS = 300;

export default async function benchReports(): Promise<void> {
  const rows: (string | number)[][] = [];
  for (const isolates of [1, 100, 1_000, 10_000]) {
    const { peakPerSecond, settledPerSecond, estimate } = await simulate(1, (sim) =>
      stampede(sim, isolates, SECONDS),
    );
    rows.push([
      isolates.toLocaleString("en"),
      peakPerSecond,
      settledPerSecond.toFixed(1),
      estimate.toFixed(2),
    ]);
  }
  printTable(
    [
      "Isolates that start at once",
      "Reports in the worst second",
      "A second, in the fifth minute",
      "Estimated request rate ÷ true",
    ],
    rows,
  );
}
