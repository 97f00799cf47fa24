// One batch, from its start to its decision. It lives in memory: if that is lost, its stored abort stands.
import { Refused } from "../../../protocol/call.ts";
import type { Batch } from "../../../protocol/handoff.ts";
import { advance, complete, requireStaged } from "../../core/change/pending.ts";
import { messageOf } from "../../core/problem.ts";
import { pendingLayout } from "../../core/state/ring-state.ts";
import { announce, attempt } from "./chores.ts";
import { type Allowance, AUTHOR, type Context } from "./context.ts";
import { keyMovesOf } from "./moves.ts";
import type { Plan } from "./planner.ts";
import type { Roles } from "./roles.ts";
import { policyOf, Superseded } from "./roster.ts";
import { type Decision, failedAgain, type Member } from "./state.ts";
import { keepsTables } from "./tables.ts";

/** A shard that is a Durable Object forgets the batch after ten idle seconds. */
const REMIND_MS = 4_000;
const PAUSE_PER_VOTER_MS = 100;
const RETRY_MS_MAX = 30_000;

/** In each phase, `waiting` are the shards that have yet to do their part in it. */
type Phase =
  | { readonly name: "begin"; readonly waiting: readonly string[]; readonly uncopied: readonly string[] }
  | { readonly name: "copy"; readonly waiting: readonly string[] }
  /** Receivers take the last changes first. One that is also a source can vote only in the next phase. */
  | { readonly name: "finish"; readonly waiting: readonly string[]; readonly unvoted: readonly string[] }
  | { readonly name: "vote"; readonly waiting: readonly string[] }
  | { readonly name: "committed" }
  | { readonly name: "aborted"; readonly failedIn?: Phase["name"] };

type OpenPhase = Extract<Phase, { waiting: unknown }>;

export class BatchRun {
  readonly plan: Plan;
  readonly voters: readonly string[];
  phase: Phase;
  /** What the copy waits for, if a shard has said. */
  waitsFor: { readonly shard: string; readonly what: string } | undefined;
  readonly #context: Context;
  readonly #batch: Batch;
  readonly #receivers: readonly string[];
  readonly #basis: string;
  #begunAt = 0;

