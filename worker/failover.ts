// A request that one shard answers: the first in its order that will.
import { failoverOrder } from "../ring/failover.ts";
import { DOWN, FAILING } from "../ring/snapshot/format.ts";
import { discard, type Failure, type Outcome } from "./attempt.ts";
import { deliver } from "./deliver.ts";
import { refusal } from "./errors.ts";
import type { Exchange } from "./exchange.ts";

const NO_SHARD: Outcome = refusal("no_shard");
const BAD_GATEWAY = 502;
const LOOP_DETECTED = 508;

/** In a store only the owner will do: promoting another holder would give stale routers a second writer. */
export async function sendToOwner(exchange: Exchange, owner: number): Promise<Outcome> {
  if (exchange.ring.isDown(owner)) return NO_SHARD;
  const outcome = await deliver(exchange, owner);
  return outcome.response ? outcome : readAgain(exchange, owner, outcome);
}

/**
 * A shard may close an idle connection just as a request is sent on it. Where no other shard can take a read, the
 * same one gets it once more. Not a write: its first copy could land after a later write.
 */
async function readAgain(exchange: Exchange, index: number, failure: Failure): Promise<Outcome> {
  const wasClosed = failure.cause === "connection_terminated" || failure.cause === "http_protocol_error";
  if (!wasClosed || !exchange.isRead || exchange.ring.rules.retry.attempts === 1) return failure;
  return (await exchange.canResend()) ? resend(exchange, index) : failure;
}

/** By now the request has work in the background, so the runtime would not end this call when the client leaves. */
function resend(exchange: Exchange, index: number): Promise<Outcome> {
  const aborter = new AbortController();
  exchange.request.signal.addEventListener("abort", () => aborter.abort());
  return deliver(exchange, index, { aborter });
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
    if (
      reason === "failed" &&
      !memory.retryBudget.take(ring.target(index).shard.id, exchange.subject, ring.servingCount)
    )
      break;
    rest ??= healthyFirst(exchange, orderAfter(exchange, first));
    const next: number | undefined = rest.next().value;
    if (next === undefined)
      return attempts === 1 && !outcome.response ? readAgain(exchange, index, outcome) : outcome;
    index = next;
    discard(outcome.response);
    outcome = await resend(exchange, index);
    if (reason === "failed" && outcome.response && !reasonToRetry(exchange, outcome))
      memory.retryBudget.refund();
  }
  return outcome;
}

function reasonToRetry(exchange: Exchange, outcome: Outcome): "failed" | "busy" | undefined {
  if (!outcome.response) {
    return outcome.code !== "call_limit" && (outcome.neverArrived || exchange.isIdempotent)
      ? "failed"
      : undefined;
  }
  const { status } = outcome.response;
  if (status < 400 || status === LOOP_DETECTED) return undefined;
  const { on, unprocessed } = exchange.ring.rules.retry;
  if (unprocessed.includes(status)) return "busy";
  return (on.includes(status) || mayBeTunnels(outcome.response)) && exchange.isIdempotent
    ? "failed"
    : undefined;
}

/** A zone can replace Cloudflare's error page, and then a Tunnel's 502 looks like a shard's own. */
function mayBeTunnels({ status, headers }: Response): boolean {
  return (
    status === BAD_GATEWAY &&
    headers.get("server") === "cloudflare" &&
    !headers.get("content-type")?.includes("json")
  );
}

function* orderAfter({ ring, key, hash }: Exchange, first: number): Generator<number> {
  for (const index of failoverOrder(ring.lookup, key, hash)) if (index !== first) yield index;
}

function isHealthy(exchange: Exchange, index: number): boolean {
  const { ring, isolate } = exchange;
  return (
    !(ring.view.flags[index]! & (DOWN | FAILING)) && isolate.ejections.admit(ring.target(index), exchange)
  );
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
