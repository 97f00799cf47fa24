import type { Fault, History } from "../../support/store/history.ts";

export interface Figure {
  readonly name: string;
  readonly value: number;
  readonly target: string;
  readonly isMet: boolean;
}

const FAULTS: Record<Fault, string> = {
  "lost write": "Acknowledged writes lost",
  "stale read": "Stale reads",
  "deleted key returned": "Deleted keys that returned",
  "not linearizable": "Reads that fit no order of the writes",
  "value from nowhere": "Values that nobody wrote",
};

export function say(line: string) {
  console.error(`${(performance.now() / 1000).toFixed(0).padStart(4)} s  ${line}`);
}

export function atMost(name: string, value: number, most: number): Figure {
  return { name, value, target: `at most ${most}`, isMet: value <= most };
}

export function none(name: string, value: number): Figure {
  return { name, value, target: "0", isMet: value === 0 };
}

export function faultFigures(history: History, suffix = "") {
  const faults = history.faults();
  if (faults[0]) say([`first fault: ${faults[0].fault}`, ...history.leadingTo(faults[0])].join("\n        "));
  return Object.entries(FAULTS).map(([kind, name]) =>
    none(name + suffix, faults.filter(({ fault }) => fault === kind).length),
  );
}