  constructor(context: Context, plan: Plan, pauseMs: number) {
    const { roster } = context;
    this.#context = context;
    this.plan = plan;
    this.voters = this.#ids((roles) => roles.voters);
    this.#receivers = this.#ids((roles) => roles.receivers);
    const id = roster.nextSequence();
    this.#batch = { ...plan.batch, id, pauseMs: pauseMs + PAUSE_PER_VOTER_MS * this.voters.length };
    this.phase = { name: "begin", waiting: this.voters, uncopied: this.#receivers };
    this.#basis = this.#currentBasis();
    roster.state.open = [...roster.state.open, this.#decision()];
    // A shard that keeps tables deletes a copy that was made in vain by itself.
    for (const receiver of this.#receivers.map((id) => roster.member(id)))
      if (!receiver.tables) receiver.leftovers = "copied";
    roster.save();
  }

  /** What the next step needs. The pause is one step, so that it never waits for another run of the alarm. */
  get calls(): number {
    const { phase, voters } = this;
    if (!("waiting" in phase)) return 0;
    if (phase.name === "finish") return phase.waiting.length + phase.unvoted.length + voters.length;
    return phase.waiting.length + (phase.name === "vote" ? voters.length : 0);
  }

  concerns(id: string): boolean {
    return this.plan.roles.some(({ from, to }) => from.includes(id) || to.includes(id));
  }

  async step(allowance: Allowance): Promise<void> {
    let { calls } = allowance;
    while ("waiting" in this.phase) {
      const { phase } = this;
      if (!this.#isWanted()) return this.#decide({ name: "aborted" }, { ...allowance, calls });
      if (phase.name === "vote" && phase.waiting.length === 0)
        return this.#decide({ name: "committed" }, { ...allowance, calls });
      const wave = phase.waiting.slice(0, calls);
      if (wave.length === 0 && phase.waiting.length > 0) return;
      calls -= wave.length;
      const done = await Promise.all(wave.map((id) => allowance.connect(() => this.#ask(phase, id))));
      if (done.includes("failed"))
        return this.#decide({ name: "aborted", failedIn: phase.name }, { ...allowance, calls });
      if (done.includes("deferred")) {
        this.phase = { name: "copy", waiting: this.#receivers };
        return;
      }
      this.phase = this.#after(
        phase,
        wave,
        wave.filter((_, i) => done[i] === "done"),
      );
      if (phase.name === "begin" || phase.name === "copy") return;
    }
  }

  #after(phase: OpenPhase, asked: readonly string[], done: readonly string[]): Phase {
    const now = this.#context.roster.now();
    const without = (ids: readonly string[], some: readonly string[]): string[] =>
      ids.filter((id) => !some.includes(id));
    const waiting = without(phase.waiting, phase.name === "finish" ? asked : done);
    const pause = { name: "finish", waiting: this.#receivers, unvoted: this.voters } as const;
    switch (phase.name) {
      case "begin":
        this.#begunAt = now;
        if (waiting.length > 0) return { ...phase, waiting };
        return phase.uncopied.length > 0 ? { name: "copy", waiting: phase.uncopied } : pause;
      case "copy":
        if (waiting.length === 0) return pause;
        if (now < this.#begunAt + REMIND_MS) return { ...phase, waiting };
        return { name: "begin", waiting: this.voters, uncopied: waiting };
      case "finish": {
        const unvoted = without(phase.unvoted, done);
        return waiting.length > 0 ? { ...phase, waiting, unvoted } : { name: "vote", waiting: unvoted };
      }
      case "vote":
        return { ...phase, waiting };
    }
  }

  async #ask({ name }: OpenPhase, id: string): Promise<"done" | "more" | "deferred" | "failed"> {
    const { roster, line } = this.#context;
    const member = roster.member(id);
    const { id: batch, pauseMs } = this.#batch;
    try {
      if (name === "begin") return await this.#begin(member).then(() => "done");
      if (name === "copy") {
        const { done, records, bytes, waitsFor } = await line.call(member, "copy", { batch });
        const { moved } = roster.state;
        if (moved) Object.assign(moved, { records: moved.records + records, bytes: moved.bytes + bytes });
        this.waitsFor = waitsFor === undefined ? undefined : { shard: id, what: waitsFor };
        return done ? "done" : "more";
      }
      const { voted, waitsFor } = await line.call(member, "prepare", { batch }, 2 * pauseMs);
      if (waitsFor !== undefined && name === "finish") {
        this.waitsFor = { shard: id, what: waitsFor };
        return "deferred";
      }
      if (!voted && name === "vote") throw new Error("a receiver did not take its last changes");
      return voted ? "done" : "more";
    } catch (error) {
      if (error instanceof Superseded) throw error;
      const isAtOdds = error instanceof Refused && ["ownership_differs", "vote_pending"].includes(error.code);
      if (isAtOdds) roster.state.needsSurvey = true;
      if (error instanceof Refused && error.code === "has_strays") member.hasStrays = true;
      member.setback = failedAgain(member.setback, messageOf(error), roster.now(), RETRY_MS_MAX);
      return "failed";
    }
  }

  async #begin(member: Member): Promise<void> {
    const { roster, line } = this.#context;
    const batch = this.#batch;
    const transfers = batch.transfers.filter((_, i) =>
      this.plan.roles[i]?.voters.includes(member.address.id),
    );
    const ids = [
      ...transfers.flatMap(({ from, to }) => [...from, ...to]),
      ...batch.pins.map(({ holder }) => holder),
    ];
    await line.call(member, "begin", {
      batch: { ...batch, transfers },
      peers: await line.peersFor(member, ids),
      dropsStrays: roster.ring.pending.some(({ abandoned }) => abandoned.includes(member.address.id)),
    });
  }

  async #decide(outcome: Exclude<Phase, OpenPhase>, { calls, connect }: Allowance): Promise<void> {
    const { plane, roster } = this.#context;
    const { state } = roster;
    // The decision exists once this is stored, and the new table is stored with it or not at all.
    const decision = plane.transaction(() => {
      const decision = this.#decision(outcome.name === "committed" ? this.#makeLive() : undefined);
      state.open = state.open.filter(({ batch }) => batch !== decision.batch);
      state.decisions = [...state.decisions, decision];
      roster.save();
      return decision;
    });
    const told = this.voters.map((id) => roster.member(id)).filter(({ contact }) => contact?.isVetted);
    const isReceiver = ({ address }: Member): boolean => this.#receivers.includes(address.id);
    // A commit waits for a database's disk, and its pause need not wait for two in turn.
    const waves = keepsTables(roster)
      ? [told]
      : [told.filter(isReceiver), told.filter((member) => !isReceiver(member))];
    for (const wave of told.length <= calls ? waves : []) {
      await Promise.all(
        wave.map((member) =>
          connect(() => attempt(this.#context, member, () => announce(this.#context, member, decision))),
        ),
      );
    }
    this.phase = outcome;
  }

  /** Returns the version that it makes. */
  #makeLive(): number {
    const { roster, changes } = this.#context;
    const { ring } = roster;
    const { transfers } = this.#batch;
    for (const id of this.voters) {
      const member = roster.member(id);
      const hasLeft = transfers.some(({ from, to }) => from.includes(id) && !to.includes(id));
      member.setback = undefined;
      if (hasLeft) member.leftovers ??= "handed over";
    }
    for (const id of this.#ids((roles) => roles.absent)) {
      const member = roster.member(id);
      // Also one that is behind already, since an enrolment on its way to it is now out of date.
      if (["current", "unsurveyed", "behind"].includes(member.stage.name)) member.stage = { name: "behind" };
    }
    if (this.plan.effect === "all") return changes.make(complete(ring, requireStaged(ring)), AUTHOR);
    const spans = transfers.flatMap(({ spans, to }) => spans.map((span) => ({ ...span, to: [...to] })));
    const part =
      this.plan.effect === "pins" ? { keys: spans.flatMap(({ key }) => key ?? []) } : { ranges: spans };
    return changes.make(advance(ring, part), AUTHOR);
  }

  #decision(version?: number): Decision {
    const { id: batch, transfers } = this.#batch;
    const abort = { batch, receivers: this.#receivers, unacknowledged: this.voters, handedOver: [] };
    if (version === undefined) return abort;
    const handedOver = transfers.flatMap(({ spans, sources: [shard], to: [to, ...others] }) =>
      shard !== undefined && to !== undefined && shard !== to && others.length === 0
        ? { shard, to, spans }
        : [],
    );
    return {
      ...abort,
      commit: { version, policy: policyOf(this.#context.roster.ring.layout.spec) },
      handedOver,
    };
  }

  /** The operator may have aborted the change or altered its rules, and a voter may have come back with another disk. */
  #isWanted(): boolean {
    const { roster } = this.#context;
    return !roster.state.needsSurvey && this.#basis === this.#currentBasis();
  }

  #currentBasis(): string {
    const { roster } = this.#context;
    const { ring } = roster;
    const { writes, replicas, handoff } = ring.layout.spec;
    const voters = this.voters.map((id) => {
      const { stage, instance, leftAt, address } = roster.member(id);
      return [stage.name, instance, leftAt, address];
    });
    const keys = this.plan.batch.transfers.flatMap(({ spans }) => spans.flatMap(({ key }) => key ?? []));
    const wanted = keys.map((key) => keyMovesOf(ring).get(key)?.to);
    return JSON.stringify([handoff, writes, replicas, pendingLayout(ring)?.version, voters, wanted]);
  }

  #ids(role: (roles: Roles) => readonly string[]): string[] {
    return [...new Set(this.plan.roles.flatMap(role))];
  }
}
