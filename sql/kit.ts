import { Kit } from "../origin/kit.ts";
import { messageOf, Refusal, unavailable } from "../origin/refusal.ts";
import type { Place } from "../origin/scope.ts";
import { furthest, type Progress } from "../protocol/progress.ts";
import { Catalog } from "./catalog.ts";
import { randomName } from "./entries.ts";
import { welcome } from "./guests/welcome.ts";
import { isMisspelled } from "./key-types.ts";
import { assemble, type TableKitOptions, type TableParts } from "./parts.ts";
import { reached, SharedClaim } from "./shared-claim.ts";
import { TICK_MS } from "./upkeep.ts";

/** One process in front of a shard's database. A shard may have any number, since all that counts is stored there. */
export class TableKit extends Kit {
  readonly #options: TableKitOptions;
  readonly #process = randomName();
  #parts: TableParts | undefined;
  #loading: Promise<TableParts> | undefined;
  #timer: ReturnType<typeof setInterval> | undefined;
  #failure: string | undefined;
  #reached: Progress | undefined;

  constructor(options: TableKitOptions) {
    super(options);
    this.#options = options;
    options.database.store.onChange = () => void this.#parts?.shard.claim.catchUp().catch(() => {});
    options.database.store.onDisconnect = () => this.#parts?.shard.claim.endLease();
  }

  /** Gives the ring and the shard as which the database is enrolled, if it is. */
  async start(): Promise<{ readonly ring?: string; readonly shard?: string } | undefined> {
    const { shard } = await this.parts();
    this.#timer = setInterval(() => void this.#tick(), TICK_MS);
    return shard.directory && shard.state.profile.enrolled;
  }

  /** Once no request is running. No pause waits for this process afterwards. */
  async stop(): Promise<void> {
    clearInterval(this.#timer);
    this.#parts?.shard.claim.end();
    await this.#options.database.store.report(this.#process, null);
  }

  get isHealthy(): boolean {
    return this.#parts?.shard.claim.isFresh === true && this.#failure === undefined;
  }

  /** For a request with no key, which may be a sign-up. Throws unless this database may acknowledge one. */
  async requireService(isAutomatic: boolean): Promise<void> {
    const { shard } = await this.parts();
    if (shard.barred) throw shard.refusalFor(shard.barred);
    if (shard.directory && !shard.witnesses.isConfirmed) await shard.requireTrust();
    if (isAutomatic && !shard.state.profile.enrolled)
      throw unavailable(
        "not_enrolled",
        'the control plane has not given this shard its ownership; see "ringway status"',
      );
  }

  /** For a write that goes on after its handler has returned. A pause waits for it until the result is called. */
  prolong(place: Place): () => void {
    const visits = this.#parts?.shard.visits;
    const visit = visits?.enter(place, true);
    return () => visit && visits?.leave(visit);
  }

  /** Throws if the application would take the key for another, whose rows are on another shard. */
  checkSpelling(key: string): void {
    const moved = this.#parts?.shard.catalog.tables.schema.moved ?? [];
    if (moved.some((table) => isMisspelled(table.key.keyType, key)))
      throw new Refusal(
        400,
        "misspelled_key",
        "write the key as the database does: no sign or leading zero, and a uuid in lower case with dashes",
      );
  }

  /** For a request that may have made a tenant, before its answer leaves. `startedAt` is by `performance.now`. */
  async welcome(startedAt: number, hasKey: boolean): Promise<Refusal | undefined> {
    try {
      const { shard } = await this.parts();
      return shard.directory && (await reached(welcome(shard, startedAt, hasKey)));
    } catch (error) {
      if (error instanceof Refusal) return error;
      throw error;
    }
  }

  protected async parts(): Promise<TableParts> {
    const parts = this.#parts;
    if (parts?.shard.claim.isFresh) return parts;
    await parts?.shard.claim.check().catch((error: unknown) => {
      if (parts.shard.claim.rival === undefined) throw error;
    });
    if (this.#parts && this.#parts.shard.claim.rival === undefined) return this.#parts;
    this.#loading ??= reached(this.#load()).finally(() => {
      this.#loading = undefined;
    });
    return this.#loading;
  }

  protected async partsToGreet(): Promise<TableParts> {
    const { claim } = (await this.parts()).shard;
    await claim.catchUp().catch((error: unknown) => {
      if (claim.rival === undefined) throw error;
    });
    return this.parts();
  }

  async #load(): Promise<TableParts> {
    const { database } = this.#options;
    const catalog = new Catalog(database, await database.tables());
    const claim = new SharedClaim(database.store, this.#process, await database.store.instance());
    const parts = assemble(this.#options, catalog, claim);
    await claim.check();
    // What this process knew is one more witness to how far the database had got.
    const last = this.#parts?.shard;
    if (last && last.barred !== "swapped") this.#reached = furthest(this.#reached, last.state.progress);
    if (parts.shard.barred !== "swapped") parts.shard.witnesses.compareWith(this.#reached);
    this.#parts = parts;
    return parts;
  }

  async #tick(): Promise<void> {
    const { log } = this.#options;
    try {
      const { shard, upkeep } = await this.parts();
      await shard.claim.renew();
      if (this.#failure !== undefined) log("the database answers again");
      this.#failure = undefined;
      if (shard.barred !== "swapped") upkeep.tick();
    } catch (error) {
      const failure = messageOf((error instanceof Refusal && error.cause) || error);
      if (this.#failure !== failure) log(`the database cannot be used: ${failure}`);
      this.#failure = failure;
    }
  }
}
