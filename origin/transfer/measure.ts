import type { AnswerOf, BodyOf, Span } from "../../protocol/handoff.ts";
import type { RecordShard } from "../record-shard.ts";
import { sizeOf } from "../storage.ts";

const BYTES_PER_RECORD_MAX = 4_096;
const BYTES_BETWEEN_BREAKS = 2 * 1024 * 1024;

/** Counts the records of some spans. Past `recordsMax` it scales up from the hashes read, over which keys lie evenly. */
export async function measure(
  shard: RecordShard,
  { spans, recordsMax }: BodyOf<"measure">,
): Promise<AnswerOf<"measure">> {
  shard.requireService();
  let [records, bytes, breakAt] = [0, 0, BYTES_BETWEEN_BREAKS];
  for await (const page of shard.scopeOf(spans).pages(shard.storage, {})) {
    records += page.length;
    for (const record of page) bytes += sizeOf(record);
    const last = page.at(-1);
    if (last && (records >= recordsMax || bytes >= recordsMax * BYTES_PER_RECORD_MAX)) {
      const scale = hashesUpTo(spans, Infinity) / hashesUpTo(spans, last.hash);
      return { records: Math.round(records * scale), bytes: Math.round(bytes * scale), isSampled: true };
    }
    if (bytes < breakAt) continue;
    // A synchronous storage would otherwise keep every request waiting.
    await new Promise((resolve) => setTimeout(resolve, 0));
    breakAt = bytes + BYTES_BETWEEN_BREAKS;
  }
  return { records, bytes, isSampled: false };
}

function hashesUpTo(spans: readonly Span[], hash: number): number {
  return spans.reduce((sum, { start, end }) => sum + Math.max(0, Math.min(end, hash) - start + 1), 0);
}
