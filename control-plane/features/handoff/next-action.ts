// What to do next for one ring, and when. It reads the state and changes nothing.
import { hasAutoHandoff, type PendingAddress, pendingAddresses } from "../../core/state/ring-state.ts";
import type { BatchRun } from "./batch.ts";
import { isRefilled } from "./mending.ts";
import type { Roster } from "./roster.ts";
import { type Decision, type Expiry, type Member, owedTo, type Stage } from "./state.ts";

/** Greetings find a disk that has changed, and confirm a shard whose witnesses are away. */
const POLL_MS = 8_000;
const POLL_QUIET_MS = 64_000;
const QUIET_AFTER_MS = 600_000;
/** Shorter than a shard holds a request. */
const POLL_ALONE_MS = 3_000;
/** A ring with more shards is greeted that much less often. */
const POLLED_AT_ONCE = 16;

export type Chore =
  | { readonly kind: "greet" }
  | { readonly kind: "halt" | "enrol" | "meet" | "sweep" }
  | { readonly kind: "announce"; readonly decision: Decision }
  | { readonly kind: "mend"; readonly stage: Extract<Stage, { name: "mending" }> };

export type Action =
  | { readonly kind: "batch"; readonly batch: BatchRun }
  | { readonly kind: "survey" | "plan" }
  | { readonly kind: "chore" | "poll"; readonly member: Member; readonly chore: Chore }
  | { readonly kind: "relocate"; readonly member: Member; readonly move: PendingAddress }
  | { readonly kind: "expire"; readonly expiry: Expiry };

/** What the driver has under way. */
export interface Activity {
  readonly batches: readonly BatchRun[];
  /** The batches and members with a step running, and the kinds of action of which only one may run. */
  readonly running: ReadonlySet<BatchRun | Member | Action["kind"]>;
  /** The shards that are being copied to a new address. */
  readonly relocating: ReadonlySet<string>;
  readonly planAt: number;
}

export function nextAction(roster: Roster, activity: Activity, now: number): Action | undefined {
  for (const [action, dueAt] of agenda(roster, activity)) if (dueAt <= now) return action;
  return undefined;
}

/** Everything that is to be done, the most urgent first, each with its time. */
export function* agenda(roster: Roster, activity: Activity): Generator<[Action, number]> {
  const { state, ring } = roster;
  const { batches, running } = activity;
  for (const batch of batches) if (!running.has(batch)) yield [{ kind: "batch", batch }, 0];
  if (state.needsSurvey) {
    // A deleted ring cannot take over what its shards report, so that waits until it is back.
    if (batches.length === 0 && running.size === 0 && !roster.isDeleted) yield [{ kind: "survey" }, 0];
    return;
  }

  const idle = [...state.members.values()].filter((member) => !running.has(member));
  const choreOf = choresFor(roster, activity);
  const sweeps: [Action, number][] = [];
  for (const member of idle) {
    const chore = choreOf(member);
    if (!chore) continue;
    const dueAt = Math.max(member.silence?.retryAt ?? 0, member.failure?.retryAt ?? 0);
    const action = { kind: "chore", member, chore: member.contact?.isVetted ? chore : GREET } as const;
    if (chore.kind === "sweep") sweeps.push([action, dueAt]);
    else yield [action, dueAt];
  }
  for (const move of pendingAddresses(ring)) {
    const member = roster.member(move.shard);
    if (!running.has(member) && !batches.some((batch) => batch.concerns(move.shard)))
      yield [{ kind: "relocate", member, move }, member.setback?.retryAt ?? 0];
  }
  if (hasAutoHandoff(ring) && ring.pending.some(({ kind }) => kind !== "address"))
    yield [{ kind: "plan" }, activity.planAt];
  // After the planner, so that deleting old copies never keeps a batch waiting.
  yield* sweeps;
  if (roster.isDeleted || state.releasedAt !== undefined) return;

  if (state.expiry && !running.has("expire"))
    yield [{ kind: "expire", expiry: state.expiry }, state.expiry.dueAt];
  for (const member of idle) {
    if (member.leftAt === undefined && !activity.relocating.has(member.address.id))
      yield [{ kind: "poll", member, chore: GREET }, member.silence?.retryAt ?? pollAt(roster, member)];
  }
}

