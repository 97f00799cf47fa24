// A control plane that is new to a ring, or was restored, first asks the shards what they hold.
import type { Batch, Greeting, Tenure } from "../../../protocol/handoff.ts";
import { firstNot } from "../../../ring/search.ts";
import type { Shard } from "../../../ring/spec.ts";
import type { Desk } from "./desk.ts";
import { markBehind, review } from "./enrolment.ts";
import { holdersAt, holdingsOf } from "./holdings.ts";
import { type Report, takeOver } from "./takeover.ts";

/** In memory only. After a restart it begins again. */
export class Survey {
  private readonly desk: Desk;
  /** The members, and every shard that one of those asked has heard of. */
  private readonly shards: Map<string, Shard>;
  private readonly unasked: Shard[];
  private readonly answered = new Set<string>();
  private readonly reports: Report[] = [];
  private readonly votes = new Map<Shard, Batch>();

  constructor(desk: Desk) {
    this.desk = desk;
    this.shards = new Map(desk.members);
    this.unasked = [...this.shards.values()];
  }

  /** False once it has ended, or must be made anew. */
  async step(): Promise<boolean> {
    const { desk } = this;
    const hashing = await desk.hashing();
    await desk.withEach(this.unasked.splice(0, desk.calls), async (shard) => {
      const greeting = await desk.call(shard, "hello", { tenures: true });
      // One that has yet to hear a decision does not know what it holds.
      if (desk.state.decisions.some(({ unacknowledged }) => unacknowledged.some(({ id }) => id === shard.id)))
        return;
      this.answered.add(shard.id);
      desk.state.sequence = Math.max(desk.state.sequence, greeting.sequence);
      if (greeting.vote) this.votes.set(shard, greeting.vote);
      if (greeting.hashing === hashing) this.note(shard, greeting);
    });
    if (this.unasked.length > 0) return true;
    desk.plane.transaction(() => {
      if (!this.decideVotes()) this.conclude();
      desk.save();
    });
    return false;
  }

  private note(shard: Shard, { peers, policy, tenures = [] }: Greeting): void {
    const { layout } = this.desk.ring;
    for (const { id, url } of peers) {
      if (this.shards.has(id)) continue;
      this.shards.set(id, { id, url, weight: 1 });
      this.unasked.push(this.shards.get(id)!);
    }
    // What an enrolment gave, and the table still says, is no news. That is most of a large ring.
    const { groups } = holdingsOf(layout, shard.id);
    const isNews = ({ key, batch, holders, start, end }: Tenure): boolean =>
      key !== undefined ||
      batch !== undefined ||
      !groups.some((group) => `${group.holders}` === `${holders}` && covers(group.ranges, start, end));
    const isBehind = this.desk.state.behind.some(({ id }) => id === shard.id);
    // Its word counts on what it holds, and on what the table wrongly says it holds.
    const isWitness = ({ holders, start }: Tenure): boolean =>
      holders.includes(shard.id) || holdersAt(layout, start).includes(shard.id);
    // Not so a note of what it was about to copy, or of what it lost without a vote.
    const isWhole = ({ key, holders, version }: Tenure): boolean =>
      version > 0 && holders.length === (key === undefined ? policy!.replicas : 1);
    if (isBehind) return;
    const news = tenures.filter((tenure) => isWhole(tenure) && isNews(tenure));
    this.reports.push({
      shard: shard.id,
      policy: policy!,
      tenures: news.filter(isWitness),
      batches: batchesIn(news),
    });
  }

  /** A vote whose decision was lost: committed if any shard has committed it, aborted if none can have. */
  private decideVotes(): boolean {
    const { state } = this.desk;
    const owed = state.decisions.length;
    for (const batch of new Set(Array.from(this.votes.values(), ({ id }) => id))) {
      if (state.decisions.some((decision) => decision.batch === batch)) continue;
      const votes = [...this.votes].filter(([, { id }]) => id === batch);
      const partners = partnersIn(votes.map(([, vote]) => vote));
      const report = this.reports.find(({ batches }) => batches.has(batch));
      if (!report && !partners.every((id) => this.answered.has(id))) continue;
      const commit = report && { version: report.batches.get(batch)!, policy: report.policy };
      state.decisions.push({
        batch,
        commit,
        receivers: [],
        unacknowledged: votes.map(([shard]) => shard),
        sweeps: [],
      });
    }
    return state.decisions.length > owed;
  }

  private conclude(): void {
    const { desk } = this;
    const { state } = desk;
    if (this.reports.length > 0) takeOver(desk, this.reports, this.shards);
    review(desk);
    const enrolled = new Set(this.reports.map(({ shard }) => shard));
    state.needsSurvey = false;
    state.unsurveyed = [...new Set([...desk.members.keys(), ...partnersIn([...this.votes.values()])])]
      .filter((id) => !this.answered.has(id))
      .flatMap((id) => this.shards.get(id) ?? []);
    state.fresh = state.fresh.filter((id) => !enrolled.has(id));
    // With every holder heard, the table is the truth, and a shard that disagrees with it missed a commit.
    const isCertain = state.unsurveyed.length === 0 && this.votes.size === 0;
    for (const id of isCertain ? enrolled : []) markBehind(desk, this.shards.get(id)!);
  }
}

function partnersIn(votes: readonly Batch[]): string[] {
  return votes.flatMap(({ transfers }) =>
    transfers.flatMap(({ sources, receivers }) => [...sources, ...receivers]),
  );
}

function batchesIn(tenures: readonly Tenure[]): Map<number, number> {
  return new Map(tenures.flatMap(({ batch, version }) => (batch === undefined ? [] : [[batch, version]])));
}

function covers(bounds: readonly number[], start: number, end: number): boolean {
  const index = firstNot(bounds, (bound) => bound < end) | 1;
  return index < bounds.length && bounds[index - 1]! <= start;
}
