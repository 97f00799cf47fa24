// A shard's side of the control plane's two-phase commit. Its calls take turns.
import { conflict } from "../../origin/refusal.ts";
import { aborting, beginning, checkCanBegin, committing } from "../../origin/transfer/votes.ts";
import type { AnswerOf, BodyOf } from "../../protocol/handoff.ts";
import type { Discovery } from "../discovery.ts";
import { detourEntry, type Entry, extentOf, type Move, noDetour, phaseEntry } from "../entries.ts";
import { learnOutcome } from "../guests/homing.ts";
import { dropEmptyStrays } from "../guests/sorting.ts";
import type { TableShard } from "../shard.ts";
import { type Receiver, voteYes } from "./receiver.ts";
import { tidy } from "./tidy.ts";

export class Participant {
  readonly #shard: TableShard;
  readonly #receiver: Receiver;
  readonly #discovery: Discovery;

  constructor(shard: TableShard, receiver: Receiver, discovery: Discovery) {
    this.#shard = shard;
    this.#receiver = receiver;
    this.#discovery = discovery;
  }

  async begin({ batch, peers, dropsStrays }: BodyOf<"begin">): Promise<void> {
    const shard = this.#shard;
    const id = String(batch.id);
    if (shard.openMove?.id === id) return;
    checkCanBegin(shard, batch);
    const [transfer, ...others] = batch.transfers;
    if (!transfer || others.length > 0 || transfer.to.length > 1)
      throw conflict("not_pairwise", "tables move from one shard to one other");
    const [receiver] = transfer.receivers;
    const source = receiver === undefined ? undefined : transfer.sources[0];
    const { stamp } = await this.#discovery.requireKnown();
    const move = { id, source, receiver, pauseMs: batch.pauseMs, stamp, batch };
    if (receiver === shard.id) await this.#checkNoStrays(move, dropsStrays === true);

    // Guests can go home later.
    if (shard.openMove) await shard.giveUp(shard.openMove);
    await learnOutcome(shard);
    await tidy(shard);
    await shard.state.update(() => {
      checkCanBegin(shard, batch);
      if (shard.entry("move")) throw conflict("busy", `shard ${shard.id} is sending or taking a new tenant`);
      return { ...beginning(shard, { batch, peers }), others: [["move", move], phaseEntry("copying", move)] };
    });
  }

  copy({ batch }: BodyOf<"copy">): Promise<AnswerOf<"copy">> {
    return this.#receiver.copy(this.#shard.requireMove(String(batch)));
  }

  async prepare({ batch }: BodyOf<"prepare">): Promise<AnswerOf<"prepare">> {
    const shard = this.#shard;
    if (shard.state.vote?.id === batch) return { voted: true };
    const move = shard.requireMove(String(batch));
    if (move.receiver === shard.id) {
      const waitsFor = await this.#receiver.vote(move);
      return { voted: waitsFor === undefined, waitsFor };
    }
    // The receiver votes only on rows that it read in this pause, so the source need only still be in it.
    await shard.catalog.at(move.stamp, true);
    await voteYes(shard, move, move.source === shard.id ? "paused" : "copying");
    return { voted: true };
  }

  async commit(decision: BodyOf<"commit">): Promise<void> {
    const shard = this.#shard;
    const move = shard.openMove;
    if (!move || !committing(shard, decision)) return;
    await shard.advance(move, ["voted"], "committed", () => ({
      ...committing(shard, decision),
      others: detoursAfter(shard, move),
    }));
  }

  async abort(decision: BodyOf<"abort">): Promise<void> {
    const shard = this.#shard;
    if (!aborting(shard, decision)) return;
    await shard.state.update(() => {
      const update = aborting(shard, decision);
      const move = shard.openMove;
      return { ...update, others: update && move && "batch" in move ? [phaseEntry("aborted")] : [] };
    });
  }

  async #checkNoStrays(move: Move, dropsStrays: boolean): Promise<void> {
    const shard = this.#shard;
    const strays = { states: ["stray"], within: extentOf(move) } as const;
    await dropEmptyStrays(shard);
    if (dropsStrays) return shard.database.keys.changeAll(strays, "spare");
    const [stray] = await shard.database.keys.list(strays, 1);
    if (stray) {
      const key = JSON.stringify(stray.key);
      throw conflict(
        "has_strays",
        `shard ${shard.id} has misplaced rows for key ${key}, which the move would overwrite`,
      );
    }
  }
}

/** The notes of guests go with their slots. A guest of the receiver is at home from now on. */
export function detoursAfter(shard: TableShard, move: Move): Entry[] {
  if (move.receiver === undefined) return [];
  const old = shard.detours.filter((detour) => shard.scope?.has(detour));
  const taken = (shard.entry("detours") ?? []).filter(({ to }) => to !== shard.id);
  return [...old.map(noDetour), ...taken.map(detourEntry)];
}
