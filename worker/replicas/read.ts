import { isSettled, QUORUM_HEADER, Quorum, SETTLE_TRIES } from "../../protocol/quorum.ts";
import { type Answer, discard, type Outcome } from "../attempt.ts";
import type { Payload } from "../body/pipe.ts";
import { deliver } from "../deliver.ts";
import { mishap, refusal } from "../errors.ts";
import type { Exchange } from "../exchange.ts";
import { healthyFirst } from "../failover.ts";
import { waitAtMost } from "../platform.ts";

const NO_QUORUM: Outcome = mishap("no_read_quorum");

interface Asking {
  readonly order: Iterable<number>;
  readonly needed: number;
  readonly callsMax: number;
  readonly instead?: Payload["instead"];
}

export async function readFromAny(
  exchange: Exchange,
  order: Iterable<number>,
  callsMax: number,
): Promise<Outcome> {
  const { quorum, last } = await ask(exchange, { order, needed: 1, callsMax });
  return quorum.closeWith(quorum.winner ?? quorum.refusal ?? quorum.lastOther ?? last);
}

/** Where the holders disagree, the kit at the newest gives a majority that record before it answers. */
export async function readFromMajority(
  exchange: Exchange,
  holders: readonly number[],
  needed: number,
): Promise<Outcome> {
  const { rules } = exchange.ring;
  const settles = rules.handoff === "auto" && rules.writes !== "primary";
  for (let tries = 0; tries < SETTLE_TRIES; tries++) {
    const { quorum, askedFor } = await ask(exchange, { order: holders, needed, callsMax: holders.length });
    const { winner } = quorum;
    const newest = winner && settles && !quorum.isAgreed ? askedFor.get(winner) : undefined;
    if (!winner || newest === undefined) return quorum.closeWith(winner ?? quorum.finalRefusal ?? NO_QUORUM);
    quorum.closeWith(undefined);
    exchange.forwarded.set(QUORUM_HEADER, "settle");
    const settled = await deliver(exchange, newest);
    exchange.forwarded.delete(QUORUM_HEADER);
    if (settled.response && isSettled(settled, winner)) return settled;
    discard(settled.response);
  }
  return NO_QUORUM;
}

/** Asks `needed` shards in `order`, one more for each that fails, and one more when they are slow. */
export async function ask(
  exchange: Exchange,
  { order, needed, callsMax, instead }: Asking,
): Promise<{ quorum: Quorum<Answer>; last: Outcome; askedFor: ReadonlyMap<Answer, number> }> {
  const { platform } = exchange.isolate;
  const { hedgeDelay } = exchange.memory;
  const shards = healthyFirst(exchange, order);
  const quorum = new Quorum<Answer>("GET", needed);
  const askedFor = new Map<Answer, number>();
  const pending = new Set<Promise<void>>();
  let last: Outcome = refusal("no_shard");
  let calls = 0;
  let hedges = 0;

  function askNext(): boolean {
    const index = calls++ < callsMax ? shards.next().value : undefined;
    if (index === undefined) return false;
    const startedAt = platform.now();
    const call = deliver(exchange, index, { instead }).then((outcome) => {
      pending.delete(call);
      last = outcome;
      if (!outcome.response) return;
      hedgeDelay.observe(platform.now() - startedAt);
      askedFor.set(outcome, index);
      quorum.add(outcome);
    });
    pending.add(call);
    return true;
  }

  while (quorum.missing > 0 && !quorum.refusal) {
    if (pending.size < quorum.missing + hedges && askNext()) continue;
    if (pending.size === 0) break;
    const pendingBefore = pending.size;
    const next = Promise.race(pending);
    await (hedges === 0 ? waitAtMost(platform, hedgeDelay.ms, next) : next);
    if (pending.size === pendingBefore) hedges++;
  }
  return { quorum, last, askedFor };
}
