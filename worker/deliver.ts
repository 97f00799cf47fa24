// Gets a request to one shard, or to the one that has taken its key over.
import { MOVED_HEADER } from "../protocol/names.ts";
import { attempt, discard, type Outcome } from "./attempt.ts";
import type { Payload } from "./body/pipe.ts";
import { mishap, refusal } from "./errors.ts";
import type { Exchange } from "./exchange.ts";
import { withHeaders } from "./response.ts";

const MISDIRECTED = 421;
const MOVES_MAX = 3;

/** A body in `payload` takes the place of the client's own on the first call. */
export async function deliver(exchange: Exchange, index: number, payload: Payload = {}): Promise<Outcome> {
  const { ring } = exchange;
  const { instead } = payload;
  const upload = instead ? undefined : exchange.upload;
  for (let moves = 0; ; moves++) {
    if (upload && !payload.body) payload = { ...payload, ...(await upload.open(ring.rules.retry.bodyBytes)) };
    if (upload?.clientFault) return mishap(upload.clientFault);
    const outcome = await attempt(exchange, ring.target(index), payload);
    const { response } = outcome;
    // Only a store's shards forward, so a cache is spared the look at every response's headers.
    if (!response || (ring.rules.mode === "cache" && response.status !== MISDIRECTED)) return outcome;
    const moved = response.headers.get(MOVED_HEADER);
    if (!moved) return outcome;

    const shard = /\bshard="?([\w.-]+)/.exec(moved)?.[1] ?? "";
    const version = Number(/\bversion=(\d+)/.exec(moved)?.[1]);
    if (version > ring.view.version) exchange.isolate.snapshots.refreshEarly(exchange.env, exchange.context);
    const next = shard ? ring.indexOf(shard) : undefined;
    if (response.status !== MISDIRECTED) {
      return {
        response: withHeaders(response, [[MOVED_HEADER, []]]),
        target: next === undefined ? outcome.target : ring.target(next),
        shard: shard || outcome.shard,
        isQuorum: !shard,
      };
    }

    discard(response);
    if (
      next === undefined ||
      ring.isDown(next) ||
      moves === MOVES_MAX ||
      (upload && !(await exchange.canResend()))
    ) {
      return refusal("key_moved");
    }
    index = next;
    payload = { instead };
  }
}
