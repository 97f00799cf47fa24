// Puts together what serves one instance of a database.
import { type ControlHandlers, type Parts, type PeerHandlers, readCall } from "../origin/calls.ts";
import type { ShardOptions } from "../origin/options.ts";
import type { Entries } from "../origin/ownership/claim.ts";
import { greet, meet } from "../origin/ownership/enrolment.ts";
import { conflict } from "../origin/refusal.ts";
import type { Place } from "../origin/scope.ts";
import { Server } from "../origin/serve/server.ts";
import type { Greeting } from "../protocol/handoff.ts";
import { audit, measure, troublesOf } from "./audit.ts";
import type { Catalog } from "./catalog.ts";
import type { Database } from "./database.ts";
import { Discovery } from "./discovery.ts";
import { enrolTables } from "./enrolment.ts";
import { DETOUR_PREFIX } from "./entries.ts";
import { framed } from "./frames.ts";
import { decide, offer } from "./guests/hosting.ts";
import { noteGuests } from "./guests/sorting.ts";
import { answering, STREAMS } from "./messages.ts";
import { Participant } from "./move/participant.ts";
import { Receiver } from "./move/receiver.ts";
import { freeze, listKeys, readChanges, readRows } from "./move/source.ts";
import { Sweeper } from "./move/sweep.ts";
import { TableShard } from "./shard.ts";
import type { SharedClaim } from "./shared-claim.ts";
import { Upkeep, type Workers } from "./upkeep.ts";

export interface TableKitOptions extends ShardOptions {
  readonly database: Database;
  /** How long a tenant that signed up on another shard than its own must be quiet before it is moved. */
  readonly settleMs: number;
  /** Keys take no more writes, and will most likely move. */
  onPaused?(isPaused: (place: Place) => boolean): void;
  /** Whether an answer for a key that has moved is still being sent. Its rows stay until it ends. */
  isStreaming?(hasMoved: (place: Place) => boolean): boolean;
  log(line: string): void;
}

export interface TableParts extends Parts {
  readonly shard: TableShard;
  readonly upkeep: Upkeep;
}

export function assemble(options: TableKitOptions, catalog: Catalog, claim: SharedClaim): TableParts {
  const shard = new TableShard(options, options.database, catalog, claim);
  const discovery = new Discovery(shard);
  const workers = { discovery, receiver: new Receiver(shard), sweeper: new Sweeper(shard, discovery) };
  const upkeep = new Upkeep(shard, workers, options.log);
  followState(shard, workers, options);
  return {
    shard,
    upkeep,
    server: new Server(shard, { holds: (place) => shard.isPaused(place) }),
    control: controlHandlers(shard, workers, upkeep),
    peer: peerHandlers(shard, workers, options),
  };
}

/** Acts on what any process of the shard has stored, this one included. */
function followState(shard: TableShard, { receiver }: Workers, options: TableKitOptions): void {
  const { claim, visits } = shard;
  const report = (): void => void claim.report().catch(() => {});
  const [followVetting, limitPause] = [vettingFollower(shard), pauseLimiter(shard)];
  claim.describe = () => {
    const [oldest] = shard.phase === "holding" ? visits.writesIn(shard.scope) : [];
    const isStreaming = options.isStreaming?.(
      (place) => shard.directory !== undefined && !shard.holds(place),
    );
    return { writingMs: oldest && Date.now() - oldest.startedAt, isStreaming };
  };
  visits.watchers.add((write) => shard.phase === "holding" && shard.isPaused(write) && report());
  claim.onChange = (entries) => {
    followVetting(entries);
    const hasDetour = [...entries.keys()].some((name) => name.startsWith(DETOUR_PREFIX));
    if (!hasDetour && !["phase", "profile", "vetted"].some((name) => entries.has(name))) return false;
    receiver.stopIfEnded();
    shard.ownershipChanged();
    // Nobody waits for these two, and they are what makes a pause long.
    if (hasDetour || !["paused", "voted"].includes(shard.phase)) report();
    if (entries.has("phase")) limitPause();
    if (shard.phase === "paused") options.onPaused?.((place) => shard.isPaused(place));
    return true;
  };
}

