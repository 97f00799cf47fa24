import { type Plan, planChange } from "../../../ring/build/plan.ts";
import type { Loss, Transition } from "../hooks.ts";
import type { Action, HistoryEntry } from "../state/record.ts";
import type { Author, Pending, RingState } from "../state/ring-state.ts";

/** A version that has yet to pass the gate. Working it out touches nothing, so a dry run shares it. */
export interface Draft {
  readonly ring: string;
  /** Where the keys are now: for a deleted store, the ring as it last was. */
  readonly before: RingState | undefined;
  /** Still at the old version. The same object as `before` when nothing changes; undefined for a deletion. */
  readonly after: RingState | undefined;
  readonly transition: Transition;
  /** Absent for a version that history leaves out, such as one batch of a handoff. */
  readonly entry?: Pick<HistoryEntry, "action" | "summary" | "moved">;
  /** Default: the next. */
  readonly version?: number;
  /** A backup's, to take the place of the ring's own. */
  readonly history?: readonly HistoryEntry[];
  /** Why it must be forced, beside what the gate finds. */
  readonly dangers?: readonly string[];
  readonly losses?: readonly Loss[];
  /** The keys that it moves have been handed over: it was staged, or the shards report it. */
  readonly isHandedOver?: boolean;
  /** It comes from history or a backup, so nobody has stated its addresses and pins today. */
  readonly isFromPast?: boolean;
  /** Why none of the store's data will be found afterwards. */
  readonly givesUpAll?: string;
  /** False for a store that was deleted before deleted stores kept their routes. */
  readonly holdsRoutes?: boolean;
}

export type Result = "created" | "changed" | "staged" | "unchanged" | "deleted";

/** A draft with a plan to show for it. */
export interface Proposal extends Omit<Draft, "entry"> {
  readonly plan: Plan;
  readonly result: Result;
  readonly action: Action;
  /** For history. Default: made from the plan. */
  readonly summary?: string;
  /** Those of `after.pending` that it stages, amends or repeats. */
  readonly asked?: readonly Pending[];
}

/** Who wants a change, and what they consent to. */
export interface Terms {
  readonly author: Author;
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly abandon?: readonly string[];
  /** The rings that the caller's token is limited to. */
  readonly onlyRings?: readonly string[];
}

/** A request to change one ring. */
export interface Intent extends Terms {
  readonly ring: string;
  /** The version that the change would get. */
  readonly version: number;
  readonly at: number;
  readonly steps?: number;
  readonly everyMs?: number;
}

export function makesVersion({ before, after, transition }: Draft): boolean {
  return after !== before || transition !== "changed";
}

/** What every pending change records of the request that staged it. */
export function stagedBy({
  version,
  at,
  author,
}: Pick<Intent, "version" | "at" | "author">): Pick<
  Pending,
  "version" | "at" | "by" | "reason" | "abandoned"
> {
  return { version, at, ...author, abandoned: [] };
}

export function changed(
  ring: RingState,
  after: RingState,
  plan: Plan = planChange(ring.layout, after.layout),
): Proposal {
  const result = after === ring ? "unchanged" : "changed";
  return { ring: ring.name, before: ring, after, transition: "changed", plan, result, action: "change" };
}

export function unchanged(ring: RingState): Proposal {
  return changed(ring, ring);
}

export function staging(ring: RingState, after: RingState, plan: Plan, asked: readonly Pending[]): Proposal {
  return { ...changed(ring, after, plan), result: "staged", action: "stage", asked };
}
