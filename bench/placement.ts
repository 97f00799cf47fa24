// Balance, movement and the cost of building a table. With CHART set to a path, also draws the chart there.
import { writeFile } from "node:fs/promises";
import type { Layout } from "../ring/build/layout.ts";
import { sharesOf } from "../ring/build/moves.ts";
import { churn, fleet, ringOf } from "../test/support/placement/fleets.ts";
import { failoverPeak, mean, movement, peakOf } from "../test/support/placement/measure.ts";
import { chart } from "./placement/chart.ts";
import { measure, type Quality, RECORDED, SIZES } from "./placement/peers.ts";
import { medianMs, printSection } from "./placement/report.ts";

/** Swift 2.30.1 with 1,000 devices and 3 replicas, recorded on a 2-core AMD EPYC machine. */
const SWIFT_FIRST_MS = 7690;
const SWIFT_CHANGE_MS = 700;
const SHAPES = [
  { zones: 0, replicas: 1 },
  { zones: 5, replicas: 3 },
];

function printPeers(): Quality[] {
  const qualities = [
    measure("Ringway", "balanced", 5),
    measure("Ringway, 3 replicas", "balanced", 5, 5, 3),
    measure("nginx consistent", "nginx", 10),
    measure("libketama", "libketama", 10),
    measure("rendezvous by slot", "rendezvous", 1),
    ...RECORDED,
  ];
  printSection(
    `Beside the peers, at ${SIZES.join(" / ")} shards. Movement under 1 means that the new shard got less than its share.`,
    ["Placement", "Busiest over the mean", "Moved by one more shard, over its share", "Source"],
    qualities.map(({ name, peak, moved, recorded }) => [
      name,
      peak.map((value) => value.toFixed(3)).join(" / "),
      moved.map((value) => value.toFixed(2)).join(" / "),
      recorded ? `Recorded: ${recorded}` : "This run",
    ]),
  );
  return qualities;
}

function historyRow(size: number, zones: number, replicas: number): (string | number)[] {
  const changes = size < 1000 ? 200 : 60;
  const worst = { copies: 0, owners: 0, failover: 0 };
  const ratios: number[] = [];
  let before: Layout | undefined;
  for (const ring of churn(1, Math.round(size * 0.98), size, changes, zones, replicas)) {
    const { copies, owned } = sharesOf(ring);
    worst.copies = Math.max(worst.copies, peakOf(ring, copies));
    worst.owners = Math.max(worst.owners, peakOf(ring, owned));
    if (ring.spec.shards.length === size) worst.failover = Math.max(worst.failover, failoverPeak(ring));
    if (before) {
      const { moved, least } = movement(before, ring);
      ratios.push(moved / least);
    }
    before = ring;
  }
  const figures = [worst.copies, worst.owners, worst.failover, mean(ratios)];
  return [size, replicas, ratios.length, ...figures.map((value) => value.toFixed(3))];
}

function costRow(size: number, zones: number, replicas: number): (string | number)[] {
  const [fewer, all] = [fleet(size - 1, zones), fleet(size, zones)];
  const smaller = ringOf(fewer, { replicas });
  const ring = ringOf(all, { replicas }, smaller);
  const firstMs = medianMs(3, () => ringOf(all, { replicas }));
  const addMs = medianMs(9, () => ringOf(all, { replicas }, smaller));
  const removeMs = medianMs(9, () => ringOf(fewer, { replicas }, ring));
  const versusSwift = `${(SWIFT_FIRST_MS / firstMs).toFixed(0)}x, ${(SWIFT_CHANGE_MS / Math.max(addMs, removeMs)).toFixed(0)}x`;
  return [
    size,
    replicas,
    ring.table.cells.byteLength / 1024,
    ...[firstMs, addMs, removeMs].map((ms) => ms.toFixed(1)),
    size === 1000 && replicas === 3 ? versusSwift : "",
  ];
}

export default async function benchPlacement(): Promise<void> {
  printSection(
    "`buildRing`, the check of the spec included. Three replicas are in five zones.",
    [
      "Shards",
      "Replicas",
      "Table, KiB",
      "First build, ms of CPU",
      "Add one, ms of CPU",
      "Remove one, ms of CPU",
      "Against Swift's recorded times: first build, change",
    ],
    SHAPES.flatMap(({ zones, replicas }) => [...SIZES, 10_000].map((size) => costRow(size, zones, replicas))),
  );
  printSection(
    "Through a history of shards added and removed. The first three figures are the worst seen, over the fair share.",
    [
      "Shards",
      "Replicas",
      "Changes",
      "Most copies",
      "Most slots owned",
      "Busiest survivor, any one shard dead",
      "Moved over the least possible, mean",
    ],
    SHAPES.flatMap(({ zones, replicas }) => SIZES.map((size) => historyRow(size, zones, replicas))),
  );
  const qualities = printPeers();
  if (process.env.CHART) await writeFile(process.env.CHART, chart(qualities));
}
