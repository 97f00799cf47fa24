import { STAMP_HEADER } from "../../protocol/names.ts";
import { majorityOf, QUORUM_HEADER, Quorum, stampOf, whyNoFanOut } from "../../protocol/quorum.ts";
import type { Answer, Outcome } from "../attempt.ts";
import { BACKLOG_BYTES_MAX, FanOut } from "../body/fan-out.ts";
import { deliver } from "../deliver.ts";
import { mishap, refusal } from "../errors.ts";
import type { Exchange } from "../exchange.ts";
import { ask } from "./read.ts";

type Calls = Map<Promise<void>, AbortController>;

/** Sends to every holder at once. Answers when `needed` have succeeded, and lets the rest finish in the background. */
export async function writeTo(
  exchange: Exchange,
  holders: readonly number[],
  needed: number,
): Promise<Outcome> {
  const { ring, upload, isolate } = exchange;
  const code = whyNoFanOut(exchange, ring.rules.wholeWrites);
  if (code) return refusal(code);
  const shards = holders.filter((index) => !ring.isDown(index));
  if (shards.length < needed) return refusal("no_shard");

  const body = await exchange.bodyUpTo(ring.rules.retry.bodyBytes);
  const streams = upload && !body;
  if (streams && (upload.problem || !upload.claim(BACKLOG_BYTES_MAX)))
    return refusal(upload.problem ?? "router_busy");
  const held = ring.rules.mode === "store" ? await highestStamp(exchange, holders) : "";
  if (typeof held !== "string") return held;
  let fanOut: FanOut | undefined;
  if (streams) {
    fanOut = new FanOut(shards.length, upload.declaredBytes);
    exchange.context.waitUntil(fanOut.copy(upload.chunks(), needed, isolate.platform));
  }

  exchange.forwarded.set(STAMP_HEADER, isolate.stamps.next(held));
  const quorum = new Quorum<Answer>(exchange.method, needed);
  const pending: Calls = new Map();
  for (const [place, index] of shards.entries()) {
    const branch = fanOut?.branches[place];
    const payload = branch?.pipe ?? { body, aborter: new AbortController() };
    const call = deliver(exchange, index, payload).then((outcome) => {
      if (!outcome.response || outcome.response.status >= 400) branch?.leave();
      pending.delete(call);
      if (outcome.response) quorum.add(outcome);
    });
    pending.set(call, payload.aborter);
  }

  // A refusal must wait for every holder, since one that is yet to answer may have applied the write.
  while (quorum.missing > 0 && pending.size > 0) await Promise.race(pending.keys());
  const { winner } = quorum;
  if (winner) finishInBackground(exchange, pending, fanOut ? BACKLOG_BYTES_MAX : (body?.length ?? 0));
  return quorum.closeWith(winner ?? quorum.finalRefusal ?? mishap("no_write_quorum"));
}

/** Some holder in any majority has the last acknowledged write, so a stamp above theirs outranks it on any clock. */
async function highestStamp(exchange: Exchange, holders: readonly number[]): Promise<string | Outcome> {
  // Not HEAD, which a shard may not have, or may take for a write.
  const instead = { method: "GET", headers: { [QUORUM_HEADER]: "stamp" } };
  const { length } = holders;
  const { quorum } = await ask(exchange, {
    order: holders,
    needed: majorityOf(length),
    callsMax: length,
    instead,
  });
  const { winner } = quorum;
  return quorum.closeWith(winner ? stampOf(winner) : (quorum.finalRefusal ?? refusal("no_write_quorum")));
}

/** A holder that hangs must not fill the isolate with bodies. What it misses is left for repair. */
function finishInBackground({ isolate: { buffers }, context }: Exchange, calls: Calls, bytes: number): void {
  const owner = Symbol();
  if (!buffers.claim(owner, bytes, "spare")) for (const aborter of calls.values()) aborter.abort();
  context.waitUntil(Promise.all(calls.keys()).then(() => buffers.release(owner)));
}
