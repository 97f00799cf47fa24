import { type Item, serializeList } from "structured-headers";
import { failureIn, isFromCache, mayBeFailure } from "../../protocol/gateway.ts";
import type { Tenure } from "../../protocol/handoff.ts";
import { isGetOrHead } from "../../protocol/method.ts";
import { HOLDERS_HEADER, MOVED_HEADER, ROUTE_HEADER, shardBase, TOKEN_HEADER } from "../../protocol/names.ts";
import { drop } from "../../protocol/quorum.ts";
import { PEER_HEADER } from "../peers.ts";
import { Refusal } from "../refusal.ts";
import type { Shard } from "../shard.ts";
import { readBody } from "./body.ts";
import { movedHeader, type Route, routeHeader } from "./route.ts";

/** Each hop leads to a later holder, so only a router this many changes behind meets the limit. */
const HOPS_MAX = 8;

/** This shard's token is no business of its peer's; the rest describe one connection. */
const NOT_FORWARDED = [
  TOKEN_HEADER,
  HOLDERS_HEADER,
  "host",
  "connection",
  "keep-alive",
  "transfer-encoding",
  "expect",
];

/** No work was done. The router may try `holder`. */
export function misdirected(version: number, holder?: string): Response {
  const response = new Refusal(421, "not_the_holder", "this shard does not hold the key").response();
  response.headers.set(MOVED_HEADER, movedHeader(version, holder));
  return response;
}

/** The router's list of the other holders may be out of date, or missing after a forward. */
export function withHolders(shard: Shard, request: Request, { holders }: Tenure): Request {
  const others = holders.slice(1).map((id): Item => [id, new Map([["url", shard.peers.require(id).url]])]);
  if (others.length === 0) return request;
  const copy = new Request(request);
  copy.headers.set(HOLDERS_HEADER, serializeList(others));
  return copy;
}

export function withMoved(response: Response, moved: string): Response {
  const copy = new Response(response.body, response);
  copy.headers.set(MOVED_HEADER, moved);
  return copy;
}

/** `to` is the shard's own id where it has moved to another address. */
export async function forward(
  shard: Shard,
  request: Request,
  route: Route,
  tenure: Tenure,
  to: string,
): Promise<Response> {
  const { movedTo } = shard.state.profile;
  const peer = to === shard.id && movedTo !== undefined ? shard.peers.selfAt(movedTo) : shard.peers.find(to);
  // Standard `fetch` cannot pass on an upgrade.
  if (!peer || route.hops >= HOPS_MAX || request.headers.has("upgrade"))
    return misdirected(tenure.version, to);

  const headers = new Headers(request.headers);
  for (const name of NOT_FORWARDED) headers.delete(name);
  headers.set(ROUTE_HEADER, routeHeader(route, to));
  headers.set(PEER_HEADER, shard.peers.credentials(peer, { hops: route.hops + 1, stale: route.stale }));
  // Node's `fetch` would decode the body and keep the header that calls it encoded.
  headers.set("accept-encoding", "identity");
  const { method } = request;
  const stream = isGetOrHead(method) ? null : request.body;
  // workerd ends a chunked body cleanly when its source fails, and the peer would store the part that came.
  const isSafe = headers.has("content-length") || shard.peers.streamsUploads;
  const body = stream && !isSafe ? await readBody(request) : stream;
  const init = { method, headers, body, redirect: "manual", duplex: "half" } as const;
  const response = await shard.peers
    .send(peer, pathOf(shard, request), init)
    .then((answer) => ownAnswer(answer, method))
    .catch((cause: unknown) => {
      shard.peers.logFailure(to, cause);
      const detail = "the key's holder did not answer; it may have done the work";
      return new Refusal(502, "holder_unreachable", detail).response();
    });
  // The shard that answered in the end has the last word.
  return response.headers.has(MOVED_HEADER) ? response : withMoved(response, movedHeader(tenure.version, to));
}

/** Cloudflare may answer in a peer's place, with a 404 or from a cache, and that must not pass for the peer's word. */
async function ownAnswer(response: Response, method: string): Promise<Response> {
  const failure = mayBeFailure(response.status) ? await failureIn(response, method) : undefined;
  if (!failure && !isFromCache(response.headers)) return response;
  drop({ response });
  throw new Error(failure?.cause ?? "a cache answered for it");
}

/** The client's path, without the base path of this shard's own URL. */
function pathOf(shard: Shard, request: Request): string {
  const { pathname, search } = new URL(request.url);
  const base = shardBase(new URL(shard.state.profile.directory?.url ?? "http://shard").pathname);
  return (pathname.startsWith(`${base}/`) ? pathname.slice(base.length) : pathname) + search;
}
