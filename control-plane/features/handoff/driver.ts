// Carries out one ring's actions, and keeps what they have under way.
import { HASH_SPACE } from "../../../ring/build/moves.ts";
import { complete, slotsLeft } from "../../core/change/pending.ts";
import { messageOf } from "../../core/problem.ts";
import {
  type PendingAddress,
  pendingAddresses,
  pendingLayout,
  type RingState,
} from "../../core/state/ring-state.ts";
import { BatchRun } from "./batch.ts";
import { announce, attempt, enrol, halt, meet, restartSweep, sweep } from "./chores.ts";
import { type Allowance, AUTHOR, type Context } from "./context.ts";
import { EXPIRY_CALLS, expireSome } from "./expiry.ts";
import { greet } from "./greeting.ts";
import { mend } from "./mending.ts";
import { hasArrived } from "./moves.ts";
import { type Action, type Activity, agenda, type Chore, nextAction } from "./next-action.ts";
import { type Plan, planBatch } from "./planner.ts";
import { Relocation } from "./relocation.ts";
import { Superseded } from "./roster.ts";
import { failedAgain, type Member, owedTo } from "./state.ts";
import { Survey } from "./survey.ts";
import { isEmptying, keepsTables } from "./tables.ts";

const BATCHES_AT_ONCE = 3;
/** A batch's share of the hashes doubles after each that commits, and shrinks when a pause fails. */
const BATCH_HASHES = { least: HASH_SPACE / 4_096, first: HASH_SPACE / 32, most: HASH_SPACE / 8 };
/** A pause that has failed is given longer, so that slow writes or a busy key get through in the end. */
const PAUSE_MS = { first: 3_000, most: 96_000 };
/** Shorter silences are waited out. */
const AWAY_AFTER_MS = 1_000;
/** How often to look again at a change that waits for a shard. */
const WAITING_MS = 1_000;
/** The end of a small handoff waits briefly for its old copies to be deleted. Larger ones go in the background. */
const SWEEP_GRACE = { ms: 100, tablesMs: 2_000, recordsMax: 10_000 };
const RELOCATION_RETRY_MS_MAX = 5_000;

export class Driver {
  readonly context: Context;
  /** The shards that the pending changes were last found to wait for. */
  awaited: ReadonlySet<string> = new Set();
  batches: readonly BatchRun[] = [];
  readonly #running = new Set<BatchRun | Member | Action["kind"]>();
  readonly #relocations = new Map<string, Relocation>();
  #survey: Survey | undefined;
  #planned: RingState | undefined;
  #planAt = 0;
  #firstHash = 0;
  #hashesMax = BATCH_HASHES.first;
  #pauseMs = PAUSE_MS.first;
  #arrivedAt: number | undefined;
  #due: { readonly ring: RingState; readonly at: number } | undefined;

  constructor(context: Context) {
    this.context = context;
  }

