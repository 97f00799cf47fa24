import type { Bar, Directory, Tenure } from "../protocol/handoff.ts";
import type { ShardOptions } from "./options.ts";
import type { KitState } from "./ownership/state.ts";
import { Successor } from "./ownership/successor.ts";
import { Witnesses } from "./ownership/witnesses.ts";
import { Peers } from "./peers.ts";
import { conflict, type Refusal, unavailable } from "./refusal.ts";
import { type Place, Scope } from "./scope.ts";
import { Visits } from "./visits.ts";

const BARS: Record<Bar, string> = {
  ousted: "was abandoned, and waits for the control plane",
  outdated: 'has an empty or outdated disk; put the right one back, or run "ringway verify --repair"',
  swapped: "has the disk of another shard or ring; put its own back",
  recovering: "is being refilled from another copy",
  retired: "has moved to another address",
};

/** What the parts of the kit share. */
export abstract class Shard {
  readonly id: string;
  readonly state: KitState;
  readonly peers: Peers;
  readonly witnesses: Witnesses;
  readonly successor: Successor;
  readonly visits = new Visits();
  readonly #onMoved: ShardOptions["onMoved"];

  constructor(options: ShardOptions, state: KitState) {
    this.id = options.shard;
    this.state = state;
    this.peers = new Peers(options, state.peers);
    this.witnesses = new Witnesses(state, this.peers, () => this.ownershipChanged());
    this.successor = new Successor(state, this.peers);
    this.visits.watchers.add(() => this.witnesses.noteWrite());
    this.#onMoved = options.onMoved?.bind(options);
  }

  /** Whatever changes ownership goes through here, one at a time. */
  abstract inTurn<Result>(work: () => Promise<Result>): Promise<Result>;

  /** Whether a read that is running when its key moves starts again at once. Otherwise only one that has written does. */
  abstract readonly repeatsReads: boolean;

  abstract hasData(): Promise<boolean>;

  /** Absent while the ring's handoffs are manual, as far as this shard knows. */
  get directory(): Omit<Directory, "peers"> | undefined {
    const { enrolled, directory } = this.state.profile;
    return enrolled && directory?.releasedAt === undefined ? directory : undefined;
  }

  get barred(): Bar | undefined {
    const { enrolled, barred } = this.state.profile;
    if (this.directory && (enrolled?.shard ?? this.id) !== this.id) return "swapped";
    return barred ?? this.witnesses.barred;
  }

  /** What requests for the key go by. */
  tenureOf(place: Place): Tenure | undefined {
    return this.state.tenures.of(place);
  }

  /** Whether a peer may forward requests for a key with this tenure. */
  admits(caller: string, { holders, callers }: Tenure): boolean {
    return holders.includes(caller) || callers.includes(caller);
  }

  holds(place: Place): boolean {
    return this.tenureOf(place)?.holders.includes(this.id) ?? false;
  }

  /** Where the shards agree through the owner, only it may do the work. */
  serves(place: Place, isRead: boolean): boolean {
    const { writes = "primary", reads = "primary" } = this.state.profile.directory?.policy ?? {};
    if (writes !== "primary" || (isRead && reads !== "primary")) return this.holds(place);
    return this.tenureOf(place)?.holders[0] === this.id;
  }

  /** The ranges among `spans` leave out the keys that this shard knows to be pinned. */
  scopeOf(spans: ConstructorParameters<typeof Scope>[0]): Scope {
    return new Scope(spans, (key) => this.state.tenures.pins.has(key));
  }

  ownershipChanged(): void {
    this.visits.ownershipChanged();
    this.#onMoved?.((place) => this.barred !== undefined || !this.serves(place, false));
  }

  refusalFor(bar: Bar): Refusal {
    return unavailable(bar, `shard ${this.id} ${BARS[bar]}`);
  }

  /** For calls that trust this shard's ownership, and its records. */
  requireService(): Omit<Directory, "peers"> {
    const { directory, barred } = this;
    if (barred) throw this.refusalFor(barred);
    if (!directory) throw conflict("not_enrolled", `shard ${this.id} has not been given its ownership`);
    return directory;
  }
}
