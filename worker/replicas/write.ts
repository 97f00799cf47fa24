import { STAMP_HEADER } from "../../protocol/names.ts";
import type { Outcome } from "../attempt.ts";
import { BACKLOG_BYTES_MAX, FanOut } from "../body/fan-out.ts";
import { deliver } from "../deliver.ts";
import type { Exchange } from "../exchange.ts";
import { isAbsent, Tally } from "./tally.ts";

type Calls = Map<Promise<void>, AbortController>;

/** Sends to every holder at once. Answers when `needed` have succeeded, and lets the rest finish in the background. */
export async function writeTo(
  exchange: Exchange,
  holders: readonly number[],
  needed: number,
): Promise<Outcome> {
  const { ring, upload, isolate } = exchange;
  const shards = holders.filter((index) => !ring.isDown(index));
  if (shards.length < needed) return { code: "no_shard", neverArrived: true };

  const body = await exchange.bodyUpTo(ring.rules.retry.bodyBytes);
  let fanOut: FanOut | undefined;
  if (upload && !body) {
    if (upload.problem || !upload.claim(BACKLOG_BYTES_MAX))
      return { code: upload.problem ?? "router_busy", neverArrived: true };
    fanOut = new FanOut(shards.length, upload.declaredBytes);
    exchange.context.waitUntil(fanOut.copy(upload.chunks(), needed, isolate.platform));
  }

  exchange.forwarded.set(STAMP_HEADER, isolate.stamps.next());
  const tally = new Tally(
    needed,
    (response) => response.status < 400 || (exchange.method === "DELETE" && isAbsent(response)),
  );
  const pending: Calls = new Map();
  for (const [place, index] of shards.entries()) {
    const branch = fanOut?.branches[place];
    const payload = branch?.pipe ?? { body, aborter: new AbortController() };
    const call = deliver(exchange, index, payload).then((outcome) => {
      if (!outcome.response || outcome.response.status >= 400) branch?.leave();
      pending.delete(call);
      tally.add(outcome);
    });
    pending.set(call, payload.aborter);
  }

  // A refusal must wait for every holder, since one that is yet to answer may have applied the write.
  while (tally.missing > 0 && pending.size > 0) await Promise.race(pending.keys());
  if (tally.missing > 0)
    return tally.closeWith(tally.refusal ?? { code: "no_write_quorum", neverArrived: false });
  finishInBackground(exchange, pending, fanOut ? BACKLOG_BYTES_MAX : (body?.length ?? 0));
  const { accepted } = tally;
  return tally.closeWith(accepted.find(({ response }) => !isAbsent(response)) ?? accepted[0]!);
}

/** A holder that hangs must not fill the isolate with bodies. What it misses is left for repair. */
function finishInBackground({ isolate: { buffers }, context }: Exchange, calls: Calls, bytes: number): void {
  const owner = Symbol();
  if (!buffers.claim(owner, bytes, "spare")) for (const aborter of calls.values()) aborter.abort();
  context.waitUntil(Promise.all(calls.keys()).then(() => buffers.release(owner)));
}
