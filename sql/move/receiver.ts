// The side of a move that takes the rows. Its copy runs in the background, in whichever process was asked first.
import { conflict, messageOf } from "../../origin/refusal.ts";
import type { AnswerOf } from "../../protocol/handoff.ts";
import type { Writers } from "../database.ts";
import type { Copy, Detour, Move, PhaseName } from "../entries.ts";
import { findGuests } from "../guests/sorting.ts";
import { ask } from "../messages.ts";
import type { TableShard } from "../shard.ts";
import { atMost, sleep } from "../waiting.ts";
import { type Copying, catchUp, copyChanges, copyKeys, type Tally } from "./copy.ts";

const ANSWER_MS = 1_000;
/** A pause is tried briefly at first. If writes keep overlapping, each try may hold requests for longer. */
const HOLD_MS = { first: 40, growth: 1.3, most: 4_000 };
const DEFERRALS = { brief: 10, most: 50 };

export class Receiver {
  readonly #shard: TableShard;
  readonly #tally: Tally = { records: 0, bytes: 0 };
  #task: Promise<void> | undefined;
  #running: { readonly move: Move; readonly abort: AbortController } | undefined;

  constructor(shard: TableShard) {
    this.#shard = shard;
  }

  /** For every change of the shard's state. */
  stopIfEnded(): void {
    const running = this.#running;
    if (running && this.#shard.openMove?.id !== running.move.id)
      running.abort.abort(conflict("batch_ended", `shard ${this.#shard.id} has given up this move`));
  }

  async copy(move: Move): Promise<AnswerOf<"copy">> {
    if (!this.#copyOf(move).isCaughtUp) {
      this.#task ??= this.#catchUp(move).finally(() => {
        this.#task = undefined;
      });
      await atMost(ANSWER_MS, this.#task);
      await this.#shard.claim.catchUp();
    }
    const { isCaughtUp = false, error, waitsFor } = this.#copyOf(move);
    if (error !== undefined) throw conflict("copy_failed", error);
    const answer = { done: isCaughtUp, ...this.#tally, waitsFor: this.#tally.waitsFor ?? waitsFor };
    Object.assign(this.#tally, { records: 0, bytes: 0 });
    return answer;
  }

  /** Pauses the source, takes its last changes and votes yes. Otherwise gives what it waits for. */
  async vote(move: Move): Promise<string | undefined> {
    const shard = this.#shard;
    const { source } = move;
    let waitsFor: string | undefined = "a clean-up to end";
    await this.#withCopying(move, async (copying) => {
      const { cursor, deferrals, isCaughtUp } = this.#copyOf(move);
      if (!cursor || !isCaughtUp || shard.phase !== "copying") return;
      // A migration after this is as good as one after the move, so the pause need not wait for the look.
      await shard.catalog.at(move.stamp, true);
      waitsFor = undefined;
      if (source === undefined)
        return voteYes(
          shard,
          move,
          "copying",
          (await findGuests(shard)).filter((detour) => shard.scope?.has(detour)),
        );
      const body = { move: move.id, after: cursor.place, holdMs: holdMsFor(move, deferrals) };
      const frozen = await ask(shard.peers, source, "freeze", body);
      if ("waitsFor" in frozen) {
        waitsFor = `${frozen.waitsFor} at shard ${source}`;
        if (deferrals >= DEFERRALS.most) throw conflict("busy", `it waited too long for ${waitsFor}`);
        return this.#note({ move: move.id, cursor, deferrals: deferrals + 1, waitsFor });
      }
      await copyChanges(copying, source, cursor);
      await copyKeys(copying, source, frozen.keys);
      await voteYes(
        shard,
        move,
        "copying",
        frozen.detours.map((detour) => shard.detourTo(detour.to, detour)),
      );
    });
    return waitsFor;
  }

  async #catchUp(move: Move): Promise<void> {
    const { deferrals } = this.#copyOf(move);
    // Between two tries the tenants must be served.
    if (deferrals > 0) await sleep(2 * holdMsFor(move, deferrals));
    await this.#withCopying(move, async (copying) => {
      const copy = this.#copyOf(move);
      if (copy.isCaughtUp || copy.error !== undefined) return;
      // If this process dies now, the next one must not trust the rows.
      if (copy.cursor) await this.#note({ ...copy, cursor: undefined });
      await this.#note({ ...copy, cursor: await catchUp(copying, copy.cursor), isCaughtUp: true });
    }).catch((error: unknown) => this.#note({ move: move.id, deferrals, error: messageOf(error) }));
  }

  async #withCopying(move: Move, work: (copying: Copying) => Promise<void>): Promise<void> {
    const shard = this.#shard;
    const run = async (writers: Writers): Promise<void> => {
      await shard.claim.catchUp();
      shard.requireMove(move.id);
      const abort = new AbortController();
      this.#running = { move, abort };
      const tables = await shard.catalog.at(move.stamp);
      await work({ shard, move, tables, writers, signal: abort.signal, tally: this.#tally });
    };
    try {
      await shard.database.withWriters(ANSWER_MS, run);
    } catch (error) {
      // A migration makes statements fail in many ways, and is the cause to name.
      await shard.catalog.at(move.stamp, true);
      throw error;
    } finally {
      this.#tally.waitsFor = undefined;
    }
  }

  #copyOf({ id }: Move): Copy {
    const copy = this.#shard.entry("copy");
    return copy?.move === id ? copy : { move: id, deferrals: 0 };
  }

  #note(copy: Copy): Promise<void> {
    const shard = this.#shard;
    return shard.state.note(() => (shard.openMove?.id === copy.move ? [["copy", copy]] : []));
  }
}

/** `detours` are those that the shard takes over if the move commits. */
export async function voteYes(
  shard: TableShard,
  move: Move,
  from: PhaseName,
  detours?: readonly Detour[],
): Promise<void> {
  await shard.advance(move, [from], "voted", () => {
    shard.requireService();
    return {
      vote: "batch" in move ? move.batch : undefined,
      others: detours?.length ? [["detours", detours]] : [],
    };
  });
}

function holdMsFor({ pauseMs }: Move, deferrals: number): number {
  const grown = HOLD_MS.first * HOLD_MS.growth ** Math.max(0, deferrals - DEFERRALS.brief);
  return Math.round(Math.min(HOLD_MS.most, pauseMs / 3, grown));
}
