// The side of a move that has the rows. Each call may reach another process, so all that it knows is stored.
import { conflict } from "../../origin/refusal.ts";
import type { Parts } from "../database.ts";
import { extentOf, type Move } from "../entries.ts";
import { keepOwn } from "../guests/sorting.ts";
import type { Answer, Body, StreamBody } from "../messages.ts";
import { PAGE_KEYS, type TableShard } from "../shard.ts";
import { outlast } from "../waiting.ts";

const KEYS_WAIT_MS = 1_000;
export const OPEN_TRANSACTION = "an open transaction that has written to a moving tenant";

/** A key's rows may be read only once `awaited` is empty: an older transaction's writes are not logged. */
export async function listKeys(
  shard: TableShard,
  caller: string,
  body: Body<"keys">,
): Promise<Answer<"keys">> {
  const move = await moveTo(shard, caller, body.move);
  await keepOwn(shard, (place) => !shard.isPaused(place));
  const page = await admit(shard, move, body.after, KEYS_WAIT_MS, body.earlier);
  return { ...page, shape: body.after === 0 ? (await shard.catalog.at(move.stamp)).shape : undefined };
}

export async function readRows(shard: TableShard, caller: string, body: StreamBody<"rows">): Promise<Parts> {
  const move = await moveTo(shard, caller, body.move);
  const leaving = await shard.database.keys.count({ states: ["leaving"], keys: body.keys });
  if (leaving !== body.keys.length) throw conflict("not_granted", "these keys are not all part of the move");
  return (await shard.catalog.at(move.stamp)).readRows(body.keys);
}

export async function readChanges(
  shard: TableShard,
  caller: string,
  body: StreamBody<"changes">,
): Promise<Parts> {
  const move = await moveTo(shard, caller, body.move);
  return (await shard.catalog.at(move.stamp)).readChanges(body);
}

/**
 * Stops all writes to the move's keys, or else serves on and says what was in the way. No step waits for longer
 * than `holdMs`. Once it has succeeded, only the end of the move lets a write through.
 */
export async function freeze(
  shard: TableShard,
  caller: string,
  body: Body<"freeze">,
): Promise<Answer<"freeze">> {
  const { after, holdMs } = body;
  const { keys } = shard.database;
  const move = await moveTo(shard, caller, body.move);
  const thaw = async (waitsFor: string): Promise<Answer<"freeze">> => {
    await shard.advance(move, ["holding", "paused"], "copying");
    return { waitsFor };
  };
  if ((await outlast(() => keys.openMovingWrites(), holdMs)).length > 0)
    return { waitsFor: OPEN_TRANSACTION };

  // The agents hold new requests first, since one that is running may yet begin a transaction.
  await shard.advance(move, ["copying"], "holding");
  const reports = await shard.claim.reports(holdMs, ({ writingMs = Infinity }) => writingMs > holdMs);
  if (!reports) return thaw("a slow request, or an agent that does not answer");
  if (reports.some(({ writingMs }) => writingMs !== undefined))
    return thaw("a slow write to a moving tenant");
  await keepOwn(shard, () => true);

  await shard.advance(move, ["holding"], "paused");
  if (!(await keys.outlastMovingWrites(holdMs))) return thaw(OPEN_TRANSACTION);
  const { awaited, ...page } = await admit(shard, move, after, holdMs);
  if (awaited.length > 0) return thaw(OPEN_TRANSACTION);
  if (page.keys.length === PAGE_KEYS) return thaw("new tenants to be copied");
  return {
    ...page,
    detours: "guests" in move ? [] : shard.detours.filter((detour) => shard.scope?.has(detour)),
  };
}

async function admit(
  shard: TableShard,
  move: Move,
  after: number,
  waitMs: number,
  earlier?: Body<"keys">["earlier"],
): Promise<Answer<"keys">> {
  const { keys } = shard.database;
  shard.requireMove(move.id);
  const filter = { states: ["guests" in move ? "guest" : "held"], within: extentOf(move) } as const;
  const page = await keys.admit(filter, shard.nonce, after, PAGE_KEYS);
  const names = page.keys.map(({ key }) => key);
  // Later transactions are logged, and need not be waited for, but only if the page has no more keys than it had.
  const among = earlier?.place === page.place ? earlier.awaited : undefined;
  return {
    ...page,
    awaited: names.length > 0 ? await outlast(() => keys.openWrites(names), waitMs, among) : [],
  };
}

async function moveTo(shard: TableShard, caller: string, id: string): Promise<Move> {
  await shard.requireTrust();
  const move = shard.requireMove(id);
  if (move.source === shard.id && move.receiver === caller) return move;
  throw conflict("not_granted", `shard ${shard.id} sends nothing to ${caller} in this move`);
}
