// Brings a move's rows to the receiver: each key whole, and then what has changed, by primary key.
import { conflict } from "../../origin/refusal.ts";
import type { Place } from "../../origin/scope.ts";
import type { Cursor, Parts, Tables, Writer, Writers } from "../database.ts";
import { extentOf, type Move } from "../entries.ts";
import { unframed } from "../frames.ts";
import { ask, type Body } from "../messages.ts";
import { onlyIn, type Shape } from "../shape.ts";
import { PAGE_KEYS, type TableShard } from "../shard.ts";
import { OPEN_TRANSACTION } from "./source.ts";
import { OLD_COPIES, removeKeys } from "./sweep.ts";

/** Fewer changed rows than this are left for the pause. */
const CAUGHT_UP_RECORDS = 100;
/** Each writer's share of a page is cut into this many, so that a large tenant does not leave the others idle. */
const SHARES = 2;

export interface Tally {
  records: number;
  bytes: number;
  waitsFor?: string;
}

export interface Copying {
  readonly shard: TableShard;
  readonly move: Move;
  readonly tables: Tables;
  readonly writers: Writers;
  readonly signal: AbortSignal;
  readonly tally: Tally;
}

/** Goes on until little is left, or until rounds no longer get shorter. */
export async function catchUp(copying: Copying, from: Cursor | undefined): Promise<Cursor> {
  if (!from) await clearOldCopies(copying);
  const { source } = copying.move;
  if (source === undefined) return { place: 0, moment: "" };
  for (let cursor = from, last = Infinity; ; ) {
    const copied = await copyNewKeys(copying, source, cursor);
    const { records, moment } = await copyChanges(copying, source, copied);
    cursor = { ...copied, moment };
    if (records < CAUGHT_UP_RECORDS || records >= last) return cursor;
    last = records;
  }
}

async function clearOldCopies({ shard, move, tables, writers }: Copying): Promise<void> {
  const filter = { states: OLD_COPIES, within: extentOf(move) };
  for (;;) {
    const keys = await shard.database.keys.list(filter, PAGE_KEYS);
    if (keys.length === 0) return;
    await removeKeys(shard, writers[0], tables, keys);
  }
}

async function copyNewKeys(copying: Copying, source: string, from: Cursor | undefined): Promise<Cursor> {
  const { shard, move, tables, tally, signal } = copying;
  for (let cursor = from, earlier: Body<"keys">["earlier"]; ; signal.throwIfAborted()) {
    const page = await ask(shard.peers, source, "keys", {
      move: move.id,
      after: cursor?.place ?? 0,
      earlier,
    });
    if (page.shape) checkSameShape(shard.id, tables.shape, source, page.shape);
    earlier = page.awaited.length > 0 ? { place: page.place, awaited: page.awaited } : undefined;
    tally.waitsFor = earlier && `${OPEN_TRANSACTION} at shard ${source}`;
    if (earlier) continue;
    await copyKeys(copying, source, page.keys);
    // The first moment is from before any row was read.
    cursor = { place: page.place, moment: cursor?.moment ?? page.moment };
    if (page.keys.length < PAGE_KEYS) return cursor;
  }
}

export async function copyKeys(copying: Copying, source: string, places: readonly Place[]): Promise<void> {
  if (places.length === 0) return;
  const { shard, tables, writers } = copying;
  const names = places.map(({ key }) => key);
  const { keys } = shard.database;
  const earlier = await keys.list({ states: ["arriving"], keys: names }, names.length);
  if (earlier.length > 0)
    await writers[0].remove(
      tables,
      earlier.map(({ key }) => key),
      { archives: false },
    );
  const expected = new Set(
    await keys.change(places, {
      from: ["left", "arriving"],
      to: "arriving",
      adds: true,
      shard: source,
      phase: shard.nonce,
    }),
  );
  const unexpected = names.find((key) => !expected.has(key));
  if (unexpected !== undefined) {
    throw conflict(
      "has_strays",
      `shard ${shard.id} has rows of its own for key ${JSON.stringify(unexpected)}, which the move would overwrite`,
    );
  }
  const size = Math.ceil(names.length / (SHARES * writers.length));
  const queue = [...names];
  const work = async (writer: Writer): Promise<void> => {
    try {
      while (queue.length > 0) await copyRows(copying, source, writer, queue.splice(0, size));
    } finally {
      queue.length = 0;
    }
  };
  // None may still be writing when the caller hears of a failure.
  for (const outcome of await Promise.allSettled(writers.map(work)))
    if (outcome.status === "rejected") throw outcome.reason;
}

export async function copyChanges(
  copying: Copying,
  source: string,
  cursor: Cursor,
): Promise<{ records: number; moment: string }> {
  const { tables, writers } = copying;
  const [writer] = writers;
  const merge = await writer.writeChanges(tables, await partsOf(copying, source, "changes", cursor));
  if (merge.unmerged.length > 0) {
    await writer.remove(tables, merge.unmerged, { archives: false });
    await copyRows(copying, source, writer, merge.unmerged);
  }
  return merge;
}

async function copyRows(
  copying: Copying,
  source: string,
  writer: Writer,
  keys: readonly string[],
): Promise<void> {
  const records = await writer.writeRows(
    copying.tables,
    keys,
    await partsOf(copying, source, "rows", { keys }),
  );
  copying.tally.records += records;
}

async function partsOf(
  { shard, move, signal, tally }: Copying,
  source: string,
  name: string,
  body: object,
): Promise<Parts> {
  const stream = await shard.peers.stream(source, name, { ...body, move: move.id });
  if (!stream) throw new Error(`shard ${source} sent no rows`);
  return unframed(stream, signal, (bytes) => {
    tally.bytes += bytes;
  });
}

function checkSameShape(self: string, own: Shape, source: string, theirs: Shape): void {
  const [lacking, extra] = [onlyIn(theirs, own), onlyIn(own, theirs)];
  if (lacking === undefined && extra === undefined) return;
  const detail =
    lacking === undefined
      ? `${self} has ${extra}, and ${source} has not`
      : `${source} has ${lacking}, and ${self} has not`;
  throw conflict("schemas_differ", `the schemas differ: ${detail}. Run the same migrations on both`);
}
