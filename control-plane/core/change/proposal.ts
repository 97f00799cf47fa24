import type { Plan } from "../../../ring/build/plan.ts";
import type { Outcome } from "../../api/contract/plan.ts";
import type { Action } from "../state/record.ts";
import type { Author, RingState } from "../state/ring-state.ts";

/** What a change would make of a ring. Working it out touches nothing, so a dry run and the real call share it. */
export interface Proposal {
  readonly before: RingState | undefined;
  /** Still at the old version. The same object as `before` when nothing changes; undefined for a deletion. */
  readonly after: RingState | undefined;
  readonly plan: Plan;
  readonly result: Outcome["result"];
  readonly action: Action;
  /** For history. Default: made from the plan. */
  readonly summary?: string;
  /** Why the change must be forced, if it must. */
  readonly danger?: string;
}

/** Who wants a change, and on what terms. */
export interface Intent {
  readonly ring: string;
  /** The version that the change would get. */
  readonly version: number;
  readonly at: number;
  readonly author: Author;
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly steps?: number;
  readonly everyMs?: number;
  /** The rings that the caller's token is limited to. */
  readonly onlyRings?: readonly string[];
}
