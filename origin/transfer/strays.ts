import type { Batch, Tenure } from "../../protocol/handoff.ts";
import { isGivenUp } from "../ownership/edits.ts";
import type { RecordShard } from "../record-shard.ts";
import { conflict } from "../refusal.ts";
import { Scope } from "../scope.ts";

/** A copy overwrites what the receiver has. Only what a handoff left there is sure to exist elsewhere. */
export async function checkNoStrays({ id, state, storage }: RecordShard, batch: Batch): Promise<void> {
  const isLeft = (tenure: Tenure | undefined): boolean => tenure !== undefined && isGivenUp(id, tenure);
  const arriving = batch.transfers.filter(({ from }) => !from.includes(id)).flatMap(({ spans }) => spans);
  const pinned = new Set(batch.pins.map(({ key }) => key));
  const unknown = new Scope(
    arriving.flatMap((span) => state.tenures.gapsIn(span, isLeft)),
    (key) => pinned.has(key),
  );
  for await (const page of unknown.pages(storage, {}, true)) {
    if (page.some((record) => !isLeft(state.tenures.of(record))))
      throw conflict("has_strays", `shard ${id} has misplaced records, which the handoff would overwrite`);
  }
}
