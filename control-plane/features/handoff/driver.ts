// Decides, for one ring, what to do next and when.
import type { Shard } from "../../../ring/spec.ts";
import { complete } from "../../core/change/pending.ts";
import {
  hasAutoHandoff,
  pendingAddresses,
  pendingLayout,
  type RingState,
} from "../../core/state/ring-state.ts";
import { BatchRun } from "./batch.ts";
import { owing, settle } from "./decisions.ts";
import { CALLS_PER_RUN, type Desk, without } from "./desk.ts";
import { greet, markBehind, review, toGreet } from "./enrolment.ts";
import { endHandoff } from "./make-live.ts";
import { hasArrived, type Plan, planBatch } from "./planner.ts";
import { trackProgress } from "./progress.ts";
import { Survey } from "./survey.ts";

const RETRY_MS_MIN = 100;
const RETRY_MS_MAX = 30_000;
/** How often to look whether a shard that a change waits for has been dead long enough to do without. */
const WAITING_MS = 1_000;
/** How long the end of a handoff waits for a shard that has yet to hear the last decision or to clean up. */
const STRAGGLER_MS = 10_000;
/** How long a shard that has left the ring is owed anything. */
const DEPARTED_MS = 7 * 24 * 3_600_000;

export class Driver {
  readonly desk: Desk;
  /** Why the last batch was aborted. */
  error: string | undefined;
  private batch: BatchRun | undefined;
  private survey: Survey | undefined;
  private reviewed: RingState | undefined;
  private isUnsaved = false;
  private planAt = 0;
  private failures = 0;
  private firstHash = 0;
  private wasCrowded = false;

  constructor(desk: Desk) {
    this.desk = desk;
    const { state } = desk;
    if (state.fallback) state.decisions.push(state.fallback);
    state.fallback = undefined;
  }

  get isUrgent(): boolean {
    return this.batch?.isUrgent === true;
  }

  /** Whether a shard that is not known to be in trouble has yet to be told something. */
  get isBusy(): boolean {
    const { desk } = this;
    this.catchUp();
    return (
      this.batch !== undefined ||
      desk.state.needsSurvey ||
      this.awaited().some(({ id }) => !desk.troubles.has(id))
    );
  }

  dueAt(): number {
    const { desk } = this;
    if (this.isBusy || this.isUnsaved || pendingAddresses(desk.ring).length > 0) return 0;
    const retryAt = this.awaited().reduce((soonest, { id }) => Math.min(soonest, desk.retryAt(id)), Infinity);
    return this.hasWork() ? Math.min(retryAt, this.planAt) : retryAt;
  }

  async run(): Promise<void> {
    const { desk } = this;
    const { state } = desk;
    desk.calls = CALLS_PER_RUN;
    for (const move of pendingAddresses(desk.ring)) desk.changes.make(complete(desk.ring, move), "handoff");
    this.catchUp();
    // Shards in trouble come first, unless they took most of the last run and something else is waiting.
    if (!this.isUrgent && !(this.wasCrowded && (this.isBusy || this.mayPlan()))) {
      await settle(desk);
      if (!state.needsSurvey) await this.greet();
    }
    this.wasCrowded = desk.calls < CALLS_PER_RUN / 2;
    while (desk.calls > 0 && (await this.step()));
    if (!state.needsSurvey && state.fresh.every((id) => desk.members.get(id)?.down)) state.isNew = false;
    this.forgetDeparted();
    desk.save();
    this.isUnsaved = false;
  }

  /** False if there is nothing more to do in this run. */
  private async step(): Promise<boolean> {
    const { desk } = this;
    this.catchUp();
    if (this.batch?.isUrgent) return this.stepBatch(this.batch);
    const isDue = (shards: Shard[]): boolean => shards.some(({ id }) => !desk.troubles.has(id));
    if (isDue(owing(desk))) {
      await settle(desk);
      if (this.failures === 0) this.planAt = 0;
    } else if (desk.state.needsSurvey && !this.batch) {
      this.survey ??= new Survey(desk);
      if (!(await this.survey.step())) this.survey = undefined;
    } else if (isDue(this.greetable())) await this.greet();
    else if (this.batch) return this.stepBatch(this.batch);
    else return this.mayPlan() && this.plan();
    return true;
  }

