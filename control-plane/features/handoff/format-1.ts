// Opens the handoff state that release 0.1.0 stored.
import type { Span } from "../../../protocol/handoff.ts";
import type { ShardAddress } from "../../../ring/build/addresses.ts";
import { blankState, type Decision, type HandoffState, type Member, newMember } from "./state.ts";

interface OldDecision extends Pick<Decision, "batch" | "commit" | "receivers"> {
  readonly unacknowledged: readonly ShardAddress[];
  readonly sweeps: readonly { readonly shard: ShardAddress; readonly spans: readonly Span[] }[];
}

export interface Format1 extends Pick<HandoffState, "sequence" | "isNew" | "needsSurvey" | "releasedAt"> {
  readonly format?: undefined;
  readonly members: readonly (readonly [id: string, url: string, witnesses: string])[];
  readonly fresh: readonly string[];
  readonly behind: readonly ShardAddress[];
  readonly unsurveyed: readonly ShardAddress[];
  readonly ousted: readonly (readonly [id: string, sequence: number])[];
  readonly fallback?: OldDecision;
  readonly decisions: readonly OldDecision[];
  readonly progress?: { readonly staged: number; readonly slotsTotal: number; readonly bytes: number };
}

/** What was given up by `force` is not carried over: a handoff that needs it waits, and asks for `abandon`. */
export function fromFormat1(old: Format1): HandoffState {
  const { sequence, isNew, needsSurvey, releasedAt, progress } = old;
  const state = blankState({
    sequence,
    isNew,
    needsSurvey,
    releasedAt,
    moved: progress && { ...progress, records: 0 },
  });
  const member = (address: ShardAddress): Member => {
    const known = state.members.get(address.id) ?? newMember(address, "current");
    state.members.set(address.id, known);
    return known;
  };
  for (const [id, url] of old.members) {
    // After a restore every shard was listed as fresh, whatever it held.
    if (old.fresh.includes(id))
      member({ id, url }).stage = { name: needsSurvey && !isNew ? "unsurveyed" : "joining" };
    else member({ id, url });
  }
  for (const address of isNew ? [] : old.unsurveyed) member(address).stage = { name: "unsurveyed" };
  for (const address of old.behind) member(address).stage = { name: "behind" };
  for (const [id, at] of old.ousted) {
    const ousted = state.members.get(id);
    if (ousted) ousted.oustedAt = at;
  }
  const decisions = [...old.decisions, ...(old.fallback ? [old.fallback] : [])];
  for (const { commit, sweeps } of decisions)
    for (const { shard } of sweeps) member(shard).leftovers = commit ? "handed over" : "copied";
  state.decisions = decisions
    .map(({ batch, commit, receivers, unacknowledged }) => ({
      batch,
      commit,
      receivers,
      unacknowledged: unacknowledged.map((address) => member(address).address.id),
      handedOver: [],
    }))
    .filter(({ unacknowledged }) => unacknowledged.length > 0);
  return state;
}
