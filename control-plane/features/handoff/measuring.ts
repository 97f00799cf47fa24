// How much a change moves: in slots, and in the records and bytes that the shards find in them.
import pLimit from "p-limit";
import type { Span } from "../../../protocol/handoff.ts";
import type { Inspection } from "../../core/hooks.ts";
import type { Context } from "./context.ts";
import type { SpanMove } from "./moves.ts";
import { Superseded } from "./roster.ts";

const CALLS_MAX = 12;
const CONNECTIONS = 5;
/** Kept in all, and sent to one shard. What lies beyond is estimated. */
const SPANS_MAX = { all: 50_000, each: 4_096 };
/** For each shard. Beyond that it samples. The real call reads less, since the copy is waiting for it. */
const RECORDS_MAX = { dryRun: 65_536, real: 4_096 };

type Size = Pick<Inspection, "records" | "bytes" | "isSampled">;

export interface Extent {
  hashes: number;
  slots: number;
  keys: number;
}

/** All that leaves one list of holders for `copies` new ones. */
export interface Flow extends Extent {
  readonly from: readonly string[];
  readonly copies: number;
  /** The first of them. */
  readonly spans: Span[];
}

export function flowsOf(moves: Iterable<SpanMove>): Flow[] {
  const flows = new Map<string, Flow>();
  let kept = 0;
  for (const { from, to, start, end, key } of moves) {
    const copies = to.filter((id) => !from.includes(id)).length;
    const name = `${from} ${copies}`;
    const flow = flows.get(name) ?? { from, copies, spans: [], hashes: 0, slots: 0, keys: 0 };
    flows.set(name, flow);
    flow.hashes += end - start + 1;
    flow[key === undefined ? "slots" : "keys"]++;
    if (kept++ < SPANS_MAX.all) flow.spans.push({ start, end, key });
  }
  return [...flows.values()];
}

/** Empty if no shard answers. */
export async function measure(
  { roster, line }: Context,
  flows: readonly Flow[],
  dryRun: boolean,
): Promise<Size> {
  const hashes = flows.reduce((sum, flow) => sum + flow.copies * flow.hashes, 0);
  if (hashes === 0) return { records: 0, bytes: 0, isSampled: false };
  const isReady = (id: string): boolean => {
    const member = roster.state.members.get(id);
    return member?.stage.name === "current" && member.contact?.isVetted === true && !member.hasOldKit;
  };
  const asked = new Map<string, { source: string; copies: number; spans: Span[] }>();
  for (const { from, copies, spans } of flows) {
    const source = from.find(isReady);
    const name = `${source} ${copies}`;
    if (source === undefined || copies === 0 || (asked.size === CALLS_MAX && !asked.has(name))) continue;
    const earlier = asked.get(name)?.spans ?? [];
    asked.set(name, { source, copies, spans: earlier.concat(spans).slice(0, SPANS_MAX.each) });
  }
  const recordsMax = dryRun ? RECORDS_MAX.dryRun : RECORDS_MAX.real;
  const total = { records: 0, bytes: 0, hashes: 0, isSampled: false };
  await pLimit(CONNECTIONS).map(asked.values(), async ({ source, copies, spans }) => {
    const size = await line
      .call(roster.member(source), "measure", { spans, recordsMax })
      .catch((error: unknown) => {
        if (error instanceof Superseded) throw error;
      });
    if (!size) return;
    total.records += copies * size.records;
    total.bytes += copies * size.bytes;
    total.hashes += copies * spans.reduce((sum, { start, end }) => sum + end - start + 1, 0);
    total.isSampled ||= size.isSampled;
  });
  if (total.hashes === 0) return {};
  const scale = hashes / total.hashes;
  const [records, bytes] = [Math.round(total.records * scale), Math.round(total.bytes * scale)];
  return { records, bytes, isSampled: total.isSampled || scale > 1 };
}