/** The control plane's word reaches one process, and counts for all. */
function vettingFollower(shard: TableShard): (entries: Entries) => void {
  const { claim, state, witnesses } = shard;
  let enrolment: number | undefined;
  return (entries) => {
    if (enrolment !== undefined && enrolment !== state.profile.enrolled?.sequence) witnesses.reset();
    enrolment = state.profile.enrolled?.sequence;
    const vetted = entries.has("vetted") ? shard.entry("vetted") : undefined;
    if (vetted?.instance !== claim.instance) return;
    if (vetted.isHalted) witnesses.bar("outdated");
    else witnesses.isConfirmed = true;
  };
}

/** Every process times a pause, since the one that began it may die before the vote. */
function pauseLimiter(shard: TableShard): () => void {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const restart = (): void => {
    const move = shard.openMove;
    clearTimeout(timer);
    if (move && ["holding", "paused"].includes(shard.phase) && shard.claim.rival === undefined)
      timer = setTimeout(() => shard.giveUp(move).catch(restart), move.pauseMs);
  };
  return restart;
}

function controlHandlers(
  shard: TableShard,
  { receiver, discovery, sweeper }: Workers,
  upkeep: Upkeep,
): ControlHandlers {
  const participant = new Participant(shard, receiver, discovery);
  const { instance } = shard.claim;
  const refuse = async (): Promise<never> => {
    throw conflict("keeps_tables", `shard ${shard.id} keeps tables, which have no copies`);
  };
  return {
    hello: async (body) => ({ ...(await greet(shard, body)), tables: await describe(shard, upkeep) }),
    enrol: (body) => enrolTables(shard, discovery, body),
    meet: (body) => meet(shard, body),
    // Another shard's database serves nothing here anyway, and may be in service at its own agents.
    halt: () =>
      shard.state.note(() => (shard.barred === "swapped" ? [] : [["vetted", { instance, isHalted: true }]])),
    // There is no other holder. What a move left behind can be brought back with `agent recover`.
    refill: async () => ({}),
    measure: (body) => measure(shard, body),
    begin: (body) => participant.begin(body),
    copy: (body) => participant.copy(body),
    prepare: (body) => participant.prepare(body),
    commit: (body) => participant.commit(body),
    abort: (body) => participant.abort(body),
    sweep: (body) => sweeper.release(body),
    audit: (body) => audit(shard, discovery, body),
    expire: async () => ({}),
    retire: refuse,
    deliver: refuse,
    discard: refuse,
  };
}

async function describe(shard: TableShard, { failures }: Upkeep): Promise<Greeting["tables"]> {
  const tables = await shard.catalog.current();
  const warnings = [
    ...tables.schema.refusals.map((refusal) => `no tenant can move to or from it, since ${refusal}`),
    ...(await tables.warnings()),
    ...(await troublesOf(shard)),
    ...Array.from(failures, ([chore, error]) => `${chore} fails: ${error}`),
  ];
  return { database: tables.database, idBlock: tables.idBlock, warnings };
}

function peerHandlers(
  shard: TableShard,
  { discovery }: Workers,
  { settleMs }: TableKitOptions,
): PeerHandlers {
  return {
    keys: answering("keys", (caller, body) => listKeys(shard, caller, body)),
    freeze: answering("freeze", (caller, body) => freeze(shard, caller, body)),
    guests: answering("guests", (caller, body) => noteGuests(shard, caller, body)),
    hosted: answering("hosted", async () => {
      await shard.requireTrust();
      return { guests: shard.detours.filter(({ to }) => to === shard.id) };
    }),
    offer: answering("offer", (caller, body) => offer(shard, discovery, settleMs, caller, body)),
    decide: answering("decide", (caller, body) => decide(shard, caller, body)),
    release: answering("release", async (caller, { move: id }) => {
      await shard.claim.catchUp();
      const move = shard.openMove;
      if (move?.id === id && move.receiver === caller) await shard.giveUp(move);
      return {};
    }),
    taking: answering("taking", async (_, { move }) => {
      await shard.claim.catchUp();
      return { isTaking: shard.openMove?.id === move };
    }),
    rows: async (caller, bytes) =>
      new Response(framed(await readRows(shard, caller, readCall(STREAMS.rows, bytes)))),
    changes: async (caller, bytes) =>
      new Response(framed(await readChanges(shard, caller, readCall(STREAMS.changes, bytes)))),
  };
}
