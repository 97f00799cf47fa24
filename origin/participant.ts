// A shard's side of two-phase commit, and of enrolment. Its calls take turns.
import {
  type Batch,
  type ControlCalls,
  type Directory,
  type Enrolment,
  type Greeting,
  HASH_MAX,
  type Position,
} from "../protocol/handoff.ts";
import { committed, enrolled, expecting } from "./ownership.ts";
import { conflict } from "./refusal.ts";
import { type Place, Scope } from "./scope.ts";
import { Session, scopeOf } from "./session.ts";
import type { Shard } from "./shard.ts";
import { positionOf } from "./storage.ts";

const SWEEP_RECORDS = 4_096;

type Body<Name extends keyof ControlCalls> = ControlCalls[Name][0];

export class Participant {
  private readonly shard: Shard;
  private current: Session | undefined;
  private voted: { readonly batch: Batch; readonly scope: Scope } | undefined;

  constructor(shard: Shard) {
    this.shard = shard;
  }

  /** The open batch, if this shard has not given it up. */
  get session(): Session | undefined {
    return this.current?.state === "ended" ? undefined : this.current;
  }

  sessionOf(batch: number): Session {
    const { session } = this;
    if (session?.batch.id === batch) return session;
    throw conflict("batch_ended", `shard ${this.shard.id} has given up this batch, or restarted`);
  }

  /** Whether requests for the key must wait for a decision. */
  isFrozen(place: Place): boolean {
    const { session } = this;
    if (session && session.state !== "open") return session.scope.has(place);
    const { vote } = this.shard.ledger;
    if (vote && this.voted?.batch !== vote) this.voted = { batch: vote, scope: scopeOf(vote) };
    return vote !== undefined && this.voted!.scope.has(place);
  }

  hello({ tenures }: Body<"hello">): Greeting {
    const { ledger } = this.shard;
    const { sequence, enrolled, directory } = ledger.profile;
    const greeting = {
      sequence: Math.max(sequence, directory?.sequence ?? 0),
      peers: [...ledger.peers.values()].map(({ id, url }) => ({ id, url })),
      vote: ledger.vote,
    };
    if (!enrolled || directory?.releasedAt !== undefined) return greeting;
    const known = tenures ? [...ledger.ranges(), ...ledger.pins.values()] : undefined;
    return { ...greeting, hashing: enrolled.hashing, policy: directory?.policy, tenures: known };
  }

  async enrol(enrolment: Enrolment): Promise<void> {
    const { id, ledger, storage } = this.shard;
    const { peers, ...directory } = enrolment.directory;
    const { hashing, recovering } = enrolment;
    const { sequence } = directory;
    const before = ledger.profile;
    this.checkFree(sequence);
    const isSameRing = before.enrolled?.hashing === hashing;
    if (before.enrolled && !isSameRing && (await storage.scan(0, HASH_MAX, undefined, 1)).length > 0) {
      throw conflict(
        "other_ring",
        `shard ${id} has records of a ring with another hash or seed; empty it, or delete this ring and roll back to the old one`,
      );
    }
    this.current?.end();
    const barred = recovering || before.barred === "recovering" ? "recovering" : undefined;
    await ledger.update({
      ...enrolled(ledger, id, enrolment, isSameRing && before.directory?.releasedAt === undefined),
      profile: { sequence, enrolled: { sequence, hashing }, directory, barred },
      peers,
    });
    this.shard.ownershipChanged();
  }

  async meet({ peers, ...directory }: Directory): Promise<void> {
    const { ledger } = this.shard;
    if (directory.sequence < (ledger.profile.directory?.sequence ?? 0)) return;
    await ledger.update({ profile: { directory }, peers });
    this.shard.gate.wake();
  }

  async begin({ batch, peers }: Body<"begin">): Promise<void> {
    if (this.session?.batch.id === batch.id) return;
    const { id, ledger } = this.shard;
    this.shard.checkInService();
    // Also refuses this same batch after a restart, when the changes made meanwhile are forgotten.
    this.checkFree(batch.id);
    for (const { spans, from } of batch.transfers) {
      const isExpected = (holders: readonly string[]): boolean =>
        from.includes(id) ? from.every((holder) => holders.includes(holder)) : !holders.includes(id);
      if (
        !spans.every((span) => ledger.tenuresIn(span).every((tenure) => isExpected(tenure?.holders ?? [])))
      ) {
        throw conflict("ownership_differs", `shard ${id} knows of other holders than ${from.join(", ")}`);
      }
    }
    this.current?.end();
    await ledger.update({ ...expecting(ledger, id, batch), profile: { sequence: batch.id }, peers });
    this.current = new Session(this.shard, batch);
  }

  async prepare({ batch }: Body<"prepare">): Promise<{ voted: boolean }> {
    const { ledger } = this.shard;
    if (ledger.vote?.id === batch) return { voted: true };
    const session = this.sessionOf(batch);
    try {
      if (!(await session.prepare())) return { voted: false };
    } catch (error) {
      session.end();
      throw error;
    }
    await ledger.update({ vote: session.batch });
    return { voted: true };
  }

  async commit({ batch, version, policy }: Body<"commit">): Promise<void> {
    const { id, ledger } = this.shard;
    const { vote, profile } = ledger;
    if (vote?.id !== batch) return;
    await ledger.update({
      ...committed(ledger, id, vote, version),
      profile: { directory: { ...profile.directory!, policy } },
      vote: null,
    });
    this.current?.end();
    this.shard.ownershipChanged();
  }

  async abort({ batch }: Body<"abort">): Promise<void> {
    const { ledger, gate } = this.shard;
    if (batch < ledger.profile.sequence || (ledger.vote && ledger.vote.id !== batch)) return;
    // Written even with no vote in memory: one whose saving seemed to fail may be on disk.
    await ledger.update({ profile: { sequence: batch }, vote: null });
    this.current?.end();
    gate.wake();
  }

  /** Removes records that the shard neither holds nor is receiving, so a late or repeated call does no harm. */
  async sweep({ spans, after }: Body<"sweep">): Promise<{ next?: Position }> {
    const { shard } = this;
    const { enrolled, directory } = shard.ledger.profile;
    if (!enrolled || directory?.releasedAt !== undefined) return {};
    let seen = 0;
    for await (const page of new Scope(spans).pages(shard.storage, { after }, true)) {
      const dead = page.filter((record) => !this.needs(record));
      if (dead.length > 0) await shard.storage.remove(dead.map(positionOf));
      seen += page.length;
      if (seen >= SWEEP_RECORDS) return { next: positionOf(page.at(-1)!) };
    }
    return {};
  }

  needs(place: Place): boolean {
    return this.shard.holds(place) || this.session?.scope.has(place) || this.isFrozen(place);
  }

  private checkFree(sequence: number): void {
    const { id, ledger } = this.shard;
    if (ledger.vote)
      throw conflict("vote_pending", `shard ${id} awaits the decision on batch ${ledger.vote.id}`);
    if (sequence <= ledger.profile.sequence)
      throw conflict("out_of_date", `shard ${id} has had a later call`);
  }
}
