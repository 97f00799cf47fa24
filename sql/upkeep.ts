// What every process does for its shard unasked. Each chore is safe beside another process's.
import { messageOf } from "../origin/refusal.ts";
import { PhaseChanged } from "./database.ts";
import type { Discovery } from "./discovery.ts";
import type { Detour } from "./entries.ts";
import { absentees, fetchGuests, takeGuests } from "./guests/homing.ts";
import { checkOnHome, forgetDeparted } from "./guests/hosting.ts";
import { dropEmptyStrays, remindHomes, sortNewKeys } from "./guests/sorting.ts";
import type { Receiver } from "./move/receiver.ts";
import type { Sweeper } from "./move/sweep.ts";
import { tidy } from "./move/tidy.ts";
import type { TableShard } from "./shard.ts";

export const TICK_MS = 500;
const RETRY_MS_MAX = 30_000;
/** In a row. So many may come from other processes, or batches, that were quicker. */
const FAILURES_UNREPORTED = 3;

interface Chore {
  readonly name: string;
  readonly everyMs: number;
  /** It acts on the shard's ownership, so the shard must be in service. */
  readonly needsService: boolean;
  /** `failures` are those in a row. */
  run(failures: number): Promise<void>;
}

export interface Workers {
  readonly receiver: Receiver;
  readonly discovery: Discovery;
  readonly sweeper: Sweeper;
}

export class Upkeep {
  /** By chore, the last failure of those that keep failing. */
  readonly failures = new Map<string, string>();
  readonly #shard: TableShard;
  readonly #workers: Workers;
  readonly #log: (line: string) => void;
  readonly #chores: readonly Chore[];
  readonly #due = new Map<string, { at: number; failures: number }>();
  #writes: string | undefined;
  #remindedTo: string | null = null;
  #seenMove: string | undefined;

  constructor(shard: TableShard, workers: Workers, log: (line: string) => void) {
    this.#shard = shard;
    this.#workers = workers;
    this.#log = log;
    const { database } = shard;
    const chore = (name: string, everyMs: number, run: Chore["run"], needsService = true): Chore => ({
      name,
      everyMs,
      run,
      needsService,
    });
    this.#chores = [
      chore("reading the schema", 2_000, workers.discovery.run, false),
      chore("confirming its database", TICK_MS, () => this.#shareConfirmation(), false),
      chore("counting writes", 1_000, () => this.#noteWrites()),
      chore("ending a move", TICK_MS, () => tidy(shard), false),
      chore("placing new tenants", TICK_MS, () => sortNewKeys(shard)),
      chore("reminding the homes of guests", 5_000, async () => {
        this.#remindedTo = await remindHomes(shard, this.#remindedTo);
      }),
      chore("moving new tenants", 2_000, () => this.#resumeGuests()),
      chore("cleaning up", 1_000, workers.sweeper.run),
      chore("forgetting tenants", 5_000, () => forgetDeparted(shard).then(() => dropEmptyStrays(shard))),
      chore("emptying the archive", 600_000, () =>
        database.expire().then(() => database.keys.forgetChanges()),
      ),
    ];
  }

  tick(): void {
    const shard = this.#shard;
    const isInService = shard.directory !== undefined && !shard.barred && shard.witnesses.isConfirmed;
    const chores = [...this.#chores, ...this.#fetches()];
    for (const name of this.failures.keys())
      if (!chores.some((chore) => chore.name === name)) this.failures.delete(name);
    for (const chore of chores) if (isInService || !chore.needsService) void this.#attempt(chore);
  }

  /** One for each host, so that one that is away holds up no other. */
  #fetches(): Chore[] {
    const { receiver, discovery } = this.#workers;
    const byHost = new Map<string, Detour[]>();
    for (const detour of absentees(this.#shard))
      if (!byHost.get(detour.to)?.push(detour)) byHost.set(detour.to, [detour]);
    return Array.from(byHost, ([host, waiting]) => ({
      name: `fetching new tenants from shard ${host}`,
      everyMs: TICK_MS,
      needsService: true,
      run: (failures) => fetchGuests(this.#shard, receiver, discovery, host, someOf(waiting, failures)),
    }));
  }

  async #attempt({ name, everyMs, run }: Chore): Promise<void> {
    const due = this.#due.get(name) ?? { at: 0, failures: 0 };
    if (performance.now() < due.at) return;
    this.#due.set(name, due);
    due.at = Infinity;
    try {
      await run(due.failures);
      due.failures = 0;
      this.failures.delete(name);
    } catch (error) {
      if (!(error instanceof PhaseChanged) && ++due.failures > FAILURES_UNREPORTED) {
        if (this.failures.get(name) !== messageOf(error)) this.#log(`${name} fails: ${messageOf(error)}`);
        this.failures.set(name, messageOf(error));
      }
    }
    const waitMs = Math.max(everyMs, Math.min(RETRY_MS_MAX, TICK_MS * 1.5 ** (due.failures - 1)));
    due.at = performance.now() + waitMs - TICK_MS;
  }

  /** The control plane reaches one process at a time, and the witnesses may be gone when the next one starts. */
  async #shareConfirmation(): Promise<void> {
    const shard = this.#shard;
    const { instance } = shard.claim;
    if (!shard.directory || shard.barred) return;
    if (!shard.witnesses.isConfirmed) await shard.witnesses.confirm();
    const isNews = (): boolean =>
      shard.witnesses.isConfirmed && !shard.barred && shard.entry("vetted")?.instance !== instance;
    await shard.state.note(() => (isNews() ? [["vetted", { instance }]] : []));
  }

  /** A job's writes pass no agent, and must outdate an older image all the same. */
  async #noteWrites(): Promise<void> {
    const writes = await this.#shard.database.countWrites();
    if (this.#writes !== undefined && writes !== this.#writes) this.#shard.witnesses.noteWrite();
    this.#writes = writes;
  }

  /** For a move of guests that was open at the last look too, and whose driver may have died. */
  async #resumeGuests(): Promise<void> {
    const shard = this.#shard;
    const move = shard.openMove;
    const isOld = move?.id === this.#seenMove;
    this.#seenMove = move?.id;
    if (!move || !isOld || !("guests" in move) || move.receiver === undefined) return;
    if (move.receiver === shard.id) await takeGuests(shard, this.#workers.receiver, move);
    else await checkOnHome(shard, move, move.receiver);
  }
}

/** Fewer after each failure, from a random place on, so that one guest that cannot move holds up no other. */
function someOf(waiting: readonly Detour[], failures: number): Detour[] {
  const start = Math.floor(Math.random() * waiting.length);
  return [...waiting.slice(start), ...waiting.slice(0, start)].slice(
    0,
    Math.ceil(waiting.length / 2 ** failures),
  );
}
