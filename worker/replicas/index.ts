// Rings with more than one replica. docs/replicas.md says what each setting guarantees.

import { HOLDERS_HEADER } from "../../protocol/names.ts";
import { majorityOf } from "../../protocol/quorum.ts";
import { failoverOrder } from "../../ring/failover.ts";
import { holdersOf } from "../../ring/table.ts";
import type { Outcome } from "../attempt.ts";
import type { Exchange } from "../exchange.ts";
import type { Ring } from "../ring.ts";
import { readFromAny, readFromMajority } from "./read.ts";
import { writeTo } from "./write.ts";

/** Sends the request to several holders if the ring asks for that. Otherwise it is left for the owner. */
export function sendToHolders(exchange: Exchange): Promise<Outcome> | undefined {
  const { ring, isRead } = exchange;
  // Not the shards of a spread key: only the table's holders are sure to be the same for every router.
  const holders = exchange.isPinned
    ? ring.lookup.holders(exchange.key, exchange.hash, exchange.slot)
    : holdersOf(ring.view.table, exchange.slot);
  const policy = isRead ? ring.rules.reads : ring.rules.writes;
  if (policy === "primary") {
    if (!isRead && holders.length > 1) exchange.forwarded.set(HOLDERS_HEADER, listOf(ring, holders.slice(1)));
    return undefined;
  }
  const start = Math.floor(exchange.isolate.platform.random() * holders.length);
  const rotated = [...holders.slice(start), ...holders.slice(0, start)];
  if (!isRead)
    return writeTo(exchange, rotated, policy === "all" ? holders.length : majorityOf(holders.length));
  // A WebSocket has one other end, and the body of a read can be sent just once.
  if (exchange.upload || exchange.headers.has("upgrade")) return undefined;

  if (policy === "majority") return readFromMajority(exchange, rotated, majorityOf(holders.length));
  if (ring.rules.mode === "store") return readFromAny(exchange, rotated, holders.length);
  return readFromAny(
    exchange,
    thenAnyShard(exchange, rotated),
    Math.max(holders.length, ring.rules.retry.attempts),
  );
}

function* thenAnyShard({ ring, key, hash }: Exchange, holders: readonly number[]): Generator<number> {
  yield* holders;
  for (const index of failoverOrder(ring.lookup, key, hash)) if (!holders.includes(index)) yield index;
}

/** An RFC 8941 list. A URL in its standard form has no quote or backslash. */
function listOf(ring: Ring, holders: readonly number[]): string {
  return holders
    .map((index) => ring.target(index).shard)
    .map(({ id, url }) => `"${id}";url=${JSON.stringify(url)}`)
    .join(", ");
}
