// What the kit stores beside the records. docs/formats.md lists the entries.
import pLimit from "p-limit";
import type { Bar, Batch, Directory, Peer, Tenure } from "../../protocol/handoff.ts";
import { type Progress, type Runs, withRun } from "../../protocol/progress.ts";
import type { Storage } from "../storage.ts";
import { Claim, readEntry } from "./claim.ts";
import { type TenureEdits, Tenures } from "./tenures.ts";

interface Enrolled {
  /** Also the disk's number, which outdates every other copy of it. */
  readonly sequence: number;
  readonly hashing: string;
  /** Absent, like `shard`, from format 1. */
  readonly ring?: string;
  readonly shard?: string;
}

interface Profile {
  /** The highest batch or enrolment seen. Anything lower is a message that came late. */
  readonly sequence: number;
  readonly enrolled?: Enrolled;
  readonly directory?: Omit<Directory, "peers">;
  readonly version?: number;
  readonly barred?: Bar;
  readonly movedTo?: string;
  /** The records are from a time without tombstones, so a refill must not take them for current. */
  readonly mayHaveDeleted?: boolean;
  readonly expiredBelow?: string;
}

export interface Update extends TenureEdits {
  readonly profile?: Partial<Profile>;
  readonly vote?: Batch | null;
  readonly peers?: readonly Peer[];
}

export class KitState {
  profile: Profile = { sequence: 0 };
  /** The batch on which this shard has voted yes. */
  vote: Batch | undefined;
  readonly peers = new Map<string, Peer>();
  readonly tenures = new Tenures();
  /** The progress that other shards have reported to this one. */
  readonly witnessed = new Map<string, Progress>();
  readonly claim: Claim;
  /** Told whenever `progress` has risen. */
  onProgress: (() => void) | undefined;
  readonly #storage: Storage;
  readonly #inTurn = pLimit(1);
  #runs: Runs = [];

  private constructor(storage: Storage, claim: Claim) {
    this.#storage = storage;
    this.claim = claim;
  }

  /** With `claims`, a storage that is enrolled as this shard is taken from any other process. */
  static async load(storage: Storage, shard: string, claims: boolean): Promise<KitState> {
    const state = new KitState(storage, await Claim.on(storage));
    const { enrolled, directory }: Partial<Profile> = JSON.parse(
      (await readEntry(storage, "profile")) ?? "{}",
    );
    const isOwn = enrolled !== undefined && (enrolled.shard ?? shard) === shard;
    // First, so that whatever the other process has acknowledged is read here.
    if (claims && isOwn && directory?.releasedAt === undefined) await state.claim.take();
    for (const [name, json] of await storage.loadState()) state.#remember(name, JSON.parse(json));
    return state;
  }

  get progress(): Progress | undefined {
    const { enrolled } = this.profile;
    return enrolled && { disk: enrolled.sequence, mark: this.claim.mark, runs: this.#runs };
  }

  /** Takes effect only once it is durable, and raises the mark: an image from before it is then known to be old. */
  async update({ profile, vote, peers = [], ...edits }: Update = {}): Promise<void> {
    // A save of the last process may still be on its way, and would take this one's mark back.
    await this.claim.outlastRival();
    await this.#save((changes) => {
      const mark = this.claim.mark + 1;
      changes.set("mark", mark).set("runs", withRun(this.#runs, mark, this.claim.instance));
      if (profile) changes.set("profile", { ...this.profile, ...profile });
      if (vote !== undefined) changes.set("vote", vote);
      for (const peer of peers) if (!this.knows(peer)) changes.set(`peer/${peer.id}`, peer);
      // Escaped, since some stores take no NUL in text.
      for (const [key, tenure] of edits.pins ?? []) changes.set(`pin/${encodeURIComponent(key)}`, tenure);
      for (const [index, bucket] of this.tenures.editedBuckets(edits)) changes.set(`ranges/${index}`, bucket);
    });
    this.onProgress?.();
  }

  witness(shard: string, progress: Progress): Promise<void> {
    return this.#save((changes) => changes.set(`witnessed/${shard}`, progress));
  }

  knows({ id, url, grant }: Peer): boolean {
    const known = this.peers.get(id);
    return known?.url === url && known.grant === grant;
  }

  #save(collect: (changes: Map<string, unknown>) => void): Promise<void> {
    return this.#inTurn(async () => {
      // Or the new mark would hide that an old image has been put back.
      await this.claim.checkNow();
      await this.claim.take();
      const changes = new Map<string, unknown>();
      collect(changes);
      await this.#storage.saveState(
        new Map([...changes].map(([name, value]) => [name, value === null ? null : JSON.stringify(value)])),
      );
      // A process that claimed the storage meanwhile may have loaded it without these changes.
      await this.claim.checkNow();
      for (const [name, value] of changes) this.#remember(name, value);
    });
  }

  /** The values are the kit's own, so they are not checked again. */
  #remember(name: string, value: unknown): void {
    const [kind, part = ""] = name.split("/");
    if (kind === "profile") this.profile = value as Profile;
    else if (kind === "mark") this.claim.mark = value as number;
    else if (kind === "runs") this.#runs = value as Runs;
    else if (kind === "vote") this.vote = (value as Batch | null) ?? undefined;
    else if (kind === "peer") this.peers.set(part, value as Peer);
    else if (kind === "witnessed") this.witnessed.set(part, value as Progress);
    else if (kind === "ranges") this.tenures.buckets[Number(part)] = value as Tenure[];
    else if (kind === "pin" && value === null) this.tenures.pins.delete(decodeURIComponent(part));
    else if (kind === "pin") this.tenures.pins.set(decodeURIComponent(part), value as Tenure);
  }
}
