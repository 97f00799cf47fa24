// Whether, and how, a deployed Worker can reach a shard. None of these limits exists on a local runtime.
import { parseAddress } from "../address.ts";
import { canonicalRoute, Routes, routeHost } from "../route.ts";
import type { Rules, Shard, Spec } from "../spec.ts";
import type { FieldError } from "./spec-error.ts";

/** The ports that Cloudflare honours for a host that it proxies, beside the scheme's own. */
const PROXIED_PORTS: Readonly<Record<string, readonly string[]>> = {
  "http:": ["8080", "8880", "2052", "2082", "2086", "2095"],
  "https:": ["2053", "2083", "2087", "2096", "8443"],
};

/** One invocation may reach 32 Workers through bindings, and it counts as one itself. */
const BOUND_CALLS_MAX = 31;

export function hasProxiedPort(url: string): boolean {
  const { protocol, port } = new URL(url);
  return port === "" || Boolean(PROXIED_PORTS[protocol]?.includes(port));
}

/** `ownHost` is where the control plane was called. If that is on `workers.dev`, it tells the account's subdomain. */
export function workersDevErrors({ shards }: Pick<Spec, "shards">, ownHost: string): FieldError[] {
  const account = /\.[^.]+\.workers\.dev$/.exec(ownHost)?.[0];
  if (!account) return [];
  return unbound(shards)
    .filter((shard) => hostOf(shard).endsWith(account))
    .map(({ id }) => ({
      pointer: "/shards",
      detail: `shard "${id}" is a Worker of this account, which can be called only through a service binding. Add one to both Workers, and name it in the shard's "binding"`,
    }));
}

/** What may keep requests from the ring's shards, though the spec cannot tell. `routes` are those of every ring. */
export function reachWarnings(spec: Spec, routes: readonly string[]): string[] {
  // A route for any host says nothing about which hosts lead to the router.
  const named = routes.filter((route) => !/^(?:https?:\/\/)?\*\//.test(canonicalRoute(route)));
  const served = new Routes(named.map((route) => [route, route]));
  const routeTo = ({ url }: Shard): string | undefined =>
    served.match(parseAddress(new URL(url.replace(/\/?$/, "/")).href));
  const warnings: string[] = [];
  const warn = (isAffected: (shard: Shard) => unknown, say: (first: Shard) => string): void => {
    const [first, ...others] = unbound(spec.shards).filter(isAffected);
    if (first)
      warnings.push(
        `Shard "${first.id}"${others.length > 0 ? ` (and ${others.length} more)` : ""} ${say(first)}`,
      );
  };

  warn(
    routeTo,
    (shard) =>
      `is at a host that the route ${routeTo(shard)} matches, so calls to it may reach the router instead. Give shards hosts that no route of the router matches.`,
  );
  warn(
    (shard) => hostOf(shard).endsWith(".workers.dev"),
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

/** The first of `calls` that one invocation may make: `callsMax` at most, and no more through bindings than is allowed. */
export function withinCallLimits<Call extends { readonly shard: Shard }>(
  calls: readonly Call[],
  callsMax: number,
): Call[] {
  let bound = 0;
  return calls
    .filter(({ shard }) => shard.binding === undefined || ++bound <= BOUND_CALLS_MAX)
    .slice(0, callsMax);
}

function unbound(shards: readonly Shard[]): Shard[] {
  return shards.filter(({ binding }) => binding === undefined);
}

function hostOf({ url }: Shard): string {
  return parseAddress(new URL(url).href).host;
}
