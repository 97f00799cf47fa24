// One shard's part in one batch, up to its vote. None of it is durable: a restart makes the vote a no.
import { type Batch, type Position, parseJson, type Transfer } from "../protocol/handoff.ts";
import { ChangeLog, type Changes } from "./change-log.ts";
import { type Reconciliation, reconcile, reconcileStep } from "./reconcile.ts";
import { conflict } from "./refusal.ts";
import { Scope } from "./scope.ts";
import type { Shard } from "./shard.ts";

/** How long running requests get to finish. */
const DRAIN_MS = 1_000;
/** So few changes are left to the pause. */
const CAUGHT_UP_CHANGES = 32;
/** Enough to read a full change log. Writes that outrun that many rounds are left to the pause too. */
const CATCH_UP_ROUNDS_MAX = 200;

/** A receiver's progress with one source. */
interface Feed {
  readonly source: string;
  readonly scope: Scope;
  after?: Position;
  stage: "copying" | "catching up" | "caught up" | "agreed";
  rounds: number;
  /** How many changes the last round took. */
  lag: number;
  seen: number;
}

export function scopeOf(batch: Batch, concerns: (transfer: Transfer) => boolean = () => true): Scope {
  const pinned = new Set(batch.pins.map(({ key }) => key));
  return new Scope(
    batch.transfers.filter(concerns).flatMap(({ spans }) => spans),
    (key) => pinned.has(key),
  );
}

export class Session {
  readonly batch: Batch;
  readonly scope: Scope;
  /** What each receiver may read from this shard. */
  readonly readers: ReadonlyMap<string, Scope>;
  state: "open" | "frozen" | "voting" | "ended" = "open";
  private readonly shard: Shard;
  private readonly feeds: readonly Feed[];
  private readonly log = new ChangeLog();
  private readonly agreed = new Set<string>();
  private thaw: ReturnType<typeof setTimeout> | undefined;

  constructor(shard: Shard, batch: Batch) {
    this.shard = shard;
    this.batch = batch;
    this.scope = scopeOf(batch);
    this.readers = this.partners("sources", "receivers");
    this.feeds = [...this.partners("receivers", "sources")].map(
      ([source, scope]): Feed => ({ source, scope, stage: "copying", rounds: 0, lag: Infinity, seen: 0 }),
    );
    shard.gate.onLeave = (visit) => {
      if (this.scope.has(visit)) this.log.add(visit);
    };
  }

  end(): void {
    if (this.state === "ended") return;
    this.state = "ended";
    clearTimeout(this.thaw);
    this.shard.gate.onLeave = undefined;
    this.shard.gate.wake();
  }

  /** As a receiver: a bounded part of the copy, while the sources go on serving. */
  async copy(): Promise<{ done: boolean; bytes: number }> {
    const feed = this.feeds.find(isUnderWay);
    let bytes = 0;
    if (feed?.stage === "copying") {
      const step = await reconcileStep(this.task(feed, feed.scope), feed.after);
      [feed.after, bytes] = [step.next, step.bytes];
      if (!step.next) feed.stage = "catching up";
    }
    if (feed?.stage === "catching up") {
      const { spans, seen, more } = await this.changesAt(feed, false);
      if (spans.length > 0) bytes += await reconcile(this.task(feed, new Scope(spans)));
      const isGaining = more || spans.length < feed.lag;
      [feed.seen, feed.lag] = [seen, spans.length];
      if (spans.length <= CAUGHT_UP_CHANGES || !isGaining || ++feed.rounds >= CATCH_UP_ROUNDS_MAX)
        feed.stage = "caught up";
    }
    return { done: !this.feeds.some(isUnderWay), bytes };
  }

  /** True if this shard can vote yes, and then only the decision ends the freeze. False while a receiver has yet to agree. */
  async prepare(): Promise<boolean> {
    if (this.feeds.some(isUnderWay)) throw conflict("not_copied", "the copy has not ended");
    await this.freeze();
    await this.finishFeeds();
    this.checkAlive();
    if (this.agreed.size < this.readers.size) return false;
    clearTimeout(this.thaw);
    this.state = "voting";
    return true;
  }

