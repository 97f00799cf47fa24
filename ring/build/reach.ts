// Whether, and how, a deployed Worker can reach a shard. None of these limits exists on a local runtime.
import { type Address, parseAddress } from "../address.ts";
import { canonicalRoute, Routes, routeHost } from "../route.ts";
import type { Rules, Shard, Spec } from "../spec.ts";
import type { ShardAddress } from "./addresses.ts";
import { claimedRoutes } from "./claims.ts";
import { memoized } from "./memoized.ts";
import type { FieldError } from "./spec-error.ts";

/** The ports that Cloudflare honours for a host that it proxies, beside the scheme's own. */
const PROXIED_PORTS: Readonly<Record<string, readonly string[]>> = {
  "http:": ["8080", "8880", "2052", "2082", "2086", "2095"],
  "https:": ["2053", "2083", "2087", "2096", "8443"],
};

/** The start of what a request to the shard would be. Status asks for it again and again. */
const baseOf = memoized(
  ({ url }: Pick<Shard, "url">): Address => parseAddress(new URL(url.replace(/\/?$/, "/")).href),
);

/** A route for any host says nothing about which hosts lead to the router. */
const namedRoutesOf = memoized(
  (spec: Spec): Routes<string> =>
    new Routes(
      claimedRoutes(spec)
        .filter((route) => !/^(?:https?:\/\/)?\*\//.test(canonicalRoute(route)))
        .map((route) => [route, route]),
    ),
);

export function hasProxiedPort(url: string): boolean {
  const { protocol, port } = new URL(url);
  return port === "" || Boolean(PROXIED_PORTS[protocol]?.includes(port));
}

/** `ownHost` is where the control plane was called. If that is on `workers.dev`, it tells the account's subdomain. */
export function workersDevErrors(shards: readonly ShardAddress[], ownHost: string): FieldError[] {
  const account = /\.[^.]+\.workers\.dev$/.exec(ownHost)?.[0];
  if (!account) return [];
  return unbound(shards)
    .filter((shard) => baseOf(shard).host.endsWith(account))
    .map(({ id }) => ({
      pointer: "/shards",
      detail: `shard "${id}" is a Worker of this account, which can be called only through a service binding. Add one to both Workers, and name it in the shard's "binding"`,
    }));
}

/** What may keep requests from the ring's shards, though the spec cannot tell. */
export function reachWarnings(spec: Spec, otherRings: readonly Spec[]): string[] {
  const served = [spec, ...otherRings].map(namedRoutesOf);
  const warnings: string[] = [];
  const warn = (isAffected: (shard: ShardAddress) => unknown, say: (first: ShardAddress) => string): void => {
    const affected = unbound(spec.shards).filter(isAffected);
    if (affected[0]) warnings.push(`Shard ${shardsNamed(affected)} ${say(affected[0])}`);
  };

  warn(
    (shard) => served.some((routes) => routes.match(baseOf(shard))),
    (shard) => {
      // The caller's token may be for this ring alone.
      const own = served[0]!.match(baseOf(shard));
      return `is at a host that ${own ? `the route ${own}` : "another ring's route"} matches, so calls to it may reach the router instead. Give shards hosts that no route of the router matches.`;
    },
  );
  warn(
    (shard) => baseOf(shard).host.endsWith(".workers.dev"),
    () =>
      "is on workers.dev and has no binding. If that Worker is in this account, every call to it fails with error 1042.",
  );
  warn(
    () => spec.preserveHost,
    () =>
      `must have a proxied DNS record in ${spec.dnsZone}. Otherwise Cloudflare sends its requests to the origin of the client's host.`,
  );
  return warnings;
}

/**
 * How to probe a shard by the way that its requests take. With `preserveHost`, a probe of the shard's own host
 * would pass while Cloudflare ignores `resolveOverride` for every request.
 */
export function probeTarget(
  { preserveHost, routes }: Pick<Rules, "preserveHost" | "routes">,
  shard: Shard,
): { url: string; cf?: { resolveOverride: string } } {
  const host = preserveHost ? routes.map(routeHost).find(Boolean) : undefined;
  if (!host || shard.binding !== undefined) return { url: shard.url };
  const url = new URL(shard.url);
  const cf = { resolveOverride: url.hostname };
  url.hostname = host;
  return { url: url.href, cf };
}

/** The start of a warning about one or more shards. */
export function shardsNamed([first, ...others]: readonly ShardAddress[]): string {
  return `"${first!.id}"${others.length > 0 ? ` (and ${others.length} more)` : ""}`;
}

function unbound(shards: readonly ShardAddress[]): ShardAddress[] {
  return shards.filter(({ binding }) => binding === undefined);
}