  /** Whether a shard that is not in trouble has still to be told something, or to clean up. */
  get isUnsettled(): boolean {
    const activity = { ...this.#activity(), running: new Set<never>() };
    return [...agenda(this.context.roster, activity)].some(
      ([action]) =>
        action.kind === "batch" ||
        action.kind === "survey" ||
        (action.kind === "chore" && isWell(action.member)),
    );
  }

  get isMending(): boolean {
    const { state, present } = this.context.roster;
    const isBlocked = [...state.members.values()].some(({ stage }) => stage.name === "unsurveyed");
    return (
      state.needsSurvey ||
      (!isBlocked && present.some((member) => member.stage.name === "mending" && isWell(member)))
    );
  }

  /** Whether all keys of the staged layout have been with their new holders for this long. */
  hasArrivedFor(ms: number): boolean {
    return this.#arrivedAt !== undefined && this.context.roster.now() - this.#arrivedAt >= ms;
  }

  dueAt(): number {
    const { roster } = this.context;
    const { ring } = roster;
    if (this.#due?.ring !== ring) {
      let at = Infinity;
      for (const [, dueAt] of agenda(roster, this.#activity())) at = Math.min(at, dueAt);
      this.#due = { ring, at };
    }
    return this.#due.at;
  }

  /** For whoever has changed the state from outside a step. */
  wake(): void {
    this.#due = undefined;
    this.#planAt = 0;
  }

  next(): Action | undefined {
    const { roster } = this.context;
    return nextAction(roster, this.#activity(), roster.now());
  }

  /** The most calls that the action can use. */
  callsFor(action: Action): number {
    if (action.kind === "batch") return action.batch.calls;
    if (action.kind === "survey") return Infinity;
    return { plan: 0, chore: 1, poll: 1, relocate: Relocation.CALLS, expire: EXPIRY_CALLS }[action.kind];
  }

  async perform(action: Action, allowance: Allowance): Promise<void> {
    const subject = "batch" in action ? action.batch : "member" in action ? action.member : action.kind;
    this.#running.add(subject);
    try {
      await this.#perform(action, allowance);
    } finally {
      this.#running.delete(subject);
      this.#due = undefined;
      // Planning walks the table, so it waits for a step that may have freed a shard.
      const isMidway = action.kind === "batch" && "waiting" in action.batch.phase;
      if (action.kind !== "plan" && !isMidway) this.#planAt = 0;
    }
  }

  /** At the end of each run of the alarm. */
  finishRun(): void {
    const { roster } = this.context;
    const { state } = roster;
    const isAwaited = ({ address, stage }: Member): boolean =>
      stage.name === "joining" &&
      roster.ring.layout.spec.shards.some(({ id, down }) => id === address.id && !down);
    if (state.isNew && !state.needsSurvey) state.isNew = roster.present.some(isAwaited);
    if (!this.#survey) roster.forgetDeparted((id) => this.batches.some((batch) => batch.concerns(id)));
    roster.save();
    this.#due = undefined;
  }

  #activity(): Activity {
    const { ring } = this.context.roster;
    if (this.#planned !== ring) this.#planAt = 0;
    for (const [id, { move }] of this.#relocations)
      if (!pendingAddresses(ring).includes(move)) this.#relocations.delete(id);
    const relocating = new Set(this.#relocations.keys());
    return { batches: this.batches, running: this.#running, relocating, planAt: this.#planAt };
  }

  async #perform(action: Action, allowance: Allowance): Promise<void> {
    const { context } = this;
    switch (action.kind) {
      case "batch":
        await action.batch.step(allowance);
        return this.#afterStep(action.batch);
      case "survey":
        this.#survey ??= new Survey(context);
        if (!(await this.#survey.step(allowance))) this.#survey = undefined;
        return;
      case "plan":
        return this.#plan();
      case "chore":
      case "poll":
        return allowance.connect(() => this.#doChore(action));
      case "relocate":
        return allowance.connect(() => this.#relocate(action.member, action.move));
      case "expire":
        return allowance.connect(() => expireSome(context, action.expiry));
    }
  }

  async #doChore({ kind, member, chore }: { kind: string; member: Member; chore: Chore }): Promise<void> {
    const { context } = this;
    switch (chore.kind) {
      case "greet":
        await greet(context.roster, context.line, member);
        // A failure that no retry has renewed belongs to a chore that is no longer due.
        if (kind === "poll" && member.failure && member.failure.retryAt < context.roster.now())
          member.failure = undefined;
        return;
      case "announce":
        return attempt(context, member, () => announce(context, member, chore.decision));
      case "mend":
        return attempt(context, member, () => mend(context, member, chore.stage));
      default:
        return attempt(context, member, () => ({ halt, enrol, meet, sweep })[chore.kind](context, member));
    }
  }

  async #relocate(member: Member, move: PendingAddress): Promise<void> {
    const { roster } = this.context;
    const relocation = this.#relocations.get(move.shard) ?? new Relocation(this.context, move);
    this.#relocations.set(move.shard, relocation);
    try {
      await relocation.step();
      if (relocation.phase.name !== "moved") return;
    } catch (error) {
      if (error instanceof Superseded) throw error;
      member.setback = failedAgain(member.setback, messageOf(error), roster.now(), RELOCATION_RETRY_MS_MAX);
    }
    this.#relocations.delete(move.shard);
  }

  #afterStep(batch: BatchRun): void {
    const { phase, plan } = batch;
    if ("waiting" in phase) return;
    this.batches = this.batches.filter((other) => other !== batch);
    if (phase.name === "committed") {
      this.#hashesMax = Math.min(BATCH_HASHES.most, 2 * this.#hashesMax);
      this.#pauseMs = PAUSE_MS.first;
      return;
    }
    // Other slots get a turn, in case the trouble lies with these.
    this.#firstHash = (plan.batch.transfers.at(-1)?.spans.at(-1)?.end ?? 0) + 1;
    if (phase.failedIn !== "finish" && phase.failedIn !== "vote") return;
    this.#hashesMax = Math.max(BATCH_HASHES.least, this.#hashesMax / 2);
    this.#pauseMs = Math.min(PAUSE_MS.most, 2 * this.#pauseMs);
  }

  #plan(): void {
    const { roster } = this.context;
    const { ring, state } = roster;
    const now = roster.now();
    const staged = pendingLayout(ring);
    this.#planned = ring;
    this.#planAt = now + WAITING_MS;
    if (staged && state.moved?.staged !== staged.version) {
      state.moved = { staged: staged.version, slotsTotal: slotsLeft(ring), records: 0, bytes: 0 };
      this.#hashesMax = BATCH_HASHES.first;
      this.#arrivedAt = undefined;
    }
    if (this.batches.length === BATCHES_AT_ONCE) return;

    const { plan, awaited } = planBatch({
      ring,
      firstHash: this.#firstHash,
      hashesMax: this.#hashesMax,
      open: this.batches[0]?.plan.effect,
      isPairwise: keepsTables(roster),
      isAway: (id) => isAway(roster.member(id), now),
      isReady: (id) => this.#isReady(roster.member(id), now),
    });
    this.awaited = awaited;
    for (const id of awaited) {
      const retryAt = roster.member(id).setback?.retryAt ?? 0;
      if (retryAt > now) this.#planAt = Math.min(this.#planAt, retryAt);
    }
    if (plan && this.#hasFenced(plan)) {
      const batch = new BatchRun(this.context, plan, this.#pauseMs);
      for (const id of batch.voters) restartSweep(roster.member(id));
      this.batches = [...this.batches, batch];
      this.#planAt = 0;
    } else if (staged && this.batches.length === 0 && hasArrived(ring)) this.#arrive(now);
  }

  #isReady(member: Member, now: number): boolean {
    const { id } = member.address;
    return (
      member.stage.name === "current" &&
      member.contact?.isVetted === true &&
      !member.hasOldKit &&
      !member.isRetiring &&
      (member.setback?.retryAt ?? 0) <= now &&
      !owedTo(this.context.roster.state, id) &&
      !this.#running.has(member) &&
      !this.#relocations.has(id) &&
      !this.batches.some(({ voters }) => voters.includes(id))
    );
  }

  /** An abandoned shard's witnesses must know that it is out before anything is taken from it. */
  #hasFenced({ roles }: Plan): boolean {
    const { roster } = this.context;
    const abandoned = [...new Set(roles.flatMap((each) => each.abandoned))];
    for (const member of abandoned.map((id) => roster.member(id))) {
      if (member.oustedAt !== undefined) continue;
      member.oustedAt = roster.nextSequence();
      if (member.stage.name === "current" || member.stage.name === "unsurveyed")
        member.stage = { name: "behind" };
    }
    const directoryOf = roster.directories();
    const knows = ({ address, stage, silence, told }: Member): boolean =>
      stage.name !== "current" || silence !== undefined || told === directoryOf(address.id);
    // A step that is running for an absent holder may be about to put it back into service.
    const absent = roles.flatMap((each) => each.absent).map((id) => roster.member(id));
    const isReturning = (member: Member): boolean =>
      this.#relocations.has(member.address.id) ||
      (this.#running.has(member) && !isAway(member, roster.now()));
    return (
      !absent.some(isReturning) &&
      abandoned.every((id) => roster.witnessesOf(id).every((other) => knows(roster.member(other))))
    );
  }

  #arrive(now: number): void {
    const { roster, changes } = this.context;
    const { ring, state } = roster;
    const staged = pendingLayout(ring);
    const answering = [...state.members.values()].filter(isWell);
    if (
      !staged ||
      answering.some(({ address, stage }) => stage.name === "current" && owedTo(state, address.id))
    )
      return;
    this.#arrivedAt ??= now;
    if (answering.some((member) => isEmptying(roster, member))) return;
    const isSmall = (state.moved?.records ?? 0) <= SWEEP_GRACE.recordsMax;
    const graceMs = keepsTables(roster) ? SWEEP_GRACE.tablesMs : SWEEP_GRACE.ms;
    const sweepsUntil = this.#arrivedAt + (isSmall ? graceMs : 0);
    if (now < sweepsUntil && answering.some(({ leftovers }) => leftovers === "handed over"))
      this.#planAt = sweepsUntil;
    else changes.make(complete(ring, staged), AUTHOR);
  }
}

function isWell({ silence, failure }: Member): boolean {
  return !silence && !failure?.count;
}

function isAway({ stage, silence }: Member, now: number): boolean {
  return stage.name === "damaged" || (silence !== undefined && now - silence.since >= AWAY_AFTER_MS);
}
