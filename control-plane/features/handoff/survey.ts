// A control plane that may know less than the shards first asks them what they hold.
import { type Batch, rangesOf, type Tenure } from "../../../protocol/handoff.ts";
import type { ShardAddress } from "../../../ring/build/addresses.ts";
import { firstNot } from "../../../ring/search.ts";
import { announce, attempt } from "./chores.ts";
import type { Allowance, Context } from "./context.ts";
import { accept, type Heard, hear } from "./greeting.ts";
import { holdingsOf } from "./holdings.ts";
import { type Decision, type Member, newMember, owedTo } from "./state.ts";
import { type Testimony, takeOverAddresses, takeOverOwnership } from "./takeover.ts";
import { FOREIGN, holdsItsShare, OUTDATED } from "./vetting.ts";

/** The most that one task makes. */
const TASK_CALLS = 3;

type Answer = Heard & Pick<Testimony, "news" | "holdsItsShare" | "version">;

/** In memory only. After a restart it begins again. */
export class Survey {
  readonly #context: Context;
  readonly #tasks: (() => Promise<void>)[];
  readonly #answers = new Map<Member, Answer>();
  /** Shards that only their peers have named. */
  readonly #heardOf = new Set<Member>();
  readonly #moved: ShardAddress[] = [];
  #hasDecided = false;

  constructor(context: Context) {
    this.#context = context;
    this.#tasks = Array.from(context.roster.state.members.values(), (member) => () => this.#ask(member));
  }

  /** False once it has ended, or must be made anew because the ring has changed. */
  async step({ calls, connect }: Allowance): Promise<boolean> {
    const context = this.#context;
    await Promise.all(this.#tasks.splice(0, Math.floor(calls / TASK_CALLS)).map((task) => connect(task)));
    if (this.#tasks.length === 0 && !this.#hasDecided) this.#decideVotes();
    if (this.#tasks.length > 0) return true;
    if (context.roster.isDeleted) return false;
    // One that has yet to hear a decision does not know what it holds.
    for (const [member, { greeting }] of this.#answers) {
      if (greeting.vote && owedTo(context.roster.state, member.address.id)) this.#answers.delete(member);
    }
    context.plane.transaction(() => {
      const hasChanged =
        takeOverAddresses(context, this.#moved) || takeOverOwnership(context, this.#testimonies());
      if (!hasChanged) this.#conclude();
      context.roster.save();
    });
    return false;
  }

  async #ask(member: Member): Promise<void> {
    const { roster, line } = this.#context;
    const { id } = member.address;
    this.#answers.delete(member);
    const heard = await hear(roster, line, member, true);
    if (!heard) return;
    const { tenures = [], peers, movedTo, ...rest } = heard.greeting;
    // Another shard's disk knows only where that shard went.
    const hasMoved = movedTo !== undefined && heard.damage !== FOREIGN;
    if (hasMoved && !member.isRetiring && member.leftAt === undefined) {
      const address = { ...member.address, url: movedTo };
      const arrived = await line.hello(address, {}).catch(() => undefined);
      // A disk that is still being filled has never served, so the old one is whole.
      if (arrived?.barred === "recovering") member.isRetiring = true;
      else this.#moved.push(address);
    }
    for (const peer of heard.damage === undefined ? peers : []) {
      if (roster.state.members.has(peer.id)) continue;
      const other = { ...newMember(peer, "unsurveyed"), leftAt: roster.now() };
      roster.state.members.set(peer.id, other);
      this.#heardOf.add(other);
      this.#tasks.push(() => this.#ask(other));
    }
    const { layout } = roster.ring;
    const groups = new Map(
      holdingsOf(layout, id).groups.map(({ holders, ranges }) => [`${holders}`, rangesOf(ranges)]),
    );
    // What an enrolment gave, and the table still says, is no news. That is most of a large ring.
    const isNews = ({ key, batch, holders, start, end }: Tenure): boolean => {
      const ranges = groups.get(`${holders}`) ?? [];
      const isInTable = (ranges[firstNot(ranges, (range) => range.end < end)]?.start ?? Infinity) <= start;
      return key !== undefined || batch !== undefined || !isInTable;
    };
    this.#answers.set(member, {
      damage: heard.damage,
      greeting: { ...rest, peers },
      news: tenures.filter(isNews),
      holdsItsShare: holdsItsShare(layout, id, tenures),
      version: tenures.reduce((latest, { version }) => Math.max(latest, version), rest.version ?? 0),
    });
  }

  /** A vote whose decision was lost: committed if any shard has committed it, aborted if none can have. */
  #decideVotes(): void {
    const context = this.#context;
    const { roster } = context;
    const { state } = roster;
    this.#hasDecided = true;
    const voting = [...this.#answers].filter(
      ([, { damage, greeting }]) => greeting.vote && damage === undefined,
    );
    for (const [member, answer] of voting) {
      const { id } = member.address;
      const { vote } = answer.greeting;
      if (!vote || (member.stage.name === "joining" && !state.isNew)) continue;
      const known = state.decisions.find(({ batch }) => batch === vote.id);
      const commit = known?.commit ?? this.#commitOf(vote.id);
      // One that the control plane had stored can be contradicted only by a shard that has committed.
      const isOpen = !commit && !known && partnersIn(vote).some((other) => this.#isUnheard(other));
      if (isOpen) continue;
      const unacknowledged = [...new Set([...(known?.unacknowledged ?? []), id])];
      const decision: Decision = {
        receivers: [],
        handedOver: [],
        ...known,
        batch: vote.id,
        commit,
        unacknowledged,
      };
      state.decisions = [...state.decisions.filter((other) => other !== known), decision];
      this.#tasks.push(async () => {
        member.instance = answer.greeting.instance;
        const latest = state.decisions.find(({ batch }) => batch === vote.id);
        if (latest) await attempt(context, member, () => announce(context, member, latest));
        await this.#ask(member);
      });
    }
    if (this.#tasks.length > 0) roster.save();
  }

