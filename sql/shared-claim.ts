import pLimit from "p-limit";
import type { Claim, Entries } from "../origin/ownership/claim.ts";
import { Refusal, unavailable } from "../origin/refusal.ts";
import type { Reading, Report, Store } from "./database.ts";
import { oneAtATime, sleep } from "./waiting.ts";

/** A process acts on what it knows for this long after a report. The others wait for it a little longer. */
const LEASE_MS = 2_000;
const AWAITED_MS = 3_000;
const POLL_MS = { first: 1, most: 50 };

/**
 * Any number of processes may share a database. Each saves only on top of the revision that it knows, and one
 * that needs the others to have heard of a revision waits until they say so, or until their leases are over.
 */
export class SharedClaim implements Claim {
  readonly instance: string;
  /** Empty once the database has restarted, or gone back in time. A new claim then takes this one's place. */
  rival: string | undefined;
  mark = 0;
  wasTakenBack = false;
  onEntries: Claim["onEntries"] = () => {};
  /** Told after `onEntries`. True if the others must have heard of these entries before `reports` gives theirs. */
  onChange: (entries: Entries) => boolean = () => false;
  describe: () => Omit<Report, "revision"> = () => ({});
  readonly #store: Store;
  readonly #name: string;
  readonly #inTurn = pLimit(1);
  #revision = 0;
  #awaitedRevision = 0;
  #renewedAt = -Infinity;

  constructor(store: Store, process: string, instance: string) {
    this.#store = store;
    this.#name = process;
    this.instance = instance;
  }

  get isFresh(): boolean {
    return this.rival === undefined && performance.now() - this.#renewedAt < LEASE_MS;
  }

  async check(): Promise<void> {
    while (!this.isFresh) await this.renew();
  }

  /** The report comes first: whoever saves after the read will then wait for this process. */
  readonly renew = oneAtATime(async () => {
    const startedAt = performance.now();
    await this.report();
    await this.catchUp();
    this.#renewedAt = startedAt;
  });

  readonly report = oneAtATime(async () => {
    if (this.rival !== undefined) throw this.refusal();
    await reached(this.#store.report(this.#name, this.#report()));
  });

  endLease(): void {
    this.#renewedAt = -Infinity;
  }

  end(): void {
    this.rival = "";
  }

  readonly catchUp = oneAtATime(() => this.#inTurn(() => this.#read()));

  async outlastRival(): Promise<void> {}

  save(collect: () => Entries): Promise<void> {
    return this.#inTurn(async () => {
      for (; ; await this.#read()) {
        const entries = collect();
        const last = { instance: this.instance, revision: this.#revision };
        if (entries.size === 0) return;
        // A pause is shorter if only the saves that raise the mark wait for the disk.
        if (await reached(this.#store.save(last, entries, entries.has("mark"))))
          return this.#take(last.revision + 1, entries);
      }
    });
  }

  /** What every process says once it knows who holds what as well as this one, or undefined if one is not heard in time. */
  async reports(
    waitMs: number,
    isFinal: (report: Report) => boolean = () => true,
  ): Promise<Report[] | undefined> {
    const revision = this.#awaitedRevision;
    const deadline = performance.now() + waitMs;
    for (let gapMs = POLL_MS.first; ; gapMs = Math.min(POLL_MS.most, 1.3 * gapMs)) {
      const all = [...(await reached(this.#store.reports(this.#name, AWAITED_MS))), this.#report()];
      if (all.every((report) => report.revision >= revision && isFinal(report))) return all;
      if (performance.now() >= deadline) return undefined;
      await sleep(gapMs);
    }
  }

  /** Resolves once no process acts on less than this one knows. */
  async spread(): Promise<void> {
    if (!(await this.reports(2 * AWAITED_MS)))
      throw unavailable("agent_lags", "another agent of this shard does not keep up");
  }

  refusal(): Refusal {
    return unavailable("restarted", "this shard's database has restarted");
  }

  #report(): Report {
    return { revision: this.#revision, ...this.describe() };
  }

  async #read(): Promise<void> {
    const reading: Reading | undefined =
      this.rival === undefined ? await reached(this.#store.read(this.#revision)) : undefined;
    if (reading?.instance !== this.instance || reading.revision < this.#revision) {
      this.end();
      throw this.refusal();
    }
    if (reading.revision > this.#revision) this.#take(reading.revision, reading.entries);
  }

  #take(revision: number, entries: Entries): void {
    this.#revision = revision;
    this.onEntries(entries);
    if (this.onChange(entries)) this.#awaitedRevision = revision;
  }
}

/** The cause may name the database's address, so only the log gets it. */
export async function reached<Result>(call: Promise<Result>): Promise<Result> {
  try {
    return await call;
  } catch (cause) {
    if (cause instanceof Refusal) throw cause;
    const detail = "this shard's agent cannot use its database; its log says why";
    throw new Refusal(503, "database_unreachable", detail, { cause });
  }
}
