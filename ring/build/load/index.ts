// Evening out load rather than slots. docs/placement.md explains the method.
import { dequal } from "dequal/lite";
import type { Spec } from "../../spec.ts";
import { Draft } from "../balanced/draft.ts";
import { placeBalanced } from "../balanced/index.ts";
import { EPSILON } from "../balanced/shares.ts";
import type { Layout } from "../layout.ts";
import { SpecError } from "../spec-error.ts";
import { canSpread, gatherCooled, stranded, tooHot } from "./hot-keys.ts";
import { Ledger } from "./ledger.ts";
import { floorsOf, relieve } from "./relieve.ts";
import { type Load, resized, type Tally, totalOf } from "./sample.ts";
import { spreadKeys, spreadOf } from "./spread.ts";
import { tuningOf } from "./tuning.ts";

export * from "./sample.ts";

/** The peak to reach on the sample. Fresh traffic will be a little worse. */
const AIM = 1.02;
/** A shard counts as overloaded only if chance, at this many standard deviations, cannot explain it. */
const DEVIATIONS = 4;
const STRANDED_ROUNDS_MAX = 3;

export interface RebalanceOptions {
  /** The most that may move, as a fraction of the slots. */
  readonly movedMax?: number;
  /** Nothing moves unless some shard carries more than this, over its fair share. */
  readonly tolerated?: number;
}

/** For a rebalance that nobody asked for: it leaves a mild imbalance alone, and takes small steps. */
export const AUTOMATIC: RebalanceOptions = { movedMax: 0.05, tolerated: 1.07 };

export interface Rebalanced {
  /** The very layout that was given, if nothing is to change. */
  readonly layout: Layout;
  /** The busiest shard's load over its fair share, on the sample. */
  readonly peakBefore: number;
  readonly peakAfter: number;
  /** The hash and the requests of each key that overloads whichever shard has it. Only a pin helps. */
  readonly unfixable: readonly Tally[];
}

export interface ShardLoads {
  /** Requests, by shard index. A shard that is weightless or down has a fair share of 0. */
  readonly carried: Float64Array;
  readonly fair: Float64Array;
  readonly peak: number;
}

/** Works for every placement. */
export function shardLoads(layout: Layout, load: Load): ShardLoads {
  const ledger = new Ledger(layout, load);
  return { carried: ledger.carried, fair: ledger.fair, peak: ledger.peak() };
}

/** Throws `SpecError` unless the placement is `balanced`. */
export function rebalance(layout: Layout, sample: Load, options: RebalanceOptions = {}): Rebalanced {
  requireBalanced(layout);
  const { spec, table } = layout;
  const load = resized(sample, table.slotBits);
  const draft = new Draft(spec, table.slotBits, layout);
  const ledger = new Ledger({ ...layout, table: { ...table, cells: draft.cells } }, load);
  const peakBefore = ledger.peak();
  const capacity = ledger.largestFair();

  const unfixable = (): Tally[] =>
    ledger.slotKeys().filter(([, count]) => count * ledger.ownerPart > capacity);
  const unchanged = { layout, peakBefore, peakAfter: peakBefore, unfixable: unfixable() };
  if (capacity === 0 || spec.onUnpinned === "reject") return unchanged;

  const grain = load.variance / totalOf(load);
  // To aim closer than one standard deviation would only fit the noise.
  const aim = Math.max(AIM, 1 + Math.sqrt(grain / capacity));
  const isEven = evenOut(draft, ledger, spec, aim, grain, options);
  const peakAfter = ledger.peak();
  const spread = spreadOf(ledger, spec);
  if (draft.touched.length === 0 && dequal(spread, layout.spread)) return unchanged;
  if (!isEven && peakAfter > peakBefore * (1 + EPSILON)) return unchanged;

  const after = { ...layout, table: draft.toTable(), spread };
  const tuning = tuningOf(draft, after, ledger, load, aim);
  return { layout: { ...after, tuning }, peakBefore, peakAfter, unfixable: unfixable() };
}

/** `grain` is how many requests one observation stands for. Returns whether no shard is left overloaded. */
function evenOut(
  draft: Draft,
  ledger: Ledger,
  spec: Spec,
  aim: number,
  grain: number,
  options: RebalanceOptions,
): boolean {
  const { movedMax = 1, tolerated = AIM } = options;
  // A count is about Poisson. The second term covers its skew at small counts.
  const noise = (requests: number): number => DEVIATIONS * (Math.sqrt(requests * grain) + grain);
  const limit = (floor: number): number => Math.max(floor * tolerated, floor * AIM + noise(floor));
  const movesLeft = (): number => Math.floor(movedMax * draft.slots) - draft.touched.length;

  gatherCooled(ledger, noise);
  const spreads = canSpread(spec);
  const floors = spreads ? ledger.fair.map((fair) => fair || Infinity) : floorsOf(ledger);
  const isEven = (): boolean => floors.every((floor, shard) => ledger.carried[shard]! <= limit(floor));
  if (isEven()) return true;

  if (spreads) spreadKeys(ledger, tooHot(ledger, noise));
  relieve(draft, ledger, aim, movesLeft());
  for (let round = 0; spreads && round < STRANDED_ROUNDS_MAX && movesLeft() > 0; round++) {
    const keys = stranded(ledger, limit);
    if (keys.length === 0) break;
    spreadKeys(ledger, keys);
    relieve(draft, ledger, aim, movesLeft());
  }
  return isEven();
}

/** Undoes every rebalance: slots by weight again, and no spread keys. Returns `layout` if it had none. */
export function evenSlots(layout: Layout): Layout {
  requireBalanced(layout);
  const { spec, table, pins, spread, tuning } = layout;
  if (tuning === undefined && spread.length === 0) return layout;
  const plain = { spec, table, pins, spread: [] };
  // As `partial`, the table is not taken to be balanced already.
  return { ...plain, ...placeBalanced(spec, { ...plain, partial: true }) };
}

function requireBalanced({ spec }: Layout): void {
  if (spec.placement === "balanced") return;
  const detail = `only "balanced" can be rebalanced by load, since "${spec.placement}" follows from the spec alone`;
  throw new SpecError([{ pointer: "/placement", detail }]);
}
