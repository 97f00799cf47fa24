import type { RecordShard } from "../record-shard.ts";
import { conflict, Refusal } from "../refusal.ts";
import type { Place, Window } from "../scope.ts";
import type { StoredRecord } from "../storage.ts";
import type { Participant } from "./participant.ts";
import type { Reader, Selection } from "./summary.ts";

/** A grant proves who is calling. This decides which records it is good for. */
export async function readerFor(
  shard: RecordShard,
  participant: Participant,
  caller: string,
  { spans, isLeftover }: Selection,
): Promise<Reader> {
  const { id, state, witnesses } = shard;
  // A retired disk is read once more, by the one that takes its place.
  if (caller !== id || shard.barred !== "retired") {
    if (!witnesses.isConfirmed && !shard.barred) await witnesses.confirm();
    shard.requireService();
    if (!witnesses.isConfirmed) throw conflict("unconfirmed", `shard ${id} has just started`);
  }
  const isHeld = spans.every((span) => state.tenures.within(span).every((one) => one?.holders.includes(id)));
  if (!isHeld && !isLeftover)
    throw conflict("not_the_holder", `shard ${id} does not hold all that was asked for`);
  const mayRead = (place: Place): boolean | undefined =>
    participant.session?.source.sends(caller, place) || state.tenures.of(place)?.holders.includes(caller);
  const scope = shard.scopeOf(spans);
  return async function* (window: Window): AsyncGenerator<StoredRecord[]> {
    for await (const page of scope.pages(shard.storage, window)) {
      if (!page.every(mayRead)) throw new Refusal(403, "not_granted", `${caller} may not read these keys`);
      yield page;
    }
  };
}
