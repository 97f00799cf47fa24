// Takes in routers' reports. They arrive through a binding, so they carry no token.
import * as z from "zod";
import {
  FIRST,
  isError,
  REPORT_CALLS_MAX,
  type Report,
  type ReportAnswer,
  type SampledCall,
} from "../../../protocol/report.ts";
import { list } from "../../../ring/build/spec/fields.ts";
import type { Core } from "../../core/index.ts";
import { gapFor, withReport } from "./fleet.ts";
import type { TrafficStore } from "./store.ts";

/** Five times the budget. Beyond it a report is not even read, so that a surge leaves time for operators. */
const READ_PER_SECOND_MAX = 100;
const SURGE_GAP_MS = 120_000;
const DAY_MS = 86_400_000;

const duration = z.number().min(0).max(DAY_MS);
const call = z.tuple([
  z.string(),
  z.int().min(0),
  z.string().nullable(),
  z.uint32().nullable(),
  z.uint32(),
  z.uint32(),
  duration,
  z.number().min(1).max(1e9),
]);
const report: z.ZodType<Report> = z.object({
  gapMs: duration,
  spanMs: duration,
  calls: list(call, REPORT_CALLS_MAX, "calls a report"),
});

export function reportReceiver(core: Core, store: TrafficStore): (request: Request) => Promise<Response> {
  let [lastSecond, reports] = [0, 0];
  return (request) => {
    const second = Math.floor(core.plane.now() / 1000);
    reports = second === lastSecond ? reports + 1 : 1;
    lastSecond = second;
    return receive(core, store, request, reports > READ_PER_SECOND_MAX);
  };
}

async function receive(
  { plane, hooks }: Core,
  store: TrafficStore,
  request: Request,
  isSurge: boolean,
): Promise<Response> {
  const answer = (status: number, gapMinMs: number): Response => {
    const gapMs = Math.max(gapMinMs, gapFor(store.fleet, plane.now()));
    return Response.json({ gapMs } satisfies ReportAnswer, { status });
  };
  if (isSurge) {
    await request.body?.cancel();
    return answer(429, SURGE_GAP_MS);
  }
  const { data } = report.safeParse(await request.json().catch(() => undefined));
  if (!data) return answer(400, SURGE_GAP_MS);

  let requests = 0;
  const byRing = new Map<string, SampledCall[]>();
  for (const each of data.calls) {
    const [ring, , shard, , marks, status, , weight] = each;
    if (!byRing.has(ring)) byRing.set(ring, []);
    byRing.get(ring)!.push(each);
    if (marks & FIRST) requests += weight;
    if (shard !== null && isError(status)) for (const feature of hooks) feature.onShardError?.(ring, shard);
  }
  if (plane.settings.pacesReports) store.fleet = withReport(store.fleet, data.gapMs, requests, plane.now());
  for (const [name, calls] of byRing) {
    const ring = plane.rings.get(name);
    if (ring) store.add(ring, calls, data.spanMs);
  }
  return answer(200, 0);
}
