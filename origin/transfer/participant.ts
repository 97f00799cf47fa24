// A shard's side of two-phase commit. Its calls take turns.
import type { AnswerOf, Batch, BodyOf } from "../../protocol/handoff.ts";
import { committed, expecting } from "../ownership/edits.ts";
import { checkNotLate, keepsTombstones } from "../ownership/enrolment.ts";
import { conflict } from "../refusal.ts";
import type { Place, Scope } from "../scope.ts";
import type { Shard } from "../shard.ts";
import { scopeOf } from "./batch.ts";
import { Pause } from "./pause.ts";
import { Receiver } from "./receiver.ts";
import { Source } from "./source.ts";
import { checkNoStrays } from "./strays.ts";

/** One batch, up to the decision on it. */
interface Session {
  readonly batch: Batch;
  readonly pause: Pause;
  readonly source: Source;
  readonly receiver: Receiver;
}

export class Participant {
  readonly #shard: Shard;
  #last: Session | undefined;
  #voted: { readonly batch: Batch; readonly scope: Scope } | undefined;

  constructor(shard: Shard) {
    this.#shard = shard;
    shard.visits.watchers.add((write) => this.session?.source.note(write));
  }

  /** The open batch, if this shard has not given it up. */
  get session(): Session | undefined {
    return this.#last?.pause.phase === "ended" ? undefined : this.#last;
  }

  sessionOf(batch: number): Session {
    const { session } = this;
    if (session?.batch.id === batch) return session;
    throw conflict("batch_ended", `shard ${this.#shard.id} has given up this batch, or restarted`);
  }

  /** Whether a request for the key must wait for a decision. */
  holds(place: Place, isWrite: boolean): boolean {
    const { vote } = this.#shard.state;
    if (vote && this.#voted?.batch !== vote) this.#voted = { batch: vote, scope: scopeOf(vote) };
    return Boolean((vote && this.#voted?.scope.has(place)) || this.session?.pause.holds(place, isWrite));
  }

  /** Whether the key's records must stay. */
  needs(place: Place): boolean {
    return (
      this.#shard.holds(place) || this.holds(place, true) || Boolean(this.session?.pause.scope.has(place))
    );
  }

  endSession(): void {
    this.#last?.pause.end();
    this.#last = undefined;
  }

  async begin({ batch, peers, dropsStrays }: BodyOf<"begin">): Promise<void> {
    if (this.session?.batch.id === batch.id) return;
    const shard = this.#shard;
    const { id, state } = shard;
    shard.requireService();
    if (state.vote)
      throw conflict("vote_pending", `shard ${id} awaits the decision on batch ${state.vote.id}`);
    // Also refuses this same batch after a restart, when the changes made meanwhile are forgotten.
    checkNotLate(shard, batch.id);
    for (const { spans, from } of batch.transfers) {
      const isExpected = (holders: readonly string[]): boolean =>
        from.includes(id) ? from.every((holder) => holders.includes(holder)) : !holders.includes(id);
      if (!spans.every((span) => state.tenures.within(span).every((one) => isExpected(one?.holders ?? [])))) {
        throw conflict("ownership_differs", `shard ${id} knows of other holders than ${from.join(", ")}`);
      }
    }
    if (!dropsStrays) await checkNoStrays(shard, batch);
    this.endSession();
    await state.update({ ...expecting(state.tenures, id, batch), profile: { sequence: batch.id }, peers });
    const pause = new Pause(shard, batch);
    this.#last = { batch, pause, source: new Source(id, batch, pause), receiver: new Receiver(shard, batch) };
  }

  /** Votes yes, unless one of this shard's own receivers has yet to agree. */
  async prepare({ batch: id }: BodyOf<"prepare">): Promise<AnswerOf<"prepare">> {
    const { state } = this.#shard;
    if (state.vote?.id === id) return { voted: true };
    const { batch, pause, source, receiver } = this.sessionOf(id);
    try {
      await pause.freeze();
      await receiver.finish();
      this.#shard.requireService();
      if (!source.isAgreed) return { voted: false };
      pause.lock();
    } catch (error) {
      if (pause.phase !== "voting") this.endSession();
      throw error;
    }
    await state.update({ vote: batch });
    return { voted: true };
  }

  async commit({ batch, version, policy }: BodyOf<"commit">): Promise<void> {
    const { id, state } = this.#shard;
    const { vote, profile } = state;
    const known = profile.directory;
    if (vote?.id !== batch || !known) return;
    await state.update({
      ...committed(state.tenures, id, vote, version),
      profile: { version, directory: { ...known, policy, keepsTombstones: keepsTombstones(known) } },
      vote: null,
    });
    this.endSession();
    this.#shard.ownershipChanged();
  }

  /** The copy stays, so that another try sends only what differs. */
  async abort({ batch }: BodyOf<"abort">): Promise<void> {
    const { state, visits } = this.#shard;
    if (batch < state.profile.sequence || (state.vote && state.vote.id !== batch)) return;
    // Written even with no vote in memory: one whose saving seemed to fail may be on disk.
    await state.update({ profile: { sequence: batch }, vote: null });
    this.endSession();
    visits.wake();
  }
}
