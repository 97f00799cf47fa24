// How much of the past is kept.
import { memoized } from "../../../ring/build/memoized.ts";
import { RINGS_MAX } from "../../../ring/limits.ts";
import { neededLayouts, partsOf, type RingRecord } from "./record.ts";

const VERSIONS_KEPT = 100;
/** Over all rings, beyond what they need now. It keeps the largest backup under Cloudflare's 100 MB request limit. */
const HISTORY_BYTES_MAX = 32 * 1024 * 1024;

const pastBytes = memoized((record: RingRecord): number => {
  const sizes = new Map(
    record.history.flatMap((entry) => partsOf(entry.layout)).map((part) => [part.id, part.bytes]),
  );
  for (const part of neededLayouts(record).flatMap(partsOf)) sizes.delete(part.id);
  return [...sizes.values()].reduce((sum, size) => sum + size, 0);
});

/** The records that must change for history to fit: trimmed, or undefined where a deleted ring is forgotten. */
export function trimHistory(records: readonly RingRecord[]): Map<string, RingRecord | undefined> {
  const kept = new Map(records.map((record) => [record.name, record]));
  const changed = new Map<string, RingRecord | undefined>();
  const replace = (name: string, record: RingRecord | undefined): void => {
    changed.set(name, record);
    if (record) kept.set(name, record);
    else kept.delete(name);
  };

  for (const record of records) {
    if (record.history.length > VERSIONS_KEPT)
      replace(record.name, { ...record, history: record.history.slice(-VERSIONS_KEPT) });
  }
  // A deleted store is never forgotten by itself, or its name could come back with its keys elsewhere.
  const deleted = records
    .filter((record) => !record.live && !record.deleted)
    .sort((a, b) => a.history.at(-1)!.at - b.history.at(-1)!.at);
  while (deleted.length > RINGS_MAX) replace(deleted.shift()!.name, undefined);

  while ([...kept.values()].reduce((sum, record) => sum + pastBytes(record), 0) > HISTORY_BYTES_MAX) {
    // The last two entries go last: they are what undoes the latest change, or a deletion.
    const [largest] = [...kept.values()]
      .filter((record) => pastBytes(record) > 0)
      .sort(
        (a, b) => Number(b.history.length > 2) - Number(a.history.length > 2) || pastBytes(b) - pastBytes(a),
      );
    const history = largest!.history.slice(1);
    // A handoff's batches make no entries, so its only one can hold a table that is no longer live.
    const last = { ...largest!.history[0]!, layout: undefined };
    replace(largest!.name, { ...largest!, history: history.length > 0 ? history : [last] });
  }
  return changed;
}
