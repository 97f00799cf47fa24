// One call to one shard.
import {
  failureIn,
  failureOfThrown,
  type GatewayFailure,
  isCallLimit,
  isFromCache,
  mayBeFailure,
} from "../protocol/gateway.ts";
import { isGetOrHead } from "../protocol/method.ts";
import { shardToken } from "../ring/digest.ts";
import { ignore, type Payload } from "./body/pipe.ts";
import { type Failure, mishap, refusal } from "./errors.ts";
import type { Exchange } from "./exchange.ts";
import { callShard, usesEdgeCache } from "./outbound.ts";
import type { Fetcher } from "./platform.ts";
import type { Target } from "./ring.ts";

export type { Failure };

export interface Answer {
  readonly response: Response;
  /** The id of the shard that answered. */
  readonly shard: string;
  /** Where that shard is, for rewriting the addresses in its answer. */
  readonly target?: Target;
  /** The shard gathered a quorum itself, because this router's view of the holders is out of date. */
  readonly isQuorum?: boolean;
}

export type Outcome = Answer | Failure;

/** A shard that breaks off after the client has kept it waiting this long may only have lost patience. */
const SLOW_CLIENT_MS = 100;

/**
 * Without an `aborter`, a call that times out is left to end with the client's request. That is the usual case,
 * because a signal costs every request about a tenth more CPU. Pass one where the request may make many calls.
 */
export function attempt(exchange: Exchange, target: Target, payload: Payload): Promise<Outcome> {
  const { isolate, ring, env } = exchange;
  const { id, binding } = target.shard;
  if (env.RINGWAY_SECRET && !target.token) {
    return shardToken(env.RINGWAY_SECRET, ring.view.name, id).then((token) => {
      target.token = token;
      return attempt(exchange, target, payload);
    });
  }
  const fetcher = binding
    ? (env as unknown as Record<string, Fetcher | undefined>)[binding]
    : isolate.platform;
  return new Promise((resolve) => new Attempt(exchange, target, payload, resolve).start(fetcher));
}

class Attempt {
  readonly #exchange: Exchange;
  readonly #target: Target;
  readonly #payload: Payload;
  readonly #resolve: (outcome: Outcome) => void;
  readonly #startedAt: number;
  /** The call's body comes from the client as it goes. */
  readonly #isStreaming: boolean;
  readonly #waitedMsBefore: number;
  #metCache = false;
  #isOver = false;

  constructor(exchange: Exchange, target: Target, payload: Payload, resolve: (outcome: Outcome) => void) {
    this.#exchange = exchange;
    this.#target = target;
    this.#payload = payload;
    this.#resolve = resolve;
    this.#startedAt = exchange.isolate.platform.now();
    this.#isStreaming = payload.body !== undefined && !(payload.body instanceof Uint8Array);
    this.#waitedMsBefore = exchange.upload?.inflow?.waitedMs ?? 0;
  }

  start(fetcher: Fetcher | undefined): void {
    if (!fetcher?.fetch) {
      this.#finish(refusal("missing_binding"));
      return;
    }
    this.#exchange.timers.set(this.#onSilence, this.#exchange.ring.rules.timeoutMs);
    this.#call(fetcher);
  }

  async #call(fetcher: Fetcher): Promise<void> {
    const exchange = this.#exchange;
    const target = this.#target;
    const { instead } = this.#payload;
    const { method } = instead ?? exchange;
    let response: Response | undefined;
    try {
      response = await callShard(fetcher, exchange, target, this.#payload, this.#metCache);
      const mustCheck = isGetOrHead(method) && !usesEdgeCache(exchange, instead);
      if (mustCheck && isFromCache(response.headers)) {
        const mayAskAgain = !this.#metCache && !this.#isOver && !this.#isStreaming;
        this.#metCache = true;
        if (instead || !exchange.mayUseCaches || !exchange.ring.acceptsCachedAnswers) {
          discard(response);
          return mayAskAgain ? this.#call(fetcher) : this.#finish(refusal("cached_answer"));
        }
      }
      const failure = mayBeFailure(response.status) ? await failureIn(response, method) : undefined;
      if (failure) discard(response);
      this.#finish(failure ? shardFailure(failure) : { response, shard: target.shard.id, target });
    } catch (error) {
      discard(response);
      this.#finish(this.#failureOf(error), error);
    }
  }

  #failureOf(error: unknown): Failure {
    const { upload, request } = this.#exchange;
    if (this.#isStreaming && upload?.clientFault) return mishap(upload.clientFault);
    if (request.signal.aborted || this.#payload.aborter?.signal.aborted) return mishap("cancelled");
    return isCallLimit(error) ? refusal("call_limit") : shardFailure(failureOfThrown(error));
  }

  /** `timeoutMs` counts from the last time that any of the body moved. */
  readonly #onSilence = (): void => {
    const { upload, ring, isolate, timers } = this.#exchange;
    const inflow = this.#isStreaming ? upload?.inflow : undefined;
    const leftMs =
      inflow && inflow.movedAt > this.#startedAt
        ? inflow.movedAt + ring.rules.timeoutMs - isolate.platform.now()
        : 0;
    if (leftMs > 0) {
      timers.set(this.#onSilence, leftMs);
      return;
    }
    if (inflow?.isWaiting) upload?.markStalled();
    this.#finish(mishap(inflow?.isWaiting ? "client_timeout" : "shard_timeout"));
    this.#payload.aborter?.abort();
  };

  #finish(outcome: Outcome, error?: unknown): void {
    if (this.#isOver) {
      discard(outcome.response);
      return;
    }
    this.#isOver = true;
    const exchange = this.#exchange;
    const { ejections, platform } = exchange.isolate;
    const isShardAtFault = !outcome.response && this.#isShardAtFault(outcome);
    exchange.timers.clear(this.#onSilence);
    if (outcome.response) ejections.succeeded(this.#target, exchange);
    else if (isShardAtFault && (outcome.code !== "shard_timeout" || exchange.ring.rules.retry.ejectOnTimeout))
      ejections.failed(this.#target, exchange);

    const { id } = this.#target.shard;
    const latencyMs = platform.now() - this.#startedAt;
    // What the client or the router did wrong is no error of the shard's, in its figures either.
    if (outcome.response || isShardAtFault || this.#metCache)
      exchange.record(id, outcome.response?.status ?? 0, latencyMs, this.#metCache);
    exchange.trace.add(id, outcome.response ?? outcome, latencyMs, error);
    this.#resolve(outcome);
  }

  #isShardAtFault({ code, neverArrived }: Failure): boolean {
    if (code !== "shard_failed" && code !== "shard_timeout") return code === "missing_binding";
    if (neverArrived || !this.#isStreaming) return true;
    // There is no telling how the body of a GET is getting on.
    const inflow = this.#exchange.upload?.inflow;
    if (!inflow) return false;
    const hasKeptUp = inflow.waitedMs - this.#waitedMsBefore < SLOW_CLIENT_MS;
    return inflow.state === "ended" || code === "shard_timeout" || hasKeptUp;
  }
}

function shardFailure(failure: GatewayFailure): Failure {
  if (failure.cause === "proxy_configuration_error") return refusal("missing_binding");
  return { code: failure.cause === "http_response_timeout" ? "shard_timeout" : "shard_failed", ...failure };
}

/** Frees the connection of a response that nobody will read. */
export function discard(response: Response | undefined): void {
  response?.body?.cancel().catch(ignore);
}
