// What the kit stores beside the records. docs/formats.md lists the entries.
import pLimit from "p-limit";
import type { Bar, Batch, Directory, Peer, Tenure } from "../../protocol/handoff.ts";
import { type Progress, type Runs, withRun } from "../../protocol/progress.ts";
import type { Claim } from "./claim.ts";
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
  /** Of `KitState.others`. `null` removes one. */
  readonly others?: Iterable<readonly [name: string, value: unknown]>;
}

export class KitState {
  profile: Profile = { sequence: 0 };
  /** The batch on which this shard has voted yes. */
  vote: Batch | undefined;
  readonly peers = new Map<string, Peer>();
  readonly tenures = new Tenures();
  /** The progress that other shards have reported to this one. */
  readonly witnessed = new Map<string, Progress>();
  /** The entries that only one kind of kit has. */
  readonly others = new Map<string, unknown>();
  readonly claim: Claim;
  /** Told whenever `progress` has risen. */
  onProgress: (() => void) | undefined;
  readonly #inTurn = pLimit(1);
  #runs: Runs = [];

  constructor(claim: Claim) {
    this.claim = claim;
    claim.onEntries = (entries) => {
      for (const [name, json] of entries) this.#remember(name, json === null ? null : JSON.parse(json));
    };
  }

  get progress(): Progress | undefined {
    const { enrolled } = this.profile;
    return enrolled && { disk: enrolled.sequence, mark: this.claim.mark, runs: this.#runs };
  }

  /**
   * Takes effect only once it is durable, and raises the mark: an image from before it is then known to be old.
   * Given as a function, it is worked out from the very state that it changes.
   */
  async update(update: Update | (() => Update) = {}): Promise<void> {
    // A save of the last process may still be on its way, and would take this one's mark back.
    await this.claim.outlastRival();
    await this.#save((changes) => {
      const {
        profile,
        vote,
        peers = [],
        others = [],
        ...edits
      } = typeof update === "function" ? update() : update;
      for (const [name, value] of others) changes.set(name, value);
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

  /** Leaves the mark as it is. `collect` sees the very state that it changes. */
  note(collect: () => NonNullable<Update["others"]>): Promise<void> {
    return this.#save((changes) => {
      for (const [name, value] of collect()) changes.set(name, value);
    });
  }

  knows({ id, url, grant }: Peer): boolean {
    const known = this.peers.get(id);
    return known?.url === url && known.grant === grant;
  }

  #save(collect: (changes: Map<string, unknown>) => void): Promise<void> {
    return this.#inTurn(() =>
      this.claim.save(() => {
        const changes = new Map<string, unknown>();
        collect(changes);
        return new Map(
          [...changes].map(([name, value]) => [name, value === null ? null : JSON.stringify(value)]),
        );
      }),
    );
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
    else if (value === null) this.others.delete(name);
    else this.others.set(name, value);
  }
}
