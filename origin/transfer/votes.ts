// What a batch does to a shard's stored state, whatever the shard keeps.
import type { Batch, BodyOf } from "../../protocol/handoff.ts";
import { committed, expecting } from "../ownership/edits.ts";
import { checkNotLate, keepsTombstones } from "../ownership/enrolment.ts";
import type { Update } from "../ownership/state.ts";
import { conflict } from "../refusal.ts";
import type { Shard } from "../shard.ts";

export function checkCanBegin(shard: Shard, batch: Batch): void {
  const { id, state } = shard;
  shard.requireService();
  if (state.vote) throw conflict("vote_pending", `shard ${id} awaits the decision on batch ${state.vote.id}`);
  // Also refuses this same batch once it has been given up, when the changes made meanwhile are forgotten.
  checkNotLate(shard, batch.id);
  for (const { spans, from } of batch.transfers) {
    const isExpected = (holders: readonly string[]): boolean =>
      from.includes(id) ? from.every((holder) => holders.includes(holder)) : !holders.includes(id);
    if (!spans.every((span) => state.tenures.within(span).every((one) => isExpected(one?.holders ?? [])))) {
      throw conflict("ownership_differs", `shard ${id} knows of other holders than ${from.join(", ")}`);
    }
  }
}

export function beginning({ id, state }: Shard, { batch, peers }: BodyOf<"begin">): Update {
  return { ...expecting(state.tenures, id, batch), profile: { sequence: batch.id }, peers };
}

/** Undefined unless the shard awaits this decision. */
export function committing(
  { id, state }: Shard,
  { batch, version, policy }: BodyOf<"commit">,
): Update | undefined {
  const { vote, profile } = state;
  const known = profile.directory;
  if (vote?.id !== batch || !known) return undefined;
  return {
    ...committed(state.tenures, id, vote, version),
    profile: { version, directory: { ...known, policy, keepsTombstones: keepsTombstones(known) } },
    vote: null,
  };
}

/** Undefined if the call is late. */
export function aborting({ state }: Shard, { batch }: BodyOf<"abort">): Update | undefined {
  if (batch < state.profile.sequence || (state.vote && state.vote.id !== batch)) return undefined;
  // Written even with no vote in memory: one whose saving seemed to fail may be on disk.
  return { profile: { sequence: batch }, vote: null };
}
