// The request that a shard receives. docs/protocol.md has the headers.

import { isGetOrHead } from "../protocol/method.ts";
import { ROUTE_HEADER, shardBase, TOKEN_HEADER, withFreshParameter } from "../protocol/names.ts";
import type { Address } from "../ring/address.ts";
import type { Payload } from "./body/pipe.ts";
import type { Exchange } from "./exchange.ts";
import type { Fetcher } from "./platform.ts";
import type { Target } from "./ring.ts";

interface ShardInit extends RequestInit {
  cf?: object;
  duplex?: "half";
}

/**
 * Cloudflare's cache goes by the shard's URL, so it could give one tenant another's file. These are the settings
 * that workerd sends for `cache: "no-store"`, which would also tell the shard `no-cache` and so defeat its own cache.
 */
const BYPASS_CACHE = { cacheTtl: -1, cacheLevel: "bypass" };

/**
 * Calls `fetch` without building a `Request` first, which would copy every header once more.
 * With `mustBeFresh`, the URL is one that no cache has seen.
 */
export function callShard(
  fetcher: Fetcher,
  exchange: Exchange,
  target: Target,
  { body, aborter, instead }: Payload,
  mustBeFresh: boolean,
): Promise<Response> {
  const { address } = exchange;
  const { method } = instead ?? exchange;
  const headers = instead ? headersInstead(exchange, instead.headers) : headersOf(exchange);
  headers.set(ROUTE_HEADER, routeHeader(exchange, target));
  if (target.token) headers.set(TOKEN_HEADER, target.token);
  const init: ShardInit = {
    method,
    headers,
    redirect: "manual",
    cf: usesEdgeCache(exchange, instead) || !isGetOrHead(method) ? undefined : BYPASS_CACHE,
    signal: aborter?.signal,
  };
  // A local runtime ignores `resolveOverride`, and would call whichever host the client named.
  const preservesHost =
    exchange.ring.rules.preserveHost && (target.shard.binding || !exchange.env.RINGWAY_LOCAL);
  const query = mustBeFresh ? withFreshParameter(address.query) : address.query;
  const url = (preservesHost ? atClientsHost(address, target, init) : target.base) + address.path + query;
  if (!body) return fetcher.fetch(url, init);
  // A GET may have a body only if it is copied from a request that has one.
  if (isGetOrHead(method))
    return fetcher.fetch(new Request(url, exchange.request), { ...init, method: undefined });
  init.body = body;
  init.duplex = "half";
  return fetcher.fetch(url, init);
}

export function usesEdgeCache({ ring, mayUseCaches }: Exchange, instead: Payload["instead"]): boolean {
  return ring.rules.edgeCache && mayUseCaches && !instead;
}

/** The first call takes the prepared headers themselves. Later ones overwrite the same two in a copy. */
function headersOf(exchange: Exchange): Headers {
  return exchange.calls++ === 0 ? exchange.forwarded : new Headers(exchange.forwarded);
}

/** Leaves out what describes the client's body or method, or makes its request partial, conditional or a repeat. */
function headersInstead({ forwarded }: Exchange, extra: Readonly<Record<string, string>>): Headers {
  const headers = new Headers(forwarded);
  for (const name of forwarded.keys())
    if (/^(?:content-|if-|range$|transfer-encoding$)|idempotency|-method(?:-override)?$/.test(name))
      headers.delete(name);
  for (const [name, value] of Object.entries(extra)) headers.set(name, value);
  return headers;
}

/** `Host` follows the URL, so the URL must name the client's host while something else picks the shard. */
function atClientsHost(address: Address, { url, shard }: Target, init: ShardInit): string {
  const { protocol, hostname, port, pathname } = url;
  const path = shardBase(pathname);
  if (shard.binding) return `${protocol}//${address.authority}${path}`;
  init.cf = { ...init.cf, resolveOverride: hostname };
  return `${protocol}//${address.host}${port && `:${port}`}${path}`;
}

/** An RFC 8941 dictionary. Names, ids and the encoded key hold nothing that needs escaping. */
function routeHeader({ ring, key, hash, slot, isPinned }: Exchange, { shard }: Target): string {
  const start = `ring="${ring.view.name}", version=${ring.view.version}`;
  const auto = ring.rules.handoff === "auto" ? ", auto" : "";
  if (key === "") return `${start}, shard="${shard.id}"${auto}`;
  const placed = `${start}, hash=${hash >>> 0}, slot=${slot}, shard="${shard.id}"`;
  if (ring.rules.mode === "cache") return placed;
  // The hash, too, reads half of a surrogate pair as U+FFFD.
  const encodedKey = encodeURIComponent(key.replace(/\p{Cs}/gu, "\ufffd"));
  return `${placed}, key="${encodedKey}"${isPinned ? ", pinned" : ""}${auto}`;
}
