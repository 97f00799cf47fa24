// The client's headers, as every shard is to get them.

import { ROUTE_HEADER } from "../protocol/names.ts";
import type { Address } from "../ring/address.ts";
import { CLIENT_IP_HEADER } from "../ring/key/index.ts";

/**
 * Ours, also as CGI would spell them, and those meant for one hop (RFC 9110, section 7.6.1).
 * `Expect` too: workerd would take the shard's `100 Continue` for its answer.
 */
const NOT_FORWARDED =
  /^(?:ringway[-_]|(?:proxy-authorization|proxy-connection|connection|expect|x-forwarded-for)$)/;
const VIA = "1.1 ringway";
/** A router may be another's shard, but not this many times over. */
const ROUTERS_MAX = 3;

/** `undefined` for a request that is going round in circles. */
export function forwardedHeaders(
  received: Headers,
  address: Address,
  localIp: string | undefined,
): Headers | undefined {
  const headers = new Headers(received);
  let clientIp = localIp;
  let hasRoute = false;
  // Names alone: most values need never become strings.
  for (const name of received.keys()) {
    if (name === CLIENT_IP_HEADER) clientIp = received.get(name)!;
    if (!NOT_FORWARDED.test(name)) continue;
    hasRoute ||= name === ROUTE_HEADER;
    headers.delete(name);
    if (name === "connection") dropNamed(headers, received.get(name)!);
  }
  headers.set("x-forwarded-host", address.authority);
  headers.set("x-forwarded-proto", address.scheme);
  if (clientIp) headers.set("x-forwarded-for", clientIp);
  // Only a request that has been through a router is marked, so that the rest pay nothing for the loop guard.
  if (!hasRoute) return headers;
  headers.append("via", VIA);
  return headers.get("via")!.split(VIA).length > ROUTERS_MAX ? undefined : headers;
}

function dropNamed(headers: Headers, connection: string): void {
  for (const name of connection.toLowerCase().match(/[\w-]+/g) ?? []) {
    if (name !== "upgrade" && name !== "keep-alive") headers.delete(name);
  }
}
