import type { AnswerOf, BodyOf } from "../../protocol/handoff.ts";
import { isGivenUp } from "../ownership/edits.ts";
import type { RecordShard } from "../record-shard.ts";
import type { Place } from "../scope.ts";
import { positionOf } from "../storage.ts";
import type { Participant } from "./participant.ts";

/** Few enough that the shard's own requests hardly wait. */
const STEP_RECORDS = 2_048;

/** Whether a handoff has left the key's records here. Any others that are misplaced may be the only copy. */
export function isLeftover(shard: RecordShard, participant: Participant, place: Place): boolean {
  const tenure = shard.state.tenures.of(place);
  return tenure !== undefined && isGivenUp(shard.id, tenure) && !participant.needs(place);
}

/** Deletes the copies that this batch and earlier ones left, so a late or repeated call does no harm. */
export async function sweep(
  shard: RecordShard,
  participant: Participant,
  { batch, after }: BodyOf<"sweep">,
): Promise<AnswerOf<"sweep">> {
  if (!shard.directory) return {};
  shard.requireService();
  const isDue = (record: Place): boolean =>
    isLeftover(shard, participant, record) && (shard.state.tenures.of(record)?.batch ?? 0) <= batch;
  const left = shard.state.tenures.all().filter((tenure) => isGivenUp(shard.id, tenure));
  let seen = 0;
  for await (const page of shard.scopeOf(left).pages(shard.storage, { after }, true)) {
    const due = page.filter(isDue);
    if (due.length > 0) await shard.storage.remove(due.map(positionOf));
    seen += page.length;
    const last = page.at(-1);
    if (last && seen >= STEP_RECORDS) return { next: positionOf(last) };
  }
  return {};
}
