// Fills a disk that is new, or has lost records, from one other copy. The shard serves nothing meanwhile.
import type { AnswerOf, BodyOf, Tenure } from "../../protocol/handoff.ts";
import type { RecordShard } from "../record-shard.ts";
import { conflict } from "../refusal.ts";
import { type Reconciliation, reconcileStep } from "./reconcile.ts";

export async function refill(shard: RecordShard, order: BodyOf<"refill">): Promise<AnswerOf<"refill">> {
  const { id, state, storage, peers } = shard;
  const { peer, instance, spans, earlier, expiredBelow, after } = order;
  if (shard.barred !== "recovering") throw conflict("in_service", `shard ${id} is not being refilled`);

  const isShared = ({ holders }: Tenure): boolean => holders.includes(id) && holders.includes(peer.id);
  const scope = shard.scopeOf(spans ?? state.tenures.all().filter(isShared));
  const task: Reconciliation = {
    storage,
    scope,
    // Its own former disk is the whole truth.
    mode: peer.id === id ? "mirror" : "merge",
    ask: (name, body) => peers.call(peer, name, { ...body, isLeftover: spans !== undefined }, { instance }),
    // What an old disk has, and the first other holder lacks, was deleted if its tombstone can be gone.
    isDeleted: (own) =>
      spans === undefined &&
      !state.tenures.of(own)?.holders.some((holder) => earlier.includes(holder)) &&
      (state.profile.mayHaveDeleted === true || own.stamp < (expiredBelow ?? "")),
  };
  const { next } = await reconcileStep(task, after);
  // Raises the mark, so that an image from before this point is not taken for a full one.
  if (!next) await state.update();
  return { next };
}
