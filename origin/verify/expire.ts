import type { AnswerOf, BodyOf, Position } from "../../protocol/handoff.ts";
import type { RecordShard } from "../record-shard.ts";
import { conflict } from "../refusal.ts";
import { positionOf, type StoredRecord } from "../storage.ts";
import { EVERYTHING } from "./audit.ts";

const STEP_RECORDS = 2_048;

/** Deletes old tombstones. The control plane has seen to it that every holder has them, and refuses older writes. */
export async function expire(
  shard: RecordShard,
  { below, after }: BodyOf<"expire">,
): Promise<AnswerOf<"expire">> {
  const { state, storage } = shard;
  if ((shard.requireService().floor ?? "") < below)
    throw conflict("floor_too_low", `shard ${shard.id} still takes writes from before ${below}`);
  if ((state.profile.expiredBelow ?? "") < below) await state.update({ profile: { expiredBelow: below } });

  const isExpired = (record: StoredRecord | undefined): boolean =>
    record?.value === null && record.stamp < below;
  const due: Position[] = [];
  let [seen, next] = [0, undefined as Position | undefined];
  for await (const page of EVERYTHING.pages(storage, { after })) {
    due.push(...page.filter((record) => isExpired(record) && shard.holds(record)).map(positionOf));
    seen += page.length;
    const last = page.at(-1);
    if (!last || seen < STEP_RECORDS) continue;
    next = positionOf(last);
    break;
  }
  // `remove` takes no condition, so a write between the look and the removal would be lost.
  for (const position of due) {
    await shard.visits.alone(position.key, async () => {
      if (isExpired(await storage.get(position))) await storage.remove([position]);
    });
  }
  return { next };
}
