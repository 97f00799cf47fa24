import { STAMP_HEADER } from "../../protocol/names.ts";
import type { Answer, Outcome } from "../attempt.ts";
import { deliver } from "../deliver.ts";
import type { Exchange } from "../exchange.ts";
import { healthyFirst } from "../failover.ts";
import { waitAtMost } from "../platform.ts";
import { isAbsent, Tally } from "./tally.ts";

/** Asks `needed` shards in `order`, one more for each that fails, and one more when they are slow. */
export async function readFrom(
  exchange: Exchange,
  order: Iterable<number>,
  needed: number,
  callsMax: number,
): Promise<Outcome> {
  const { platform } = exchange.isolate;
  const { hedgeDelay } = exchange.memory;
  const shards = healthyFirst(exchange, order);
  const tally = new Tally(needed, tellsWhatIsHeld);
  const pending = new Set<Promise<void>>();
  let last: Outcome = { code: "no_shard", neverArrived: true };
  let calls = 0;
  let hedges = 0;

  function askNext(): boolean {
    const index = calls++ < callsMax ? shards.next().value : undefined;
    if (index === undefined) return false;
    const startedAt = platform.now();
    const call = deliver(exchange, index).then((outcome) => {
      pending.delete(call);
      if (outcome.response) hedgeDelay.observe(platform.now() - startedAt);
      last = outcome;
      tally.add(outcome);
    });
    pending.add(call);
    return true;
  }

  while (tally.missing > 0 && !tally.refusal) {
    if (pending.size < tally.missing + hedges && askNext()) continue;
    if (pending.size === 0) break;
    const pendingBefore = pending.size;
    const next = Promise.race(pending);
    await (hedges === 0 ? waitAtMost(platform, hedgeDelay.ms, next) : next);
    if (pending.size === pendingBefore) hedges++;
  }

  if (tally.missing <= 0) return tally.closeWith(tally.accepted.reduce(newer));
  const failure: Outcome =
    needed > 1 ? { code: "no_read_quorum", neverArrived: false } : (tally.lastOther ?? last);
  return tally.closeWith(tally.refusal ?? failure);
}

/** A delete counts as an answer, and so does never having had the key. */
function tellsWhatIsHeld(response: Response): boolean {
  return (
    response.status < 400 ||
    isAbsent(response) ||
    (response.status < 500 && response.headers.has(STAMP_HEADER))
  );
}

function newer(left: Answer, right: Answer): Answer {
  const [leftStamp, rightStamp] = [left, right].map(
    ({ response }) => response.headers.get(STAMP_HEADER) ?? "",
  );
  if (leftStamp === rightStamp) return isAbsent(left.response) ? right : left;
  return leftStamp! > rightStamp! ? left : right;
}
