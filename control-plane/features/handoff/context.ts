import type { Changes } from "../../core/change/changes.ts";
import type { Plane } from "../../core/plane.ts";
import type { Line } from "./line.ts";
import type { Roster } from "./roster.ts";

/** The author of the versions that handoffs make. */
export const AUTHOR = "handoff";

/** What every piece of work on one ring is given. */
export interface Context {
  readonly plane: Plane;
  readonly changes: Changes;
  readonly roster: Roster;
  readonly line: Line;
}

/** What one step may use of the alarm. */
export interface Allowance {
  readonly calls: number;
  /** Runs a call once a connection is free, so that its timeout starts only then. */
  connect<Result>(call: () => Promise<Result>): Promise<Result>;
}
