// One batch, from its start to its decision. It lives in memory: if that is lost, the stored fallback aborts it.
import type { Batch } from "../../../protocol/handoff.ts";
import type { Shard } from "../../../ring/spec.ts";
import { pendingLayout } from "../../core/state/ring-state.ts";
import { announce } from "./decisions.ts";
import { CALLS_PER_RUN, type Desk, policyOf } from "./desk.ts";
import { markBehind } from "./enrolment.ts";
import { makeLive } from "./make-live.ts";
import { type Plan, wantedPinChanges } from "./planner.ts";
import type { Decision } from "./state.ts";

/** A shard that is a Durable Object forgets the batch after ten idle seconds. */
const REMIND_MS = 4_000;

/** "later" waits for the alarm's next run. */
type BatchStatus = "going" | "later" | "committed" | "aborted";

export class BatchRun {
  readonly plan: Plan;
  /** Why it was aborted, if a shard failed. */
  error: string | undefined;
  private readonly desk: Desk;
  private readonly batch: Batch;
  private readonly voters: readonly Shard[];
  private readonly receivers: readonly string[];
  private readonly basis: string;
  private unbegun: readonly Shard[];
  private uncopied: readonly Shard[];
  /** Receivers come first. One that is also a source votes in its second turn, when the others have its changes. */
  private unprepared: readonly Shard[];
  private unvoted: readonly Shard[];
  private begunAt: number;
  private isPausing = false;

  constructor(desk: Desk, plan: Plan) {
    this.desk = desk;
    this.plan = plan;
    this.batch = { ...plan.batch, id: desk.nextSequence() };
    this.voters = this.shards((roles) => roles.voters);
    this.uncopied = this.shards((roles) => roles.receivers);
    this.receivers = this.uncopied.map(({ id }) => id);
    [this.unbegun, this.unprepared, this.unvoted] = [this.voters, this.uncopied, this.voters];
    this.basis = this.currentBasis();
    this.begunAt = desk.plane.now();
    desk.state.fallback = this.decision(undefined);
    desk.save();
  }

  /** Requests are being held, so nothing else may come first. */
  get isUrgent(): boolean {
    return this.isPausing;
  }

  concerns(id: string): boolean {
    return this.plan.roles.some(({ from, to }) => from.includes(id) || to.includes(id));
  }

  /** Makes one round of calls. */
  async step(): Promise<BatchStatus> {
    const { desk } = this;
    if (!this.isWanted()) return this.decide(false);
    if (this.unvoted.length === 0) return this.decide(true);
    if (!this.isPausing && this.unbegun.length === 0 && desk.plane.now() > this.begunAt + REMIND_MS) {
      this.unbegun = this.voters;
    }
    let failed: Shard[];
    if (this.unbegun.length > 0) failed = await this.begin();
    else if (this.uncopied.length > 0) failed = await this.copy();
    else {
      // The pause should not have to span two runs of the alarm, which may be late.
      const needed = Math.min(CALLS_PER_RUN, this.receivers.length + 2 * this.voters.length);
      if (!this.isPausing && desk.calls < needed) return "later";
      this.isPausing = true;
      failed = await this.prepare();
    }
    if (failed.length === 0) return this.unvoted.length === 0 ? this.step() : "going";
    this.error = `shard ${failed[0]!.id}: ${desk.troubles.get(failed[0]!.id)?.error}`;
    return this.decide(false);
  }

  private async begin(): Promise<Shard[]> {
    const { desk, batch } = this;
    const wave = this.unbegun.slice(0, desk.calls);
    this.unbegun = this.unbegun.slice(wave.length);
    const failed = await desk.withEach(wave, async (shard) => {
      const transfers = batch.transfers.filter((_, index) =>
        this.plan.roles[index]!.voters.includes(shard.id),
      );
      const ids = [
        ...transfers.flatMap(({ from, to }) => [...from, ...to]),
        ...batch.pins.map(({ holder }) => holder),
      ];
      await desk.call(shard, "begin", {
        batch: { ...batch, transfers },
        peers: await desk.peersFor(shard.id, ids),
      });
    });
    this.begunAt = desk.plane.now();
    return failed;
  }

  private copy(): Promise<Shard[]> {
    const { desk } = this;
    return desk.withEach(this.uncopied.slice(0, desk.calls), async (shard) => {
      const { done, bytes } = await desk.call(shard, "copy", { batch: this.batch.id });
      if (desk.state.progress) desk.state.progress.bytes += bytes;
      if (done) this.uncopied = this.uncopied.filter((other) => other !== shard);
    });
  }

  private prepare(): Promise<Shard[]> {
    const { desk } = this;
    const isFirstTurn = this.unprepared.length > 0;
    const wave = (isFirstTurn ? this.unprepared : this.unvoted).slice(0, desk.calls);
    this.unprepared = this.unprepared.slice(wave.length);
    return desk.withEach(wave, async (shard) => {
      const { voted } = await desk.call(shard, "prepare", { batch: this.batch.id });
      if (voted) this.unvoted = this.unvoted.filter((other) => other !== shard);
      else if (!isFirstTurn) throw new Error("a receiver did not take its last changes");
    });
  }

  private async decide(commits: boolean): Promise<BatchStatus> {
    const { desk, plan } = this;
    const { state } = desk;
    const absent = this.shards((roles) => roles.absent);
    // The decision exists once this is stored, and the new table is stored with it or not at all.
    const decision = desk.plane.transaction(() => {
      const decision = commits ? this.decision(makeLive(desk, plan)) : state.fallback!;
      for (const shard of commits ? absent : []) markBehind(desk, shard);
      state.decisions.push(decision);
      state.fallback = undefined;
      desk.save();
      return decision;
    });
    await announce(desk, decision, () => true);
    return commits ? "committed" : "aborted";
  }

  private decision(version: number | undefined): Decision {
    const { voters, receivers, batch, desk } = this;
    const commit = version === undefined ? undefined : { version, policy: policyOf(desk.ring.layout.spec) };
    const sweeps = voters.map((shard) => {
      const spare = batch.transfers.filter(({ from, to }) => {
        const [kept, dropped] = commit ? [to, from] : [from, to];
        return dropped.includes(shard.id) && !kept.includes(shard.id);
      });
      return { shard, spans: spare.flatMap(({ spans }) => spans) };
    });
    return {
      batch: batch.id,
      commit,
      receivers,
      unacknowledged: [...voters],
      sweeps: sweeps.filter(({ spans }) => spans.length > 0),
    };
  }

  /** The operator may have aborted the change, or altered the rules that the batch was planned by. */
  private isWanted(): boolean {
    const wanted = this.plan.pinChanges.length > 0 ? wantedPinChanges(this.desk.ring) : undefined;
    return (
      this.basis === this.currentBasis() &&
      this.plan.pinChanges.every(({ key, pin }) => wanted?.get(key) === pin)
    );
  }

  private currentBasis(): string {
    const { layout } = this.desk.ring;
    const staged = pendingLayout(this.desk.ring);
    const isHere = this.voters.map(({ id }) => this.desk.members.has(id));
    const stagedAt = this.plan.effect === "pins" ? 0 : staged?.version;
    return JSON.stringify([layout.spec.handoff, policyOf(layout.spec), stagedAt, isHere]);
  }

  private shards(role: (roles: Plan["roles"][number]) => readonly string[]): Shard[] {
    return [...new Set(this.plan.roles.flatMap(role))].flatMap((id) => this.desk.members.get(id) ?? []);
  }
}
