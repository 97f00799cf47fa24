// What the control plane keeps about one ring's shards, beside the ring itself.
import type { AuditCursor, Policy, Position, Span, Tables } from "../../../protocol/handoff.ts";
import type { Progress } from "../../../protocol/progress.ts";
import type { ShardAddress } from "../../../ring/build/addresses.ts";

export const HANDOFF_FORMAT = 2;

/** A copy from which a disk is refilled: all that the two hold together, or `spans` that it has handed over. */
export interface RefillSource {
  readonly shard: string;
  readonly spans?: readonly Span[];
}

export interface Refill {
  readonly sources: readonly RefillSource[];
  /** How many of them have been read, and how far the next one has. */
  readonly done: number;
  readonly after?: Position;
}

/** Where a shard stands. docs/protocol.md draws the transitions. */
export type Stage =
  /** It awaits its first ownership, and is expected to have nothing that the ring needs. */
  | { readonly name: "joining" }
  | { readonly name: "current" }
  /** Its disk is sound, but it missed a commit, and awaits its ownership anew. */
  | { readonly name: "behind" }
  /** The control plane has lost its state, and this shard has yet to say what it holds. */
  | { readonly name: "unsurveyed" }
  | { readonly name: "damaged"; readonly cause: string }
  /** With no `refill` yet, the disk has still to be given its new number. */
  | { readonly name: "mending"; readonly isAbandoned: boolean; readonly refill?: Refill };

export interface Failure {
  readonly count: number;
  readonly retryAt: number;
  readonly error: string;
}

/** What this run of the control plane has heard from the shard's present instance. Never stored. */
export interface Contact {
  /** False after a failed call: the instance, and so the disk, may be another by now. */
  isVetted: boolean;
  /** It serves nothing. Only for a damaged shard. */
  isHalted: boolean;
  /** The peers whose addresses it keeps. */
  readonly peers: Set<string>;
}

export interface Member {
  address: ShardAddress;
  stage: Stage;
  /** The furthest that its disk is known to have got. */
  progress?: Progress;
  instance?: string;
  contact?: Contact;
  greetedAt: number;
  hasOldKit?: boolean;
  tables?: Tables;
  /** When it last proved to be two processes on one storage. */
  hadRivalAt?: number;
  /** Stands for the directory that it last acknowledged. */
  told?: string;
  /** The sequence at which it was abandoned, until it is enrolled again. */
  oustedAt?: number;
  /** It may have been told to send its requests to a new address. */
  isRetiring?: boolean;
  /** It has records that a batch gave to others, or that an aborted one copied to it. */
  leftovers?: "handed over" | "copied";
  /** `verify` or a batch has found misplaced records on it, which may be the only copy. */
  hasStrays?: boolean;
  leftAt?: number;
  /** Its greetings fail. */
  silence?: Failure & { readonly since: number };
  /** It greets, but fails what it is then told to do. */
  failure?: Failure;
  /** Why its last batch, or its move to a new address, was put off. */
  setback?: Failure;
}

/** The outcome of a batch, kept until every voter has acknowledged it. */
export interface Decision {
  readonly batch: number;
  /** Absent for an abort. */
  readonly commit?: { readonly version: number; readonly policy: Policy };
  /** They hear it first. */
  readonly receivers: readonly string[];
  unacknowledged: readonly string[];
  /** Where only copies came from, in case the receiver loses its disk before it has acknowledged. */
  readonly handedOver: readonly (Required<RefillSource> & { readonly to: string })[];
}

export type ExpiryStage = "gather" | "spread" | "expire";

export interface Expiry {
  readonly dueAt: number;
  /** Shards refuse writes below this stamp. The next round deletes the tombstones below it. */
  readonly floor?: string;
  readonly expiredBelow?: string;
  readonly round?: {
    readonly version: number;
    readonly stage: ExpiryStage;
    readonly shard: string;
    readonly at?: AuditCursor;
  };
}

export interface HandoffState {
  /** Numbers batches, directories and disks. */
  sequence: number;
  /** A new ring is not published until its shards are enrolled. */
  isNew: boolean;
  /** The shards must be asked what they hold before they are told anything. */
  needsSurvey: boolean;
  /** The version at which the ring went back to manual handoffs. */
  releasedAt?: number;
  /** The ring's shards, live and arriving, and those that have left but are still owed something. */
  readonly members: Map<string, Member>;
  /** Counts changes of address, each of which every shard must hear of. */
  addressChanges: number;
  /** The aborts that stand for the open batches if the control plane restarts. */
  open: readonly Decision[];
  decisions: readonly Decision[];
  /** Present once the ring has had several replicas, and so keeps tombstones. */
  expiry?: Expiry;
  idBlocks?: Readonly<Record<number, { readonly shard: string; readonly database: string }>>;
  moved?: { readonly staged: number; readonly slotsTotal: number; records: number; bytes: number };
  /** When the ring was made or recovered, a change last pending, or a shard in trouble. */
  eventfulAt: number;
}

export type StoredState = Omit<HandoffState, "members"> & {
  readonly format: typeof HANDOFF_FORMAT;
  readonly members: readonly Member[];
};

export function blankState(start: Partial<HandoffState> = {}): HandoffState {
  return {
    sequence: 0,
    isNew: false,
    needsSurvey: false,
    members: new Map(),
    addressChanges: 0,
    open: [],
    decisions: [],
    eventfulAt: 0,
    ...start,
  };
}

export function newMember(
  { id, url, binding }: ShardAddress,
  name: "joining" | "unsurveyed" | "current",
): Member {
  return { address: { id, url, binding }, stage: { name }, greetedAt: 0 };
}

export function toStored(state: HandoffState): StoredState {
  const members = Array.from(state.members.values(), (member) => ({ ...member, contact: undefined }));
  return { ...state, format: HANDOFF_FORMAT, members };
}

/** A batch that was open when the state was stored is aborted. */
export function fromStored({ format: _, members, open, decisions, ...rest }: StoredState): HandoffState {
  return {
    ...rest,
    members: new Map(members.map((member) => [member.address.id, member])),
    open: [],
    decisions: [...decisions, ...open],
  };
}

export function failedAgain(
  before: Failure | undefined,
  error: string,
  now: number,
  waitMsMax: number,
): Failure {
  const count = (before?.count ?? 0) + 1;
  return { count, error, retryAt: now + Math.min(waitMsMax, 100 * 2 ** (count - 1)) };
}

export function owedTo({ decisions }: HandoffState, id: string): Decision | undefined {
  return decisions.find(({ unacknowledged }) => unacknowledged.includes(id));
}

export function acknowledge(state: HandoffState, id: string, only?: Decision): void {
  for (const decision of only ? [only] : state.decisions)
    decision.unacknowledged = decision.unacknowledged.filter((other) => other !== id);
  state.decisions = state.decisions.filter(({ unacknowledged }) => unacknowledged.length > 0);
}
