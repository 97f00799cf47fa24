// What a greeting says of a shard's disk.
import { type Greeting, rangesOf, type Tenure } from "../../../protocol/handoff.ts";
import { isBehind, isFork, type Progress } from "../../../protocol/progress.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { firstNot } from "../../../ring/search.ts";
import { holdingsOf } from "./holdings.ts";
import type { Stage } from "./state.ts";

export const FOREIGN = "has the disk of another shard or ring";
export const OUTDATED = "has a disk that is older than it was";
export const FORKED = "has run on two disks, each with writes that the other lacks";

export interface Expected {
  readonly ring: string;
  readonly hashing: string;
  /** As it was known before the greeting was asked for, so that the answer cannot be older by chance. */
  readonly progress: Progress | undefined;
}

/** Undefined if the disk is the shard's own, and lacks nothing that it is known to have had. */
export function damageIn(greeting: Greeting, expected: Expected): string | undefined {
  const { barred, hashing, ring = expected.ring, progress } = greeting;
  if (hashing === undefined) return "has an empty disk, or one without the ring's ownership";
  if (barred === "swapped" || hashing !== expected.hashing || ring !== expected.ring) return FOREIGN;
  if (progress && isFork(progress, expected.progress)) return FORKED;
  if (barred === "outdated" || (progress && isBehind(progress, expected.progress))) return OUTDATED;
  return undefined;
}

export interface Findings {
  readonly damage: string | undefined;
  readonly barred: Greeting["barred"];
  /** The table gives it slots or pins. */
  readonly isHolder: boolean;
  readonly isNewInstance: boolean;
}

export function stageAfter(stage: Stage, { damage, barred, isHolder, isNewInstance }: Findings): Stage {
  if (stage.name === "joining") return stage;
  // Neither disk is whole, so putting the first one back does not heal it.
  if (stage.name === "damaged" && stage.cause === FORKED && isHolder && damage !== FOREIGN) return stage;
  const cause = damage ?? (barred === "recovering" ? "has a disk whose refill did not end" : undefined);
  if (stage.name === "mending") {
    if (!stage.refill) return cause === undefined && !stage.isAbandoned ? { name: "behind" } : stage;
    // What the last instance had copied from its present source may not be on this disk.
    if (damage === undefined)
      return isNewInstance ? { ...stage, refill: { ...stage.refill, after: undefined } } : stage;
  }
  if (cause !== undefined) return isHolder ? { name: "damaged", cause } : { name: "joining" };
  // It may have missed commits while it was taken for damaged.
  return stage.name === "damaged" || (stage.name === "current" && barred === "ousted")
    ? { name: "behind" }
    : stage;
}

/** Whether the shard's own tenures include all that the table gives it. */
export function holdsItsShare(layout: Layout, id: string, tenures: readonly Tenure[]): boolean {
  const { groups, pins } = holdingsOf(layout, id);
  const held = tenures.filter(({ holders }) => holders.includes(id));
  const keys = new Set(held.map(({ key }) => key));
  const joined: { start: number; end: number }[] = [];
  for (const { start, end } of held
    .filter(({ key }) => key === undefined)
    .sort((a, b) => a.start - b.start)) {
    const last = joined.at(-1);
    if (last?.end === start - 1) last.end = end;
    else joined.push({ start, end });
  }
  const covers = ({ start, end }: { start: number; end: number }): boolean =>
    (joined[firstNot(joined, (range) => range.end < end)]?.start ?? Infinity) <= start;
  return (
    groups.every(({ ranges }) => rangesOf(ranges).every(covers)) &&
    pins.every(({ key, holder }) => holder !== id || keys.has(key))
  );
}
