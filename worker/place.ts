// From a request's key to its place in the ring.
import type { Key } from "../ring/key/index.ts";
import { type Failure, refusal } from "./errors.ts";
import type { Exchange } from "./exchange.ts";

/** Fills in the exchange's key, hash and slot. Gives the shard to try first, or the reason that there is none. */
export function place(exchange: Exchange, key: Key): number | Failure {
  if (key === undefined) return placeMissing(exchange);
  // Where the body could not be had, that is the cause.
  if (typeof key !== "string") return refusal(exchange.upload?.problem ?? key.code);
  const { lookup, view } = exchange.ring;
  const hash = lookup.hash(key);
  const slot = lookup.slot(hash);
  exchange.key = key;
  exchange.hash = hash;
  exchange.slot = slot;
  const pin = lookup.pinned(key);
  exchange.isPinned = pin >= 0;
  const shard = pin >= 0 ? pin : lookup.target(key, hash, slot);
  if (shard < 0) return exchange.isPreflight ? placeAnywhere(exchange) : refusal("key_not_pinned");
  return view.paused && !exchange.isRead && isPaused(exchange, view.paused.ranges)
    ? refusal("key_paused")
    : shard;
}

/** The owner of a random slot, which is a choice by weight. */
export function placeAnywhere(exchange: Exchange): number {
  const { lookup, view } = exchange.ring;
  exchange.key = "";
  exchange.hash = (exchange.isolate.platform.random() * 2 ** 32) | 0;
  return view.table.cells[lookup.slot(exchange.hash)]!;
}

function placeMissing(exchange: Exchange): number | Failure {
  // The key may be there, in a body that could not be read.
  if (exchange.upload?.problem) return refusal(exchange.upload.problem);
  if (exchange.isPreflight) return placeAnywhere(exchange);
  exchange.isKeyMissing = true;
  if (exchange.ring.rules.onMissingKey === "spread") return placeAnywhere(exchange);
  exchange.record(undefined, 0, 0);
  return refusal("missing_key");
}

function isPaused({ ring, key, hash, isPinned }: Exchange, ranges: readonly number[]): boolean {
  if (ring.pausedKeys.has(key)) return true;
  // A pinned key stays where it is when its slot moves.
  if (isPinned) return false;
  const unsigned = hash >>> 0;
  let low = 0;
  for (let high = ranges.length / 2; low < high; ) {
    const middle = (low + high) >> 1;
    if (ranges[2 * middle + 1]! < unsigned) low = middle + 1;
    else high = middle;
  }
  return 2 * low < ranges.length && ranges[2 * low]! <= unsigned;
}
