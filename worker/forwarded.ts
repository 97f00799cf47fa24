// The client's headers, as every shard is to get them.

import { PROBE_HEADER, ROUTE_HEADER } from "../protocol/names.ts";
import type { Address } from "../ring/address.ts";
import { hopHeaders } from "../ring/hop.ts";
import { CLIENT_IP_HEADER, clientIpOf } from "../ring/key/ip.ts";
import type { Ring } from "./ring.ts";

const REAL_IP_HEADER = "x-real-ip";

/** Any name matches with `_` or `.` for `-` too, since CGI and PHP read them alike. */
const NOT_FORWARDED = new RegExp(
  `^(?:${[
    "ringway-.*",
    // For one hop (RFC 9110, section 7.6.1). The router has no use for a shard's `100 Continue`.
    "connection|expect|proxy|proxy-(?:authorization|connection)",
    // What only a proxy may say of the client, or of the request that it made.
    "(?:x-(?:original-)?)?forwarded(?:-.*)?",
    "(?:.*-)?client-?ip|x-(?:real|remote|originating|proxyuser|appengine-user)-(?:ip|addr)",
    "cf-(?:connecting|pseudo)-ip(?:v\\d)?|cloudfront-viewer-address|front-end-https",
    "x-(?:(?:envoy-)?original-(?:ur[il]|host|path)|rewrite-url|script-name|host|(?:url-)?scheme|envoy-external-address)",
  ]
    .join("|")
    .replaceAll("-", "[-_.]")})$`,
);
const VIA = "1.1 ringway";
/** A router may be another's shard, but not this many times over. */
const ROUTERS_MAX = 3;

/** `undefined` for a request that is going round in circles, or is a probe of a shard. */
export function forwardedHeaders(
  received: Headers,
  address: Address,
  { rules, keyHeaders }: Ring,
  provenIp: string | undefined,
  localIp: string | undefined,
): Headers | undefined {
  const headers = new Headers(received);
  let hasRoute = false;
  let hasRealIp = false;
  // Names alone: most values need never become strings.
  for (const name of received.keys()) {
    if (!NOT_FORWARDED.test(name) || name === CLIENT_IP_HEADER) continue;
    if (name === PROBE_HEADER) return undefined;
    hasRoute ||= name === ROUTE_HEADER;
    hasRealIp ||= name === REAL_IP_HEADER && received.get(name) === received.get(CLIENT_IP_HEADER);
    headers.delete(name);
    // A cookie may be the key, which the shard must get too.
    if (name === "connection")
      for (const named of hopHeaders(received)) if (named !== "cookie") headers.delete(named);
  }
  for (const name of keyHeaders) {
    // The key of two lines is their values joined. As one line, the shard cannot read it as the first alone.
    const value = headers.get(name);
    if (value?.includes(",")) headers.set(name, value);
  }
  if (rules.trustedProxy) {
    headers.delete(rules.trustedProxy.secretHeader);
    headers.delete(rules.trustedProxy.ipHeader);
  }
  const clientIp = clientIpOf({ headers: received, provenIp, localIp });
  headers.set("x-forwarded-host", address.authority);
  headers.set("x-forwarded-proto", address.scheme);
  if (clientIp) headers.set("x-forwarded-for", clientIp);
  // Cloudflare wrote that one, and makes a shard's `CF-Connecting-IP` from it.
  if (clientIp && hasRealIp) headers.set(REAL_IP_HEADER, clientIp);
  if (provenIp) headers.set(CLIENT_IP_HEADER, provenIp);
  // Only a request that has been through a router is marked, so that the rest pay nothing for the loop guard.
  if (!hasRoute) return headers;
  headers.append("via", VIA);
  return headers.get("via")!.split(VIA).length > ROUTERS_MAX ? undefined : headers;
}