  /** As a source. With `final`, no change follows those that this lists. */
  async changes(receiver: string, seen: number, final: boolean): Promise<Changes> {
    if (final) await this.freeze();
    this.checkAlive();
    return this.log.since(seen, this.readerScope(receiver));
  }

  /** As a source: the receiver has stored, and read back, every change up to `seen`. */
  agree(receiver: string, seen: number): void {
    this.checkAlive();
    const isStill = this.state !== "open" && this.shard.gate.isIdle(this.scope);
    if (!isStill || this.log.since(seen, this.readerScope(receiver)).spans.length > 0) {
      throw conflict("not_agreed", `${receiver} lacks some changes`);
    }
    this.agreed.add(receiver);
  }

  private async finishFeeds(): Promise<void> {
    // All are awaited, so that none still writes once this call has given up its turn.
    const results = await Promise.allSettled(this.feeds.map((feed) => this.finish(feed)));
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  private async finish(feed: Feed): Promise<void> {
    if (feed.stage === "agreed") return;
    for (let more = true; more; ) {
      const changes = await this.changesAt(feed, true);
      if (changes.spans.length > 0) {
        const task = this.task(feed, new Scope(changes.spans));
        await reconcile(task);
        await reconcile({ ...task, dryRun: true, found: disagree });
      }
      [feed.seen, more] = [changes.seen, changes.more];
    }
    await this.shard.call(
      feed.source,
      "agree",
      { batch: this.batch.id, seen: feed.seen },
      this.batch.pauseMs,
    );
    feed.stage = "agreed";
  }

  private async freeze(): Promise<void> {
    if (this.state === "open") {
      this.state = "frozen";
      this.thaw = setTimeout(() => this.end(), this.batch.pauseMs);
    }
    const { gate } = this.shard;
    if (!(await gate.until(() => gate.isIdle(this.scope), DRAIN_MS))) {
      this.end();
      throw conflict("busy", `a request at ${this.shard.id} ran for over ${DRAIN_MS} ms`);
    }
    this.checkAlive();
  }

  private checkAlive(): void {
    if (this.state === "ended" || this.log.overflowed) {
      throw conflict("batch_ended", `shard ${this.shard.id} has given up this batch`);
    }
  }

  private async changesAt({ source, seen }: Feed, final: boolean): Promise<Changes> {
    return parseJson(
      await this.shard.call(source, "changes", { batch: this.batch.id, seen, final }, this.batch.pauseMs),
    );
  }

  private task({ source }: Feed, scope: Scope): Reconciliation {
    return {
      storage: this.shard.storage,
      scope,
      mode: this.batch.merges ? "merge" : "mirror",
      ask: (name, body) => this.shard.call(source, name, body),
    };
  }

  private readerScope(receiver: string): Scope {
    const scope = this.readers.get(receiver);
    if (!scope) throw conflict("not_a_receiver", `${receiver} copies nothing from ${this.shard.id}`);
    return scope;
  }

  /** The shards in the `other` role wherever this one is in `own`, and the spans that it shares with each. */
  private partners(own: "sources" | "receivers", other: "sources" | "receivers"): Map<string, Scope> {
    const { batch, shard } = this;
    const mine = (transfer: Transfer): boolean => transfer[own].includes(shard.id);
    const ids = new Set(batch.transfers.filter(mine).flatMap((transfer) => transfer[other]));
    ids.delete(shard.id);
    return new Map([...ids].map((id) => [id, scopeOf(batch, (one) => mine(one) && one[other].includes(id))]));
  }
}

function isUnderWay({ stage }: Feed): boolean {
  return stage === "copying" || stage === "catching up";
}

function disagree(): never {
  throw conflict("not_agreed", "a record read back differs from the one that was stored");
}
