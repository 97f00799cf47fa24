// What the control plane keeps about one ring's shards, beside the ring itself.
import type { Policy, Span } from "../../../protocol/handoff.ts";
import type { Shard } from "../../../ring/spec.ts";
import type { Plane } from "../../core/plane.ts";

/** The outcome of a batch, kept until every participant has acknowledged it and cleaned up. */
export interface Decision {
  readonly batch: number;
  /** Absent for an abort. */
  readonly commit?: { readonly version: number; readonly policy: Policy };
  /** They hear it first. */
  readonly receivers: readonly string[];
  unacknowledged: Shard[];
  sweeps: Sweep[];
}

export interface Sweep {
  readonly shard: Shard;
  readonly spans: readonly Span[];
}

export interface Trouble {
  readonly since: number;
  readonly retryAt: number;
  readonly error: string;
  /** It does not answer, or has nothing to answer with, as opposed to refusing. */
  readonly isDead: boolean;
}

export interface HandoffState {
  /** Numbers batches and directories. */
  sequence: number;
  /** A new ring is not published until its shards are enrolled. */
  isNew: boolean;
  /** The shards must be asked what they hold before they are told anything. */
  needsSurvey: boolean;
  /** They did not answer the last survey. */
  unsurveyed: Shard[];
  /** The version at which the ring went back to manual handoffs. */
  releasedAt?: number;

  /** For each member, its URL and its witnesses; and a digest of what all are told alike. */
  members: [id: string, url: string, witnesses: string][];
  common: string;
  /** Members that await their first ownership. */
  fresh: string[];
  /** Members whose directory may be out of date. */
  unmet: string[];
  /** They missed a commit, and await their ownership anew. Some have left the ring. */
  behind: Shard[];
  ousted: [id: string, sequence: number][];
  /** Dead shards whose data the operator has agreed to lose. */
  abandoned: string[];
  troubles: [id: string, trouble: Trouble][];

  /** What to decide on the open batch if the control plane restarts before it commits. */
  fallback?: Decision;
  decisions: Decision[];
  progress?: Progress;
}

interface Progress {
  /** The version that staged the change. */
  readonly staged: number;
  readonly slotsTotal: number;
  bytes: number;
}

export function blankState(isNew: boolean): HandoffState {
  const lists = { unsurveyed: [], members: [], fresh: [], unmet: [], behind: [], ousted: [], abandoned: [] };
  return { sequence: 0, isNew, needsSurvey: true, common: "", ...lists, troubles: [], decisions: [] };
}

export function loadState(plane: Plane, ring: string): HandoffState | undefined {
  return plane.blobs.getJson(`handoff/${ring}`);
}

export function saveState(plane: Plane, ring: string, state: HandoffState | undefined): void {
  if (state) plane.blobs.putJson(`handoff/${ring}`, state);
  else plane.blobs.delete(`handoff/${ring}`);
}
