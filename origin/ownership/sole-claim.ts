import { bytesToHex, randomBytes } from "@noble/hashes/utils";
import { type Refusal, unavailable } from "../refusal.ts";
import type { Storage } from "../storage.ts";
import type { Claim, Entries } from "./claim.ts";

const ENTRY = "instance";
/** How long a look at the storage vouches that no other process has claimed it. */
const LEASE_MS = 200;

async function readEntry(storage: Storage, name: string): Promise<string | undefined> {
  return new Map(await storage.loadState(name)).get(name);
}

/**
 * The record kit keeps pauses and changes in memory, so a storage can have only one.
 * The process that claimed it last has it, and any other stops once it sees that.
 */
export class SoleClaim implements Claim {
  readonly instance = bytesToHex(randomBytes(8));
  rival: string | undefined;
  mark = 0;
  wasTakenBack = false;
  onEntries: Claim["onEntries"] = () => {};
  readonly #storage: Storage;
  /** What the entry must still say: this instance, or whatever it found if it has yet to claim. */
  #expected: string | undefined;
  #checkedAt = -Infinity;
  #checking: Promise<void> | undefined;
  #displacedAt = -Infinity;

  private constructor(storage: Storage, found: string | undefined) {
    this.#storage = storage;
    this.#expected = found;
  }

  static async on(storage: Storage): Promise<SoleClaim> {
    return new SoleClaim(storage, await readEntry(storage, ENTRY));
  }

  /** With `claims`, a storage that is enrolled as this shard is taken from any other process. */
  async load(shard: string, claims: boolean): Promise<void> {
    const { enrolled, directory } = JSON.parse((await readEntry(this.#storage, "profile")) ?? "{}");
    const isOwn = enrolled !== undefined && (enrolled.shard ?? shard) === shard;
    // First, so that whatever the other process has acknowledged is read here.
    if (claims && isOwn && directory?.releasedAt === undefined) await this.#take();
    this.onEntries(new Map(await this.#storage.loadState()));
  }

  async save(collect: () => Entries): Promise<void> {
    // Or the new mark would hide that an old image has been put back.
    await this.checkNow();
    await this.#take();
    const entries = collect();
    await this.#storage.saveState(entries);
    // A process that claimed the storage meanwhile may have loaded it without these changes.
    await this.checkNow();
    this.onEntries(entries);
  }

  get isFresh(): boolean {
    return this.rival === undefined && isWithinLease(this.#checkedAt);
  }

  async #take(): Promise<void> {
    const entry = JSON.stringify(this.instance);
    if (this.#expected === entry) return;
    // No look may overlap the change, or it would take this process for a rival.
    while (this.#checking) await this.#checking;
    await this.#exclusively(async () => {
      await this.#storage.saveState(new Map([[ENTRY, entry]]));
      if (this.#expected !== undefined) this.#displacedAt = Date.now();
      this.#expected = entry;
    });
  }

  /** Throws if another process had the storage, by a look that began no earlier than a lease before this call. */
  async check(): Promise<void> {
    if (!this.isFresh) await this.#checking;
    if (!this.isFresh) await this.checkNow();
  }

  /** The same, by a look that begins after this call. */
  async checkNow(): Promise<void> {
    await this.#checking;
    await (this.#checking ?? this.#exclusively(() => this.#look()));
    if (this.rival !== undefined) throw this.refusal();
  }

  async outlastRival(): Promise<void> {
    if (isWithinLease(this.#displacedAt)) await new Promise((resolve) => setTimeout(resolve, LEASE_MS));
  }

  refusal(): Refusal {
    if (!this.rival)
      return unavailable("outdated", "this shard's storage was emptied or rewound while it ran");
    return unavailable(
      "second_process",
      "another process has taken over this shard's storage, which allows only one; stop one of them",
    );
  }

  async #look(): Promise<void> {
    const startedAt = Date.now();
    const { mark } = this;
    const [entry, stored = 0] = await Promise.all(
      [ENTRY, "mark"].map((name) => readEntry(this.#storage, name)),
    );
    if (entry === this.#expected && Number(stored) >= mark) this.#checkedAt = startedAt;
    else this.rival = entry === undefined || Number(stored) < mark ? "" : String(JSON.parse(entry));
  }

  #exclusively(work: () => Promise<void>): Promise<void> {
    this.#checking = work().finally(() => {
      this.#checking = undefined;
    });
    return this.#checking;
  }
}

function isWithinLease(since: number): boolean {
  const elapsedMs = Date.now() - since;
  return elapsedMs >= 0 && elapsedMs < LEASE_MS;
}
