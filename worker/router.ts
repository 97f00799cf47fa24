// A request, step by step: snapshot, ring, key, place, send, answer.

import { isGetOrHead } from "../protocol/method.ts";
import { type Address, parseAddress } from "../ring/address.ts";
import { checkedKey, type Key } from "../ring/key/index.ts";
import type { Outcome } from "./attempt.ts";
import { linger } from "./body/linger.ts";
import { Upload } from "./body/upload.ts";
import { broadcast, isBroadcast } from "./broadcast.ts";
import { errorResponse, refusal } from "./errors.ts";
import { Exchange } from "./exchange.ts";
import { sendToOwner, sendWithFailover } from "./failover.ts";
import { forwardedHeaders } from "./forwarded.ts";
import { Isolate } from "./isolate.ts";
import { place, placeAnywhere } from "./place.ts";
import { type Context, localIpOf, type Platform, type RouterEnv, RUNTIME } from "./platform.ts";
import { sendToHolders } from "./replicas/index.ts";
import { type AttemptReport, Trace } from "./report/trace.ts";
import { publicResponse } from "./response.ts";
import { Timers } from "./timers.ts";

type Chosen = string | undefined | Response;

/** Gives the key, `undefined` if the request has none, or a response to send instead. It must not read the body. */
export type KeyFunction<Env> = (
  request: Request,
  about: { ring: string; env: Env },
) => Chosen | Promise<Chosen>;

export interface RouterOptions<Env> {
  /** Takes the place of every ring's key templates. */
  readonly key?: KeyFunction<Env>;
  /** Hears of each call to a shard. The request neither waits for it nor fails with it. */
  readonly onAttempt?: (attempt: AttemptReport, about: { request: Request; env: Env }) => unknown;
  /** Replaces parts of the runtime, for tests. */
  readonly platform?: Partial<Platform>;
}

export interface Router<Env> {
  fetch(request: Request, env: Env, context: Context): Promise<Response>;
}

/** A router holds the snapshot and what it has learnt about shards, so make one for the isolate, not for a request. */
export function createRouter<Env extends RouterEnv = RouterEnv>(
  options: RouterOptions<Env> = {},
): Router<Env> {
  const isolate = new Isolate({ ...RUNTIME, ...options.platform });
  const { snapshots, platform } = isolate;

  // Each `await` costs, so the usual request meets none before it is sent.
  async function fetch(request: Request, env: Env, context: Context): Promise<Response> {
    const now = platform.now();
    const trace = new Trace(request, options.onAttempt && ((report) => tell(report, request, env, context)));
    const firstRead = snapshots.keepFresh(env, context, now);
    if (firstRead) await firstRead;
    if (!snapshots.routes) return answer(request, trace, refusal("no_snapshot"));

    const address = addressOf(request);
    if (!address) return answer(request, trace, refusal("malformed_url"));
    const listed = snapshots.routes.match(address);
    if (!listed) return answer(request, trace, refusal("no_route"));
    if (snapshots.routes.matchLoosely(address, listed) !== listed)
      return answer(request, trace, refusal("ambiguous_path"));
    const ring = listed.ring ?? (await snapshots.open(listed, env, context));
    if (!ring) return answer(request, trace, refusal("no_snapshot"));
    trace.ring = ring.view;
    if (ring.view.closed) return answer(request, trace, refusal("ring_deleted"));

    const provenIp = ring.trustedProxy && (await ring.trustedProxy.clientIp(request.headers));
    const forwarded = forwardedHeaders(request.headers, address, ring, provenIp, localIpOf(env));
    if (!forwarded) return answer(request, trace, refusal("loop"));

    const arrival = { request, address, forwarded, provenIp, trace, env, context, now };
    const exchange = new Exchange(isolate, ring, arrival);
    try {
      return answer(request, trace, await serve(exchange, env), exchange);
    } finally {
      exchange.close();
    }
  }

  function serve(exchange: Exchange, env: Env): Result | Promise<Result> {
    const { upload } = exchange;
    if (upload?.inflow && isGetOrHead(exchange.method)) {
      // The runtime would send such a request without its chunked body, so only an empty one can go on.
      return upload.whole(1, "want").then((body) => {
        if (body?.length !== 0) return refusal("length_required");
        exchange.upload = undefined;
        return serve(exchange, env);
      });
    }
    if (isBroadcast(exchange)) return broadcast(exchange);
    if (exchange.ring.isKeyless(exchange.address)) return sendWithFailover(exchange, placeAnywhere(exchange));
    const key = options.key ? chooseKey(options.key, exchange, env) : exchange.ring.readKey(exchange);
    return key instanceof Promise ? key.then((read) => send(exchange, read)) : send(exchange, key);
  }

  /** What the client gets. */
  function answer(
    request: Request,
    trace: Trace,
    result: Result,
    exchange?: Exchange,
  ): Response | Promise<Response> {
    const upload = exchange ? exchange.upload : Upload.of(request, isolate, new Timers(platform), 0);
    // Whatever else went wrong then followed from the client's fault.
    if ("code" in result && upload?.clientFault) result = refusal(upload.clientFault);
    const failure = "code" in result ? result : undefined;
    let response: Response;
    if ("code" in result) response = errorResponse(result, trace.requestId);
    else response = "shard" in result ? publicResponse(exchange!, result) : result;
    if (failure || trace.hasFailures) isolate.log.write(trace.incident(response.status, failure));

    const inflow = upload?.inflow;
    if (inflow?.state === "open" && !upload?.clientFault) return linger(response, inflow, platform);
    inflow?.release();
    return response;
  }

  function tell(report: AttemptReport, request: Request, env: Env, context: Context): void {
    const told = (async () => options.onAttempt?.(report, { request, env }))();
    context.waitUntil(told.catch((error) => isolate.log.hookFailed(error)));
  }

  return { fetch };
}

/** A `Response` is one that no shard made. */
type Result = Outcome | Response;

function addressOf(request: Request): Address | undefined {
  try {
    return parseAddress(request.url);
  } catch {
    return undefined;
  }
}

async function chooseKey<Env>(
  choose: KeyFunction<Env>,
  exchange: Exchange,
  env: Env,
): Promise<Key | Response> {
  exchange.mayUseCaches = false;
  const chosen = await choose(exchange.request, { ring: exchange.ring.view.name, env });
  if (!(chosen instanceof Response)) return checkedKey(String(chosen ?? ""));
  // A browser sends no credentials with a preflight, so asking for them would end every cross-origin call.
  return chosen.status === 401 && exchange.isPreflight ? undefined : chosen;
}

function send(exchange: Exchange, key: Key | Response): Result | Promise<Result> {
  if (key instanceof Response) return key;
  const first = place(exchange, key);
  if (typeof first !== "number") return first;
  const { ring, upload, hash } = exchange;
  upload?.chargeTo({ shard: ring.target(first).identity, hash });
  if (upload?.problem) return refusal(upload.problem);
  if (exchange.key === "") return sendWithFailover(exchange, first);
  const { mode, replicas } = ring.rules;
  const replicated = replicas > 1 ? sendToHolders(exchange) : undefined;
  return replicated ?? (mode === "store" ? sendToOwner(exchange, first) : sendWithFailover(exchange, first));
}
