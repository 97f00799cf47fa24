// A shard's side of two-phase commit. Its calls take turns.
import type { AnswerOf, Batch, BodyOf } from "../../protocol/handoff.ts";
import type { RecordShard } from "../record-shard.ts";
import { conflict } from "../refusal.ts";
import type { Place, Scope } from "../scope.ts";
import type { Pauses } from "../serve/decide.ts";
import { scopeOf } from "./batch.ts";
import { Pause } from "./pause.ts";
import { Receiver } from "./receiver.ts";
import { Source } from "./source.ts";
import { checkNoStrays } from "./strays.ts";
import { aborting, beginning, checkCanBegin, committing } from "./votes.ts";

/** One batch, up to the decision on it. */
interface Session {
  readonly batch: Batch;
  readonly pause: Pause;
  readonly source: Source;
  readonly receiver: Receiver;
}

export class Participant implements Pauses {
  readonly #shard: RecordShard;
  #last: Session | undefined;
  #voted: { readonly batch: Batch; readonly scope: Scope } | undefined;

  constructor(shard: RecordShard) {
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
    checkCanBegin(shard, batch);
    if (!dropsStrays) await checkNoStrays(shard, batch);
    this.endSession();
    await state.update(beginning(shard, { batch, peers }));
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

  async commit(decision: BodyOf<"commit">): Promise<void> {
    const update = committing(this.#shard, decision);
    if (!update) return;
    await this.#shard.state.update(update);
    this.endSession();
    this.#shard.ownershipChanged();
  }

  /** The copy stays, so that another try sends only what differs. */
  async abort(decision: BodyOf<"abort">): Promise<void> {
    const { state, visits } = this.#shard;
    const update = aborting(this.#shard, decision);
    if (!update) return;
    await state.update(update);
    this.endSession();
    visits.wake();
  }
}