const GREET: Chore = { kind: "greet" };

function choresFor(roster: Roster, { batches, relocating }: Activity): (member: Member) => Chore | undefined {
  const { state, ring } = roster;
  const directoryOf = roster.directories();
  const members = [...state.members.values()];
  const isCertain = members.every(({ stage }) => stage.name !== "unsurveyed");
  const isEnrolling = members.some(
    ({ stage, silence, leftAt }) => stage.name === "behind" && !silence && !leftAt,
  );
  const isUngreeted = (id: string): boolean => {
    const member = state.members.get(id);
    return member !== undefined && !member.contact && !member.silence;
  };
  const maySweep = oldCopiesAreSpare(roster);
  const moving = new Set(pendingAddresses(ring).map(({ shard }) => shard));

  return (member) => {
    const { stage, contact, leftAt } = member;
    const { id } = member.address;
    if (relocating.has(id)) return undefined;
    const decision = owedTo(state, id);
    const isUntold = leftAt === undefined && member.told !== directoryOf(id);
    const isInBatch = batches.some((batch) => batch.concerns(id));
    if (state.releasedAt !== undefined) {
      if (decision) return { kind: "announce", decision };
      return isUntold ? { kind: "meet" } : undefined;
    }
    switch (stage.name) {
      case "unsurveyed":
        return GREET;
      case "damaged":
        return contact?.isHalted || member.hasOldKit ? undefined : { kind: "halt" };
      case "mending":
        if (isInBatch || !isCertain) return undefined;
        if (isRefilled(stage)) return { kind: "enrol" };
        return isEnrolling ? undefined : { kind: "mend", stage };
      case "joining":
        return isInBatch || leftAt !== undefined ? undefined : { kind: "enrol" };
    }
    if (decision) {
      if (batches.some((batch) => batch.voters.includes(id))) return undefined;
      // After a rewind of the control plane, one of the voters may know that the batch was committed.
      const waits = contact && !decision.commit && decision.unacknowledged.some(isUngreeted);
      return waits ? undefined : { kind: "announce", decision };
    }
    // An enrolment would undo a shard's part in an open batch, or unfence one that the batch does without.
    if (stage.name === "behind" || (member.isRetiring && !moving.has(id)))
      return isInBatch || !isCertain ? undefined : { kind: "enrol" };
    if (isUntold) return { kind: "meet" };
    if (ring.pending.length > 0 && leftAt === undefined && !contact?.isVetted) return GREET;
    // What an aborted batch copied stays for as long as another may use it.
    const isSpare =
      member.leftovers === "handed over" || (member.leftovers === "copied" && !isAwaitingData(roster));
    return isSpare && maySweep && !isInBatch && !member.hasOldKit ? { kind: "sweep" } : undefined;
  };
}

function isAwaitingData({ ring }: Roster): boolean {
  return ring.pending.some(({ kind }) => kind !== "address");
}

/** An old copy may be the last one until every holder has acknowledged its commit, and has a sound disk. */
export function oldCopiesAreSpare({ state, present }: Roster): boolean {
  const unacknowledged = new Set(
    state.decisions.flatMap(({ commit, unacknowledged }) => (commit ? unacknowledged : [])),
  );
  return present.every(
    ({ address, stage: { name } }) =>
      !unacknowledged.has(address.id) && name !== "damaged" && name !== "mending" && name !== "unsurveyed",
  );
}

/** On a whole multiple of the period, so that one alarm greets all. */
function pollAt(roster: Roster, { address, stage, greetedAt }: Member): number {
  const { members, eventfulAt } = roster.state;
  const witnesses = roster.witnessesOf(address.id);
  const live = witnesses.filter(
    (id) => !members.get(id)?.silence && members.get(id)?.stage.name !== "damaged",
  );
  const isAlone = live.length === 0 || live.length < witnesses.length / 2 || stage.name === "damaged";
  const usualMs = greetedAt - eventfulAt > QUIET_AFTER_MS ? POLL_QUIET_MS : POLL_MS;
  const periodMs = isAlone ? POLL_ALONE_MS : usualMs * Math.ceil(members.size / POLLED_AT_ONCE);
  return (Math.floor(greetedAt / periodMs) + 1) * periodMs;
}
