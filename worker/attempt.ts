// One call to one shard.
import { shardToken } from "../ring/digest.ts";
import { ignore, type Payload } from "./body/pipe.ts";
import type { ErrorCode } from "./errors.ts";
import type { Exchange } from "./exchange.ts";
import { callShard } from "./outbound.ts";
import type { Fetcher } from "./platform.ts";
import type { Target } from "./ring.ts";

export interface Answer {
  readonly response: Response;
  /** The id of the shard that answered. */
  readonly shard: string;
  /** The shard gathered a quorum itself, because this router's view of the holders is out of date. */
  readonly isQuorum?: boolean;
}

export interface Failure {
  readonly response?: undefined;
  readonly code: ErrorCode;
  /** Certainly not received, so even a POST may be sent again. */
  readonly neverArrived: boolean;
}

export type Outcome = Answer | Failure;

const LOST: Failure = { code: "shard_failed", neverArrived: false };
const UNREACHABLE: Failure = { code: "shard_failed", neverArrived: true };
const TIMED_OUT: Failure = { code: "shard_timeout", neverArrived: false };

/** In production most failures arrive as Cloudflare's own responses, whose pages name the shard's host. */
const CLOUDFLARE_FAILURES: Readonly<Record<number, Failure>> = {
  520: LOST,
  521: UNREACHABLE,
  522: LOST,
  523: UNREACHABLE,
  524: TIMED_OUT,
  525: UNREACHABLE,
  526: UNREACHABLE,
  530: UNREACHABLE,
};

/**
 * Without an `aborter`, a call that times out is left to end with the client's request. That is the usual case,
 * because a signal costs every request about a tenth more CPU. Pass one where the request may make many calls.
 */
export function attempt(exchange: Exchange, target: Target, payload: Payload): Promise<Outcome> {
  const { isolate, ring, env } = exchange;
  const { platform } = isolate;
  const { id, binding } = target.shard;
  const fetcher = binding ? (env as unknown as Record<string, Fetcher | undefined>)[binding] : platform;
  if (!fetcher?.fetch) return Promise.resolve({ code: "missing_binding", neverArrived: true });
  if (env.RINGWAY_SECRET && !target.token) {
    return shardToken(env.RINGWAY_SECRET, ring.view.name, id).then((token) => {
      target.token = token;
      return attempt(exchange, target, payload);
    });
  }

  return new Promise((resolve) => {
    const startedAt = exchange.isSampled ? platform.now() : 0;
    let isOver = false;
    const finish = (outcome: Outcome): void => {
      if (isOver) discard(outcome.response);
      else {
        isOver = true;
        platform.clearTimeout(timer);
        learnFrom(outcome, exchange, target, startedAt);
        resolve(outcome);
      }
    };
    const timer = platform.setTimeout(() => {
      finish(TIMED_OUT);
      payload.aborter?.abort();
    }, ring.rules.timeoutMs);
    callShard(fetcher, exchange, target, payload).then(
      (response) => finish(outcomeOf(response, id)),
      () => finish(LOST),
    );
  });
}

function outcomeOf(response: Response, shard: string): Outcome {
  const { status } = response;
  // workerd takes an interim response, such as 103, for the answer, and cannot pass on a status past 599.
  const isUnusable = status < 200 ? status !== 101 : status > 599;
  const failure = isUnusable ? LOST : status >= 520 && CLOUDFLARE_FAILURES[status];
  if (!failure) return { response, shard };
  discard(response);
  return failure;
}

function learnFrom(outcome: Outcome, exchange: Exchange, target: Target, startedAt: number): void {
  const { ejections, platform } = exchange.isolate;
  if (outcome.response) ejections.succeeded(target);
  else if (isShardAtFault(exchange, outcome)) ejections.failed(target);
  if (exchange.isSampled)
    exchange.record(target.shard.id, outcome.response?.status ?? 0, platform.now() - startedAt);
}

function isShardAtFault({ ring, upload, request }: Exchange, failure: Failure): boolean {
  if (failure.neverArrived) return true;
  // A client that stalls or hangs up in the middle of its body looks just like a shard that does.
  if ((upload && !upload.hasEnded) || request.signal.aborted) return false;
  return failure !== TIMED_OUT || ring.rules.retry.ejectOnTimeout;
}

/** Frees the connection of a response that nobody will read. */
export function discard(response: Response | undefined): void {
  response?.body?.cancel().catch(ignore);
}