  #commitOf(batch: number): Decision["commit"] {
    for (const { news, greeting } of this.#answers.values()) {
      const tenure = news.find((each) => each.batch === batch);
      if (tenure && greeting.policy) return { version: tenure.version, policy: greeting.policy };
    }
    return undefined;
  }

  #isUnheard(id: string): boolean {
    const member = this.#context.roster.state.members.get(id);
    return member !== undefined && member.oustedAt === undefined && !this.#answers.has(member);
  }

  /** Those whose word on ownership counts. */
  #testimonies(): Testimony[] {
    const { state, versionAtStart } = this.#context.roster;
    return [...this.#answers].flatMap(([{ address, stage }, { damage, greeting, ...answer }]) => {
      const { policy, barred } = greeting;
      const isTrusted =
        stage.name === "current" ||
        stage.name === "unsurveyed" ||
        (stage.name === "joining" && (state.isNew || answer.version > versionAtStart));
      const isSound = damage === undefined && (barred === undefined || barred === "retired");
      return isTrusted && isSound && policy ? { shard: address.id, policy, ...answer } : [];
    });
  }

  #conclude(): void {
    const { roster } = this.#context;
    const { state } = roster;
    const votes = [...this.#answers.values()].flatMap(
      ({ greeting, damage }) => (!damage && greeting.vote) || [],
    );
    const partners = new Set(votes.flatMap(partnersIn));
    for (const [id, member] of state.members) {
      if (this.#answers.has(member)) continue;
      const matters = (member.leftAt === undefined || partners.has(id)) && member.oustedAt === undefined;
      if (matters && member.stage.name === "current") member.stage = { name: "unsurveyed" };
      if (!matters && this.#heardOf.has(member)) state.members.delete(id);
      else if (!matters && member.stage.name === "unsurveyed") member.stage = { name: "behind" };
    }
    const isCertain = [...state.members.values()].every(
      (member) => member.stage.name !== "unsurveyed" || this.#answers.has(member),
    );
    for (const [member, answer] of this.#answers) {
      const { damage, greeting } = answer;
      const wasHolding = member.stage.name === "current" || member.stage.name === "unsurveyed";
      const lacksShare = wasHolding && !answer.holdsItsShare && !greeting.vote;
      // With every holder heard, the table is the truth, and a shard that disagrees with it missed a commit.
      if (wasHolding) member.stage = { name: isCertain ? "behind" : "current" };
      accept(roster, member, { greeting, damage: damage ?? (lacksShare ? OUTDATED : undefined) });
      this.#recall(answer);
    }
    state.needsSurvey = false;
  }

  /** What the shards remember of tombstones. */
  #recall({ greeting: { keepsTombstones, floor, expiredBelow }, damage }: Answer): void {
    const { roster } = this.#context;
    if (!keepsTombstones || damage !== undefined) return;
    const known = roster.state.expiry;
    const higher = (one?: string, other?: string): string | undefined =>
      (one ?? "") > (other ?? "") ? one : other;
    roster.state.expiry = {
      dueAt: known?.dueAt ?? roster.now(),
      floor: higher(known?.floor, floor),
      expiredBelow: higher(known?.expiredBelow, expiredBelow),
    };
  }
}

function partnersIn({ transfers }: Batch): string[] {
  return transfers.flatMap(({ sources, receivers }) => [...sources, ...receivers]);
}
