import pLimit from "p-limit";
import type { ShardOptions } from "../origin/options.ts";
import { KitState, type Update } from "../origin/ownership/state.ts";
import { conflict, type Refusal } from "../origin/refusal.ts";
import { type Place, Scope, spanOf } from "../origin/scope.ts";
import { confirmationFor } from "../origin/serve/decide.ts";
import { Shard } from "../origin/shard.ts";
import type { Tenure } from "../protocol/handoff.ts";
import { hasher } from "../ring/hash/index.ts";
import type { Catalog } from "./catalog.ts";
import type { Database } from "./database.ts";
import {
  DETOUR_PREFIX,
  type Detour,
  detourName,
  type Entries,
  extentOf,
  type Move,
  type PhaseName,
  phaseEntry,
} from "./entries.ts";
import type { SharedClaim } from "./shared-claim.ts";

export const PAGE_KEYS = 1_000;

/** A shard whose data are an application's own tables, with any number of processes in front of them. */
export class TableShard extends Shard {
  readonly database: Database;
  readonly catalog: Catalog;
  readonly claim: SharedClaim;
  /** An application's GET may have written, with no word to the agent. */
  readonly repeatsReads = false;
  readonly #inTurn = pLimit(1);
  #moving: { readonly move: Move; readonly scope: Scope } | undefined;

  constructor(options: ShardOptions, database: Database, catalog: Catalog, claim: SharedClaim) {
    super(options, new KitState(claim));
    this.database = database;
    this.catalog = catalog;
    this.claim = claim;
  }

  inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#inTurn(() => this.database.inTurn(() => this.claim.catchUp().then(work)));
  }

  async hasData(): Promise<boolean> {
    const keys = await this.database.keys.list(
      { states: ["new", "held", "guest", "stray", "leaving"] },
      PAGE_KEYS,
    );
    const tables = await this.catalog.current();
    return keys.length === PAGE_KEYS || (await tables.present(keys.map(({ key }) => key))).length > 0;
  }

  entry<Name extends keyof Entries>(name: Name): Entries[Name] | undefined {
    return this.state.others.get(name) as Entries[Name] | undefined;
  }

  get phase(): PhaseName {
    return this.entry("phase")?.name ?? "idle";
  }

  /** Names the phase for a change of keys that is right only while it lasts. */
  get nonce(): string {
    return this.entry("phase")?.nonce ?? "";
  }

  /** The move that awaits its decision. */
  get openMove(): Move | undefined {
    return ["idle", "committed", "aborted"].includes(this.phase) ? undefined : this.entry("move");
  }

  requireMove(id: string): Move {
    const move = this.openMove;
    if (move?.id === id) return move;
    throw this.#ended();
  }

  /** With `more`, which is worked out from the same state, it raises the mark. */
  advance(move: Move, from: readonly PhaseName[], to: PhaseName, more?: () => Update): Promise<void> {
    const collect = (): Update => {
      if (this.entry("move")?.id !== move.id || !from.includes(this.phase)) throw this.#ended();
      const update = more?.();
      return { ...update, others: [...(update?.others ?? []), phaseEntry(to, move)] };
    };
    return more ? this.state.update(collect) : this.state.note(() => collect().others ?? []);
  }

  /** Ends a move on which this shard has not voted. */
  giveUp(move: Move): Promise<void> {
    return this.state.update(() => ({
      others: this.openMove?.id === move.id && this.phase !== "voted" ? [phaseEntry("aborted")] : [],
    }));
  }

  /** The keys of the last move. */
  get scope(): Scope | undefined {
    const move = this.entry("move");
    if (move && this.#moving?.move !== move) {
      const { spans, except } = extentOf(move);
      const pinned = new Set(except);
      this.#moving = { move, scope: new Scope(spans, (key) => pinned.has(key)) };
    }
    return move && this.#moving?.scope;
  }

  isPaused(place: Place): boolean {
    const { phase } = this;
    return (
      (phase === "holding" || phase === "paused" || phase === "voted") && this.scope?.has(place) === true
    );
  }

  /** Whether the ring gives the key to this shard, wherever its rows are. */
  isHome(place: Place): boolean {
    return this.state.tenures.of(place)?.holders.includes(this.id) ?? false;
  }

  /** The ring gives this shard no keys at all, so it may be about to be stopped. */
  get isVacant(): boolean {
    return !this.state.tenures.all().some(({ holders }) => holders.includes(this.id));
  }

  placesOf(keys: readonly Pick<Place, "key">[]): Place[] {
    const hash = this.entry("hash");
    if (!hash) throw conflict("not_enrolled", `shard ${this.id} has not been given its ownership`);
    const hashOf = hasher(hash.name, hash.seed);
    return keys.map(({ key }) => ({ key, hash: hashOf(key) >>> 0 }));
  }

  detourOf(key: string): Detour | undefined {
    return this.state.others.get(detourName(key)) as Detour | undefined;
  }

  get detours(): Detour[] {
    return [...this.state.others].flatMap(([name, value]) =>
      name.startsWith(DETOUR_PREFIX) ? (value as Detour) : [],
    );
  }

  detourTo(to: string, { hash, key }: Place): Detour {
    return { hash, key, to, since: this.state.profile.directory?.sequence ?? 0 };
  }

  override tenureOf(place: Place): Tenure | undefined {
    const tenure = super.tenureOf(place);
    const detour = this.detourOf(place.key);
    if (!detour) return tenure;
    return { ...spanOf(place), holders: [detour.to], version: tenure?.version ?? 0, since: 0, callers: [] };
  }

  /** A tenant may sign up on any shard, and its home may change while it is a guest. */
  override admits(caller: string): boolean {
    return this.peers.find(caller) !== undefined;
  }

  /** For calls that act on this shard's rows, or vouch that it has none. */
  async requireTrust(): Promise<void> {
    await this.claim.catchUp();
    this.requireService();
    if (!this.witnesses.isConfirmed) await this.witnesses.confirm();
    this.requireService();
    const unconfirmed = confirmationFor(this);
    if (unconfirmed) throw unconfirmed.refusal;
  }

  #ended(): Refusal {
    return conflict("batch_ended", `shard ${this.id} has given up this move`);
  }
}
