import { STAMP_HEADER } from "../../ring/protocol.ts";
import type { Outcome } from "../attempt.ts";
import { BACKLOG_BYTES_MAX, FanOut } from "../body/fan-out.ts";
import { deliver } from "../deliver.ts";
import type { Exchange } from "../exchange.ts";
import { isAbsent, Tally } from "./tally.ts";

/** Sends to every holder at once. Answers when `needed` have succeeded, and lets the rest finish in the background. */
export async function writeTo(
  exchange: Exchange,
  holders: readonly number[],
  needed: number,
): Promise<Outcome> {
  const { ring, upload, isolate } = exchange;
  const shards = holders.filter((index) => !ring.isDown(index));
  if (shards.length < needed) return { code: "no_shard", neverArrived: true };
  let fanOut: FanOut | undefined;
  if (upload && !(await exchange.canResend())) {
    if (upload.problem === "incomplete_body") return { code: upload.problem, neverArrived: true };
    if (!upload.claim(BACKLOG_BYTES_MAX)) return { code: "router_busy", neverArrived: true };
    fanOut = new FanOut(shards.length, upload.declaredBytes);
    exchange.context.waitUntil(fanOut.copy(upload.chunks(), needed, isolate.platform));
  }

  exchange.forwarded.set(STAMP_HEADER, isolate.stamps.next());
  const tally = new Tally(
    needed,
    (response) => response.status < 400 || (exchange.method === "DELETE" && isAbsent(response)),
  );
  const pending = new Set<Promise<void>>();
  for (const [place, index] of shards.entries()) {
    const branch = fanOut?.branches[place];
    const call = deliver(exchange, index, branch?.pipe).then((outcome) => {
      if (!outcome.response || outcome.response.status >= 400) branch?.leave();
      pending.delete(call);
      tally.add(outcome);
    });
    pending.add(call);
  }
  exchange.context.waitUntil(Promise.all(pending));

  // A refusal must wait for every holder, since one that is yet to answer may have applied the write.
  while (tally.missing > 0 && pending.size > 0) await Promise.race(pending);
  if (tally.missing > 0)
    return tally.closeWith(tally.refusal ?? { code: "no_write_quorum", neverArrived: false });
  const { accepted } = tally;
  return tally.closeWith(accepted.find(({ response }) => !isAbsent(response)) ?? accepted[0]!);
}
