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
import type { Plane } from "../../core/plane.ts";
import { hurryProbe } from "../health/index.ts";
import { bookOf } from "./book.ts";
import { gapFor, withReport } from "./fleet.ts";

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

const intake = (): { second: number; reports: number } => ({ second: 0, reports: 0 });

export async function receiveReport(plane: Plane, request: Request): Promise<Response> {
  const book = bookOf(plane);
  const answer = (status: number, gapMinMs: number): Response => {
    const gapMs = Math.max(gapMinMs, gapFor(book.fleet, plane.now()));
    return Response.json({ gapMs } satisfies ReportAnswer, { status });
  };
  if (isSurge(plane)) {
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
    if (shard !== null && isError(status)) hurryProbe(plane, ring, shard);
  }
  // A local runtime has one isolate and no quota.
  if (!plane.env.RINGWAY_LOCAL) book.fleet = withReport(book.fleet, data.gapMs, requests, plane.now());
  for (const [name, calls] of byRing) {
    const ring = plane.rings.get(name);
    if (ring) book.add(ring, calls, data.spanMs);
  }
  return answer(200, 0);
}

function isSurge(plane: Plane): boolean {
  const memory = plane.memory(intake);
  const second = Math.floor(plane.now() / 1000);
  memory.reports = memory.second === second ? memory.reports + 1 : 1;
  memory.second = second;
  return memory.reports > READ_PER_SECOND_MAX;
}
