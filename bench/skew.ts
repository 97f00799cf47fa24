// What a rebalance does for skewed traffic. Every peak is counted on fresh requests, not on the sample.
import { percent } from "../cli/output/format.ts";
import type { Layout } from "../ring/build/layout.ts";
import { AUTOMATIC, emptyLoad, faded, type Load, rebalance, withReports } from "../ring/build/load/index.ts";
import { planChange } from "../ring/index.ts";
import { fleet, ringOf } from "../test/support/placement/fleets.ts";
import { Traffic } from "../test/support/placement/traffic.ts";
import { medianMs, printSection } from "./placement/report.ts";

const SHARDS = 100;
const KEYS = 1_000_000;
const REQUESTS = 1_000_000;
const KEY_SETS = ["a", "b", "c"];
const FADE_PER_ROUND = 0.25;

const even = ringOf(fleet(SHARDS));

function skewRow(exponent: number): (string | number)[] {
  const results = KEY_SETS.map((name) => {
    const traffic = new Traffic(name, KEYS, exponent);
    const load = traffic.sample(even, REQUESTS);
    const { layout } = rebalance(even, load);
    const replaced = ringOf(fleet(SHARDS + 1).slice(1), {}, ringOf(fleet(SHARDS + 1), {}, layout));
    return {
      before: traffic.peak(even, REQUESTS),
      after: traffic.peak(layout, REQUESTS),
      moved: planChange(even, layout).moved,
      spread: layout.spread.length,
      kept: traffic.peak(replaced, REQUESTS),
      ms: medianMs(3, () => rebalance(even, load)),
    };
  });
  const worst = (field: keyof (typeof results)[number]): number =>
    Math.max(...results.map((each) => each[field]));
  return [
    exponent,
    worst("before").toFixed(2),
    worst("after").toFixed(3),
    percent(worst("moved")),
    worst("spread"),
    worst("kept").toFixed(3),
    worst("ms").toFixed(0),
  ];
}

/** Each phase is some rounds of `rebalance: "auto"` under one kind of traffic. */
function automaticRows(
  phases: readonly (readonly [title: string, traffic: Traffic])[],
): (string | number)[][] {
  let layout: Layout = even;
  let load: Load = emptyLoad(even.table.slotBits);
  return phases.map(([title, traffic]) => {
    const rounds = Array.from({ length: 5 }, () => {
      const before = layout;
      load = withReports(faded(load, FADE_PER_ROUND), [traffic.report(REQUESTS)]);
      layout = rebalance(layout, load, AUTOMATIC).layout;
      return `${traffic.peak(layout, REQUESTS).toFixed(3)} (${percent(planChange(before, layout).moved)})`;
    });
    return [title, ...rounds];
  });
}

export default async function benchSkew(): Promise<void> {
  printSection(
    `The busiest of ${SHARDS} shards over the mean: a million keys, a sample of a million requests, the worst of ${KEY_SETS.length} sets of keys.`,
    [
      "Zipf exponent",
      "Even slots",
      "Rebalanced",
      "Slots moved",
      "Keys spread",
      "Then one shard added and one removed",
      "Rebalance, ms of CPU",
    ],
    [0.8, 0.99, 1.1].map(skewRow),
  );
  printSection(
    "Automatic rounds, one kind of traffic after another: the peak after each round, and the slots that it moved.",
    ["Traffic", "Round 1", "2", "3", "4", "5"],
    automaticRows([
      ["Uniform", new Traffic("uniform", KEYS, 0)],
      ["Zipf 0.99", new Traffic("first", KEYS, 0.99)],
      ["Zipf 0.99, other hot keys", new Traffic("second", KEYS, 0.99)],
    ]),
  );
}
