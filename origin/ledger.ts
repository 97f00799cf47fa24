// The kit's durable state: who holds what, as far as this shard knows.
import type { Batch, Directory, Peer, Span, Tenure } from "../protocol/handoff.ts";
import { firstNot } from "../ring/search.ts";
import type { Place } from "./scope.ts";
import type { Storage } from "./storage.ts";

/** Tenures are stored by the top bits of their hashes, so that a commit rewrites few of them. */
const BUCKET_BITS = 24;
const BUCKETS = 2 ** (32 - BUCKET_BITS);

interface Profile {
  /** The highest batch or enrolment seen. Anything lower is a message that came late. */
  readonly sequence: number;
  readonly enrolled?: { readonly sequence: number; readonly hashing: string };
  readonly directory?: Omit<Directory, "peers">;
  /** Why the shard serves nothing for now. */
  readonly barred?: "ousted" | "recovering";
}

export type Terms = Omit<Tenure, keyof Span>;

export interface RangeEdit extends Span {
  /** Called for each part of the range that has terms of its own, or none. */
  change(old: Terms | undefined): Terms;
}

export interface Update {
  readonly profile?: Partial<Profile>;
  readonly vote?: Batch | null;
  readonly peers?: readonly Peer[];
  /** Applied to every range before `ranges` are. */
  readonly everyRange?: (old: Tenure) => Tenure[];
  readonly ranges?: readonly RangeEdit[];
  readonly pins?: ReadonlyMap<string, Tenure | null>;
}

export class Ledger {
  profile: Profile = { sequence: 0 };
  /** The batch on which this shard has voted yes. */
  vote: Batch | undefined;
  readonly peers = new Map<string, Peer>();
  readonly pins = new Map<string, Tenure>();
  private readonly buckets: Tenure[][] = Array.from({ length: BUCKETS }, () => []);
  private readonly storage: Storage;

  constructor(storage: Storage) {
    this.storage = storage;
  }

  async load(): Promise<void> {
    for (const [name, json] of await this.storage.loadState()) this.remember(name, JSON.parse(json));
  }

  tenureOf({ hash, key }: Place): Tenure | undefined {
    return this.pins.get(key) ?? this.rangeAt(hash);
  }

  rangeAt(hash: number): Tenure | undefined {
    const bucket = this.buckets[hash >>> BUCKET_BITS]!;
    const tenure = bucket[firstNot(bucket, ({ end }) => end < hash)];
    return tenure && tenure.start <= hash ? tenure : undefined;
  }

  ranges(): Tenure[] {
    return this.buckets.flat();
  }

  /** The tenures that a span meets, and `undefined` if a part of it has none. */
  tenuresIn({ start, end, key }: Span): (Tenure | undefined)[] {
    if (key !== undefined) return [this.tenureOf({ hash: start, key })];
    const met = this.buckets
      .slice(start >>> BUCKET_BITS, (end >>> BUCKET_BITS) + 1)
      .flatMap((bucket) => bucket.filter((tenure) => tenure.start <= end && tenure.end >= start));
    const covered = met.reduce(
      (sum, part) => sum + Math.min(part.end, end) - Math.max(part.start, start) + 1,
      0,
    );
    return covered === end - start + 1 ? met : [...met, undefined];
  }

  /** Takes effect only once it is durable. Callers take turns. */
  async update({ profile, vote, peers = [], everyRange, ranges = [], pins }: Update): Promise<void> {
    const changes = new Map<string, unknown>();
    if (profile) changes.set("profile", { ...this.profile, ...profile });
    if (vote !== undefined) changes.set("vote", vote);
    for (const peer of peers) {
      const known = this.peers.get(peer.id);
      if (known?.url !== peer.url || known.grant !== peer.grant) changes.set(`peer/${peer.id}`, peer);
    }
    // Escaped, since some stores take no NUL in text.
    for (const [key, tenure] of pins ?? []) changes.set(`pin/${encodeURIComponent(key)}`, tenure);
    for (const [index, edits] of byBucket(ranges).entries()) {
      const old = this.buckets[index]!;
      if (edits.length === 0 && !(everyRange && old.length > 0)) continue;
      changes.set(`ranges/${index}`, overlay(everyRange ? old.flatMap(everyRange) : old, edits));
    }
    await this.storage.saveState(
      new Map([...changes].map(([name, value]) => [name, value === null ? null : JSON.stringify(value)])),
    );
    for (const [name, value] of changes) this.remember(name, value);
  }

  private remember(name: string, value: unknown): void {
    const [kind, part] = name.split("/") as [string, string];
    if (kind === "profile") this.profile = value as Profile;
    else if (kind === "vote") this.vote = (value as Batch | null) ?? undefined;
    else if (kind === "peer") this.peers.set(part, value as Peer);
    else if (kind === "ranges") this.buckets[Number(part)] = value as Tenure[];
    else if (value === null) this.pins.delete(decodeURIComponent(part));
    else this.pins.set(decodeURIComponent(part), value as Tenure);
  }
}

function byBucket(edits: readonly RangeEdit[]): RangeEdit[][] {
  const buckets: RangeEdit[][] = Array.from({ length: BUCKETS }, () => []);
  const size = 2 ** BUCKET_BITS;
  for (const { start, end, change } of edits.toSorted((a, b) => a.start - b.start)) {
    for (let index = start >>> BUCKET_BITS; index <= end >>> BUCKET_BITS; index++) {
      buckets[index]!.push({
        start: Math.max(start, index * size),
        end: Math.min(end, (index + 1) * size - 1),
        change,
      });
    }
  }
  return buckets;
}

/** Both lists ascend, and neither overlaps itself. */
function overlay(tenures: readonly Tenure[], edits: readonly RangeEdit[]): Tenure[] {
  const result: Tenure[] = [];
  const rest = tenures.toReversed();
  for (const edit of edits) {
    while (rest.length > 0 && rest.at(-1)!.end < edit.start) result.push(rest.pop()!);
    for (let start = edit.start; start <= edit.end; ) {
      const ahead = rest.at(-1);
      const old = ahead && ahead.start <= start ? rest.pop() : undefined;
      const end = Math.min(edit.end, old ? old.end : (ahead?.start ?? Infinity) - 1);
      if (old && old.start < start) result.push({ ...old, end: start - 1 });
      if (old && old.end > end) rest.push({ ...old, start: end + 1 });
      result.push({ ...edit.change(old), start, end });
      start = end + 1;
    }
  }
  return [...result, ...rest.reverse()];
}
