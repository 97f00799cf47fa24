// A request that one shard answers: the first in its order that will.
import { failoverOrder } from "../ring/failover.ts";
import { DOWN, FAILING } from "../ring/snapshot/format.ts";
import { discard, type Outcome } from "./attempt.ts";
import { deliver } from "./deliver.ts";
import type { Exchange } from "./exchange.ts";

const NO_SHARD: Outcome = { code: "no_shard", neverArrived: true };
const LOOP_DETECTED = 508;

/** In a store only the owner will do: promoting another holder would give stale routers a second writer. */
export function sendToOwner(exchange: Exchange, owner: number): Outcome | Promise<Outcome> {
  return exchange.ring.isDown(owner) ? NO_SHARD : deliver(exchange, owner);
}

export async function sendWithFailover(exchange: Exchange, first: number): Promise<Outcome> {
  const { ring, memory } = exchange;
  memory.retryBudget.countRequest();
  // The order is worked out only if the first shard will not do, which is seldom.
  const isFirstHealthy = isHealthy(exchange, first);
  let rest = isFirstHealthy ? undefined : healthyFirst(exchange, orderAfter(exchange, first), [first]);
  let index: number | undefined = rest ? rest.next().value : first;
  if (index === undefined) return NO_SHARD;

  let outcome = await deliver(exchange, index);
  for (let attempts = 1; attempts < ring.rules.retry.attempts; attempts++) {
    const reason = reasonToRetry(exchange, outcome);
    if (!reason || !(await exchange.canResend())) break;
    if (reason === "failed" && !memory.retryBudget.take(ring.target(index).shard.id, ring.servingCount))
      break;
    rest ??= healthyFirst(exchange, orderAfter(exchange, first));
    index = rest.next().value;
    if (index === undefined) break;
    discard(outcome.response);
    outcome = await deliver(exchange, index, { aborter: new AbortController() });
    if (reason === "failed" && outcome.response && !reasonToRetry(exchange, outcome))
      memory.retryBudget.refund();
  }
  return outcome;
}

function reasonToRetry(exchange: Exchange, outcome: Outcome): "failed" | "busy" | undefined {
  if (!outcome.response) return outcome.neverArrived || exchange.isIdempotent ? "failed" : undefined;
  const { on, unprocessed } = exchange.ring.rules.retry;
  if (on.length + unprocessed.length === 0) return undefined;
  const { status } = outcome.response;
  if (status === LOOP_DETECTED) return undefined;
  if (unprocessed.includes(status)) return "busy";
  return on.includes(status) && exchange.isIdempotent ? "failed" : undefined;
}

function* orderAfter({ ring, key, hash }: Exchange, first: number): Generator<number> {
  for (const index of failoverOrder(ring.lookup, key, hash)) if (index !== first) yield index;
}

function isHealthy({ ring, isolate }: Exchange, index: number): boolean {
  return !(ring.view.flags[index]! & (DOWN | FAILING)) && isolate.ejections.admit(ring.target(index));
}

/** Ill health only puts a shard last, since the verdict may be wrong. A shard marked down is left out. */
export function* healthyFirst(
  exchange: Exchange,
  order: Iterable<number>,
  last: number[] = [],
): Generator<number, undefined> {
  for (const index of order) {
    if (isHealthy(exchange, index)) yield index;
    else last.push(index);
  }
  yield* last.filter((index) => !exchange.ring.isDown(index));
}
