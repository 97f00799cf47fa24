// The home fetches its guests, by the same steps as a batch, and asks the host for the decision.
import type { Discovery } from "../discovery.ts";
import { type Detour, type Move, noDetour, phaseEntry } from "../entries.ts";
import { ask } from "../messages.ts";
import type { Receiver } from "../move/receiver.ts";
import { tidy } from "../move/tidy.ts";
import { PAGE_KEYS, type TableShard } from "../shard.ts";
import { sleep } from "../waiting.ts";
import { GUEST_PAUSE_MS } from "./hosting.ts";

const DECISION_TIMEOUT_MS = 2_000;
const JITTER_MS = 300;

/** The keys of this shard that are guests elsewhere. */
export function absentees(shard: TableShard): Detour[] {
  return shard.detours.filter(({ to, leftAt }) => to !== shard.id && leftAt === undefined);
}

export async function fetchGuests(
  shard: TableShard,
  receiver: Receiver,
  discovery: Discovery,
  host: string,
  waiting: readonly Detour[],
): Promise<void> {
  if (wasAbandoned(shard, host, waiting))
    return dropDetours(
      shard,
      host,
      waiting.map(({ key }) => key),
    );
  // Two shards that fetch from each other in step would each find the other busy.
  await sleep(JITTER_MS * Math.random());
  await tidy(shard);
  if (shard.entry("move")) return;
  const { stamp } = await discovery.requireKnown();
  const keys = waiting.slice(0, PAGE_KEYS - 1).map(({ key }) => key);
  const { move: id, guests, unknown } = await ask(shard.peers, host, "offer", { keys });
  await dropDetours(shard, host, unknown);
  if (id === undefined) return;

  const move = { id, source: host, receiver: shard.id, pauseMs: GUEST_PAUSE_MS, stamp, guests };
  const isExpected = (): boolean =>
    guests.every((guest) => shard.isHome(guest) && shard.detourOf(guest.key)?.to === host);
  await shard.state.note(() =>
    !shard.entry("move") && isExpected() ? [["move", move], phaseEntry("copying", move)] : [],
  );
  if (shard.openMove?.id === id) await takeGuests(shard, receiver, move);
  else await release(shard, move);
}

/** Also takes over a move that another process began. */
export async function takeGuests(shard: TableShard, receiver: Receiver, move: Move): Promise<void> {
  try {
    while (shard.openMove?.id === move.id && shard.phase === "copying")
      if ((await receiver.copy(move)).done) await receiver.vote(move);
  } catch (error) {
    await shard.giveUp(move);
    throw error;
  } finally {
    if (shard.openMove?.id !== move.id) await release(shard, move);
  }
  await learnOutcome(shard);
  await tidy(shard);
}

/** Frees the host at once. It would also find out by itself. */
async function release({ peers }: TableShard, { id, source = "" }: Move): Promise<void> {
  await ask(peers, source, "release", { move: id }, DECISION_TIMEOUT_MS).catch(() => {});
}

/** Does nothing unless this shard has voted on taking guests. */
export async function learnOutcome(shard: TableShard): Promise<void> {
  const move = shard.openMove;
  if (!move || !("guests" in move) || move.source === undefined || shard.phase !== "voted") return;
  const waiting = move.guests.flatMap(({ key }) => shard.detourOf(key) ?? []);
  // If the host is gone for good, this copy is the only one.
  const { isCommitted } = wasAbandoned(shard, move.source, waiting)
    ? { isCommitted: true }
    : await ask(shard.peers, move.source, "decide", { move: move.id }, DECISION_TIMEOUT_MS);
  await shard.state.update(() => {
    if (shard.openMove?.id !== move.id) return {};
    return {
      others: isCommitted ? [...move.guests.map(noDetour), phaseEntry("committed")] : [phaseEntry("aborted")],
    };
  });
}

function wasAbandoned({ directory }: TableShard, host: string, waiting: readonly Detour[]): boolean {
  const oustedAt = directory?.ousted.find(([id]) => id === host)?.[1] ?? 0;
  return waiting.length > 0 && waiting.every(({ since }) => since < oustedAt);
}

/** The host does not have these tenants, so their keys start empty here. */
export async function dropDetours(shard: TableShard, host: string, keys: readonly string[]): Promise<void> {
  if (keys.length === 0) return;
  let dropped: string[] = [];
  await shard.state.update(() => {
    dropped = shard.entry("move") ? [] : keys.filter((key) => shard.detourOf(key)?.to === host);
    return { others: dropped.map((key) => noDetour({ key })) };
  });
  await shard.database.keys.changeAll({ states: ["left"], keys: dropped }, null);
}
