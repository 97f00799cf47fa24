// A shard's part in a batch as the one that copies.
import { parseMessage } from "../../protocol/call.ts";
import type { AnswerOf, Batch, Position, Span, Transfer } from "../../protocol/handoff.ts";
import type { RecordShard } from "../record-shard.ts";
import { conflict } from "../refusal.ts";
import { Scope } from "../scope.ts";
import { partnersOf, scopeOf } from "./batch.ts";
import { CHANGES_MAX, type Changes, changes } from "./change-log.ts";
import { type Mode, type Reconciliation, reconcile, reconcileStep, type Taken } from "./reconcile.ts";

/** So few changes are left to the pause. */
const CAUGHT_UP_CHANGES = 32;
/** Pages of changes read in one call, which bounds its time. */
const STEP_PAGES = 20;

/** One reading of some spans from one source, which may take many steps. */
interface Pass {
  readonly source: string;
  readonly scope: Scope;
  readonly mode: Mode;
  after?: Position;
}

/** How far the receiver has followed one source's changes. */
interface Feed {
  readonly source: string;
  readonly scope: Scope;
  seen: number;
  /** Changes that name no record. A key may be large, so these wait for a pass of their own. */
  unread: Map<string, Span> | "all";
}

export class Receiver {
  isCopied: boolean;
  readonly #shard: RecordShard;
  readonly #batch: Batch;
  readonly #mode: Mode;
  readonly #feeds: readonly Feed[];
  readonly #passes: Pass[];
  /** How many changes the last round of catching up found. */
  #lag = Infinity;
  #isAgreed = false;
  #taken: Taken = { records: 0, bytes: 0 };

  constructor(shard: RecordShard, batch: Batch) {
    this.#shard = shard;
    this.#batch = batch;
    this.#mode = batch.merges ? "merge" : "mirror";
    const sources = [...partnersOf(batch, shard.id, "receivers")];
    this.#feeds = sources.map(([source, scope]) => ({ source, scope, seen: 0, unread: new Map() }));
    this.#passes = firstPasses(batch, shard.id, this.#mode);
    this.isCopied = sources.length === 0;
  }

  /** A bounded part of the copy, while the sources go on serving. */
  async copy(): Promise<AnswerOf<"copy">> {
    this.#taken = { records: 0, bytes: 0 };
    const [pass] = this.#passes;
    if (pass) {
      const step = await reconcileStep(this.#task(pass), pass.after);
      this.#count(step);
      pass.after = step.next;
      if (!step.next) this.#passes.shift();
    }
    // Also during a long copy, so that the sources' logs stay short.
    const stage = this.#passes.length > 0 ? "copying" : "closing";
    let lag = 0;
    let waitsFor: string | undefined;
    for (const feed of this.#feeds) {
      const { count, slowWriteMs } = await this.#follow(feed, stage);
      lag += count + (feed.unread === "all" ? CHANGES_MAX : feed.unread.size);
      if (slowWriteMs !== undefined)
        waitsFor = `a write that has run for ${Math.round(slowWriteMs / 1000)} s at shard ${feed.source}`;
    }
    if (stage === "closing") {
      // Where writes outrun the copy, only the pause can end it.
      const isNear = lag <= CAUGHT_UP_CHANGES || lag >= this.#lag;
      this.#lag = lag;
      this.isCopied = isNear && waitsFor === undefined;
      if (!isNear) this.#passes.push(...this.#feeds.flatMap((feed) => this.#passFor(feed) ?? []));
    }
    return { done: this.isCopied, ...this.#taken, waitsFor };
  }

  /** Takes the last changes from the frozen sources, reads them back, and tells each source so. */
  async finish(): Promise<void> {
    if (!this.isCopied) throw conflict("not_copied", "the copy has not ended");
    if (this.#isAgreed) return;
    // All are awaited, so that none still writes once this call has given up its turn.
    const results = await Promise.allSettled(this.#feeds.map((feed) => this.#finishFeed(feed)));
    for (const result of results) if (result.status === "rejected") throw result.reason;
    this.#isAgreed = true;
  }

  async #finishFeed(feed: Feed): Promise<void> {
    while ((await this.#follow(feed, "final")).more);
    const pass = this.#passFor(feed);
    if (pass) await this.#take(pass, true);
    await this.#ask(feed, "agree");
  }

  async #follow(
    feed: Feed,
    stage: "copying" | "closing" | "final",
  ): Promise<Pick<Changes, "more" | "slowWriteMs"> & { count: number }> {
    for (let pages = 1, count = 0; ; pages++) {
      const page = parseMessage(changes, await this.#ask(feed, "changes", stage));
      const records = page.spans.filter(({ id }) => id !== undefined);
      if (records.length > 0) {
        await this.#take(
          { source: feed.source, scope: new Scope(records), mode: this.#mode },
          stage === "final",
        );
      }
      noteUnread(feed, page);
      feed.seen = page.seen;
      count += records.length;
      if (!page.more || pages === STEP_PAGES) return { ...page, count };
    }
  }

  #passFor(feed: Feed): Pass | undefined {
    const { source, unread } = feed;
    feed.unread = new Map();
    if (unread !== "all" && unread.size === 0) return undefined;
    return {
      source,
      scope: unread === "all" ? feed.scope : new Scope([...unread.values()]),
      mode: this.#mode,
    };
  }

  async #take(pass: Pass, readsBack: boolean): Promise<void> {
    const task = this.#task(pass);
    this.#count(await reconcile(task));
    if (readsBack) await reconcile({ ...task, dryRun: true, found: disagree });
  }

  #task({ source, scope, mode }: Pass): Reconciliation {
    const { storage, peers } = this.#shard;
    return { storage, scope, mode, ask: (name, body) => peers.call(source, name, body) };
  }

  #ask({ source, seen }: Feed, name: "changes" | "agree", stage?: string): Promise<Uint8Array> {
    const { id: batch, pauseMs: timeoutMs } = this.#batch;
    return this.#shard.peers.call(source, name, { batch, seen, stage }, { timeoutMs });
  }

  #count({ records, bytes }: Taken): void {
    this.#taken = { records: this.#taken.records + records, bytes: this.#taken.bytes + bytes };
  }
}

/**
 * Whatever a newcomer still has from an earlier time may have been deleted since, and its tombstone expired.
 * So it mirrors one source before it merges from any.
 */
function firstPasses(batch: Batch, self: string, mode: Mode): Pass[] {
  const mirrors = ({ from, sources }: Transfer, source: string): boolean =>
    mode === "mirror" || (!from.includes(self) && sources[0] === source);
  return (["mirror", "merge"] as const).flatMap((mode) =>
    [...partnersOf(batch, self, "receivers").keys()].flatMap((source) => {
      const concerns = (one: Transfer): boolean =>
        one.receivers.includes(self) &&
        one.sources.includes(source) &&
        mirrors(one, source) === (mode === "mirror");
      return batch.transfers.some(concerns) ? { source, scope: scopeOf(batch, concerns), mode } : [];
    }),
  );
}

function noteUnread(feed: Feed, { spans, overflowed }: Changes): void {
  if (feed.unread === "all") return;
  for (const span of spans) if (span.id === undefined) feed.unread.set(span.key ?? "", span);
  if (overflowed || feed.unread.size > CHANGES_MAX) feed.unread = "all";
}

function disagree(): never {
  throw conflict("not_agreed", "a record read back differs from the one that was stored");
}