  private async greet(): Promise<void> {
    const { desk } = this;
    const due = this.greetable().filter(({ id }) => desk.mayCall(id));
    if (due.length === 0) return;
    await greet(
      desk,
      due
        .sort((a, b) => desk.retryAt(a.id) - desk.retryAt(b.id))
        .slice(0, Math.ceil(Math.max(0, desk.calls) / 2)),
    );
    this.reviewed = undefined;
  }

  private async stepBatch(batch: BatchRun): Promise<boolean> {
    const { desk } = this;
    const status = await batch.step();
    if (status === "going" || status === "later") return status === "going";
    this.batch = undefined;
    this.error = batch.error;
    this.failures = batch.error === undefined ? 0 : this.failures + 1;
    if (batch.error !== undefined) {
      this.planAt = desk.plane.now() + Math.min(RETRY_MS_MAX, RETRY_MS_MIN * 2 ** (this.failures - 1));
      // Other slots get a turn, in case the trouble lies with these.
      this.firstHash = batch.plan.batch.transfers.at(-1)!.spans.at(-1)!.end + 1;
    }
    return true;
  }

  private plan(): boolean {
    const { desk } = this;
    const { ring } = desk;
    trackProgress(desk);
    const plan = planBatch(desk, this.firstHash);
    if (plan) {
      if (!this.oust(plan)) this.batch = new BatchRun(desk, plan);
      return true;
    }
    const isSettled = owing(desk).every(
      ({ id }) => desk.plane.now() - (desk.troubles.get(id)?.since ?? Infinity) >= STRAGGLER_MS,
    );
    if (pendingLayout(ring) && isSettled && hasArrived(ring)) {
      desk.plane.transaction(() => endHandoff(desk));
      return true;
    }
    this.planAt = desk.plane.now() + WAITING_MS;
    return false;
  }

  /** An owner's witnesses must know that it is out before anything is taken from it. True if they have yet to. */
  private oust({ roles }: Plan): boolean {
    const { desk } = this;
    const { ousted } = desk.state;
    const ids = new Set(
      roles.flatMap(({ ousts }) => ousts ?? []).filter((id) => !ousted.some(([known]) => known === id)),
    );
    for (const id of ids) {
      ousted.push([id, desk.nextSequence()]);
      markBehind(desk, desk.members.get(id)!);
      this.reviewed = undefined;
    }
    if (ids.size > 0) desk.save();
    return ids.size > 0;
  }

  private catchUp(): void {
    const { ring } = this.desk;
    if (this.reviewed === ring) return;
    if (this.failures === 0 || (this.reviewed && this.reviewed.version !== ring.version)) this.planAt = 0;
    this.reviewed = ring;
    if (review(this.desk)) this.isUnsaved = true;
  }

  private mayPlan(): boolean {
    return this.hasWork() && this.planAt <= this.desk.plane.now();
  }

  private hasWork(): boolean {
    const { ring } = this.desk;
    return hasAutoHandoff(ring) && ring.pending.length > 0;
  }

  /** An enrolment would undo a shard's part in the open batch, or unfence one that the batch does without. */
  private greetable(): Shard[] {
    return toGreet(this.desk).filter(({ id }) => !this.batch?.concerns(id));
  }

  private awaited(): Shard[] {
    return [...owing(this.desk), ...this.greetable()];
  }

  private forgetDeparted(): void {
    const { desk } = this;
    const { state } = desk;
    const owed = new Set([...owing(desk), ...toGreet(desk)].map(({ id }) => id));
    for (const [id, { since }] of desk.troubles) {
      if (desk.members.has(id)) {
        // Greeting it again is how its recovery is noticed.
        if (!owed.has(id) && state.releasedAt === undefined) state.unmet.push(id);
      } else if (!owed.has(id) || desk.plane.now() - since > DEPARTED_MS) {
        desk.troubles.delete(id);
        state.behind = without(state.behind, id);
        state.unsurveyed = without(state.unsurveyed, id);
        state.ousted = state.ousted.filter(([other]) => other !== id);
        for (const decision of state.decisions) {
          // Without every acknowledgement the old copy may be the only one, so it stays.
          const isSilent = decision.unacknowledged.some((shard) => shard.id === id);
          decision.sweeps = decision.sweeps.filter(
            ({ shard }) => shard.id !== id && !(isSilent && decision.commit),
          );
          decision.unacknowledged = without(decision.unacknowledged, id);
        }
      }
    }
  }
}
