// How many records and bytes a change will copy, by asking the shards that have them.
import pLimit from "p-limit";
import type { Span } from "../../../protocol/handoff.ts";
import type { Inspection } from "../../core/hooks.ts";
import type { Context } from "./context.ts";
import type { SpanMove } from "./moves.ts";
import { Superseded } from "./roster.ts";

const CALLS_MAX = 12;
const CONNECTIONS = 5;
const SPANS_MAX = 4_096;
/** For each shard. Beyond that it samples. The real call reads less, since the copy is waiting for it. */
const RECORDS_MAX = { dryRun: 65_536, real: 4_096 };

type Size = Pick<Inspection, "records" | "bytes" | "isSampled">;

/** Spans that one shard has, each of which goes to `copies` new holders. */
interface Lot {
  readonly source: string;
  readonly copies: number;
  readonly spans: Span[];
}

/** Empty if no shard answers. */
export async function measure(
  { roster, line }: Context,
  moves: readonly SpanMove[],
  dryRun: boolean,
): Promise<Size> {
  const isReady = (id: string): boolean => {
    const member = roster.state.members.get(id);
    return member?.stage.name === "current" && member.contact?.isVetted === true && !member.hasOldKit;
  };
  const lots = new Map<string, Lot>();
  for (const { from, to, start, end, key } of moves) {
    const copies = to.filter((id) => !from.includes(id)).length;
    const source = from.find(isReady) ?? from[0];
    if (copies === 0 || source === undefined) continue;
    const lot = lots.get(`${source} ${copies}`) ?? { source, copies, spans: [] };
    lots.set(`${source} ${copies}`, lot);
    lot.spans.push({ start, end, key });
  }
  const recordsMax = dryRun ? RECORDS_MAX.dryRun : RECORDS_MAX.real;
  const asked = [...lots.values()].filter(({ source }) => isReady(source)).slice(0, CALLS_MAX);
  const total = { records: 0, bytes: 0, hashes: 0, isSampled: false };
  await pLimit(CONNECTIONS).map(asked, async ({ source, copies, spans: all }) => {
    const spans = all.slice(0, SPANS_MAX);
    const size = await line
      .call(roster.member(source), "measure", { spans, recordsMax })
      .catch((error: unknown) => {
        if (error instanceof Superseded) throw error;
      });
    if (!size) return;
    total.records += copies * size.records;
    total.bytes += copies * size.bytes;
    total.hashes += hashesIn({ copies, spans });
    total.isSampled ||= size.isSampled;
  });
  if (lots.size === 0) return { records: 0, bytes: 0, isSampled: false };
  if (total.hashes === 0) return {};
  const scale = [...lots.values()].reduce((sum, lot) => sum + hashesIn(lot), 0) / total.hashes;
  const [records, bytes] = [Math.round(total.records * scale), Math.round(total.bytes * scale)];
  return { records, bytes, isSampled: total.isSampled || scale > 1 };
}

function hashesIn({ copies, spans }: Omit<Lot, "source">): number {
  return copies * spans.reduce((sum, { start, end }) => sum + end - start + 1, 0);
}
