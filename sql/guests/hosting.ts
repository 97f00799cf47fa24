// The host's side of a guest's way home. The host decides the move, so it can always give one up.
import type { Discovery } from "../discovery.ts";
import { detourEntry, type Entry, type Move, noDetour, phaseEntry, randomName } from "../entries.ts";
import { type Answer, ask, type Body } from "../messages.ts";
import { tidy } from "../move/tidy.ts";
import type { TableShard } from "../shard.ts";

export const GUEST_PAUSE_MS = 3_000;
/** A guest that is never quiet goes home after this many settling times. */
const SETTLES_MAX = 12;
/** Requests that were on their way here are sent back for this long. */
const FORWARDS_MS = 10_000;

/** Begins a move of those guests that have settled: a sign-up often leaves work for this shard's own jobs. */
export async function offer(
  shard: TableShard,
  discovery: Discovery,
  settleMs: number,
  home: string,
  { keys: wanted }: Body<"offer">,
): Promise<Answer<"offer">> {
  await shard.requireTrust();
  await tidy(shard);
  const { keys } = shard.database;
  const known = await keys.list({ states: ["new", "guest", "leaving"], keys: wanted }, wanted.length);
  const names = new Set(known.map(({ key }) => key));
  const unknown = wanted.filter((key) => !names.has(key));
  const youngerThan = async (ageMsMax: number): Promise<string[]> =>
    (await keys.list({ states: ["guest"], keys: wanted, ageMsMax }, wanted.length)).map(({ key }) => key);
  const unsettled = new Set(
    shard.isVacant
      ? []
      : [
          ...(await youngerThan(settleMs)),
          ...(await keys.written(await youngerThan(SETTLES_MAX * settleMs), settleMs)),
        ],
  );
  const guests = known
    .filter(({ key, state }) => state === "guest" && !unsettled.has(key))
    .map(({ hash, key }) => ({ hash, key }));
  if (guests.length === 0 || shard.entry("move")) return { guests: [], unknown };

  const { stamp } = await discovery.requireKnown();
  const move = { id: randomName(), source: shard.id, receiver: home, pauseMs: GUEST_PAUSE_MS, stamp, guests };
  await shard.state.note(() => (shard.entry("move") ? [] : [["move", move], phaseEntry("copying", move)]));
  return shard.openMove?.id === move.id ? { move: move.id, guests, unknown } : { guests: [], unknown };
}

/** The home has voted yes. It asks until it has an answer, which is always the same. */
export async function decide(
  shard: TableShard,
  home: string,
  { move: id }: Body<"decide">,
): Promise<Answer<"decide">> {
  await shard.requireTrust();
  const move = shard.openMove;
  const sent = `sent/${home}`;
  if (move?.id === id && move.receiver === home && "guests" in move) {
    const onward = move.guests.map((guest) =>
      detourEntry({ ...shard.detourTo(home, guest), leftAt: Date.now() }),
    );
    await shard.catalog
      .at(move.stamp, true)
      .then(() => shard.advance(move, ["paused"], "committed", () => ({ others: [...onward, [sent, id]] })))
      .catch(() => shard.giveUp(move));
    await shard.claim.catchUp();
  }
  return { isCommitted: shard.state.others.get(sent) === id };
}

/** Ends a move whose receiver has forgotten it, or is away. */
export async function checkOnHome(shard: TableShard, move: Move, home: string): Promise<void> {
  const answer = await ask(shard.peers, home, "taking", { move: move.id }).catch(() => undefined);
  if (!answer?.isTaking) await shard.giveUp(move);
}

export function forgetDeparted(shard: TableShard): Promise<void> {
  const isOver = (leftAt: number | undefined): boolean =>
    leftAt !== undefined && Math.abs(Date.now() - leftAt) > FORWARDS_MS;
  return shard.state.note((): Entry[] => shard.detours.filter(({ leftAt }) => isOver(leftAt)).map(noDetour));
}
