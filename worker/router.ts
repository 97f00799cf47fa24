// A request, step by step: snapshot, ring, key, place, send.
import { type Address, parseAddress } from "../ring/address.ts";
import { checkedKey, type Key } from "../ring/key/index.ts";
import type { Outcome } from "./attempt.ts";
import { broadcast, isBroadcast } from "./broadcast.ts";
import { respond } from "./deliver.ts";
import { refuse } from "./errors.ts";
import { Exchange } from "./exchange.ts";
import { sendToOwner, sendWithFailover } from "./failover.ts";
import { forwardedHeaders } from "./forwarded.ts";
import { Isolate } from "./isolate.ts";
import { place, placeAnywhere } from "./place.ts";
import { type Context, localIpOf, type Platform, type RouterEnv, RUNTIME } from "./platform.ts";
import { sendToHolders } from "./replicas/index.ts";

type Chosen = string | undefined | Response;

/** Gives the key, `undefined` if the request has none, or a response to send instead. It must not read the body. */
export type KeyFunction<Env> = (
  request: Request,
  about: { ring: string; env: Env },
) => Chosen | Promise<Chosen>;

export interface RouterOptions<Env> {
  /** Takes the place of every ring's key templates. */
  readonly key?: KeyFunction<Env>;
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
    const firstRead = snapshots.keepFresh(env, context, now);
    if (firstRead) await firstRead;
    if (!snapshots.routes) return refuse("no_snapshot");

    const address = addressOf(request);
    if (!address) return refuse("malformed_url");
    const listed = snapshots.routes.match(address);
    if (!listed) return refuse("no_route");
    const ring = listed.ring ?? (await snapshots.open(listed, env, context));
    if (!ring) return refuse("no_snapshot");

    const forwarded = forwardedHeaders(request.headers, address, localIpOf(env));
    if (!forwarded) return refuse("loop");

    const exchange = new Exchange(isolate, ring, request, address, forwarded, env, context, now);
    try {
      if (isBroadcast(exchange)) return await broadcast(exchange);
      if (ring.keyless?.match(address))
        return respond(exchange, await sendWithFailover(exchange, placeAnywhere(exchange)));

      const read = options.key ? chooseKey(options.key, exchange, env) : ring.readKey(exchange);
      const key = read instanceof Promise ? await read : read;
      const first = key instanceof Response ? key : place(exchange, key);
      return typeof first === "number" ? respond(exchange, await send(exchange, first)) : first;
    } finally {
      exchange.upload?.release();
    }
  }

  return { fetch };
}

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
  exchange.mayUseEdgeCache = false;
  const chosen = await choose(exchange.request, { ring: exchange.ring.view.name, env });
  return chosen instanceof Response ? chosen : checkedKey(String(chosen ?? ""));
}

function send(exchange: Exchange, first: number): Outcome | Promise<Outcome> {
  const { mode, replicas } = exchange.ring.rules;
  const replicated = replicas > 1 && exchange.key !== "" ? sendToHolders(exchange) : undefined;
  return replicated ?? (mode === "store" ? sendToOwner(exchange, first) : sendWithFailover(exchange, first));
}
