// Which of a store's requests stop reaching their key's holders when routes change, over all rings.
import type { Address } from "../address.ts";
import { canonicalRoute, Routes } from "../route.ts";
import type { Rules } from "../spec.ts";
import { claimedRoutes } from "./claims.ts";
import { memoized } from "./memoized.ts";

/** A ring, as far as requests find their way to it. Of two with the same route, the later gets it. */
export interface Claimant {
  readonly name: string;
  readonly rules: Pick<Rules, "mode" | "routes" | "keyless" | "broadcast">;
  /** It refuses every request. */
  readonly isClosed: boolean;
}

export interface Diversion {
  readonly store: string;
  /** A pattern, or a method. */
  readonly requests: string;
  readonly to: { readonly ring: string } | "any shard" | "every shard";
}

/** The requests that a pattern matches, or that two both do. */
interface Region {
  readonly scheme: string;
  /** `*.` before it for any subdomain; `*` alone for any host. */
  readonly host: string;
  /** `*` after it for anything. */
  readonly path: string;
}

type Request = Pick<Address, "scheme" | "host" | "path">;

const PARTS = /^(?:(https?):\/\/)?([^/]*)(.*)$/;

const patternsOf = memoized(
  (rules: Claimant["rules"]): ReadonlySet<string> =>
    new Set([
      ...claimedRoutes(rules).map(canonicalRoute),
      ...rules.keyless.map((route) => `keyless ${canonicalRoute(route)}`),
      ...(rules.broadcast?.routes ?? []).map((route) => `broadcast ${canonicalRoute(route)}`),
    ]),
);

const exceptionsOf = memoized(({ keyless, broadcast }: Claimant["rules"]) => ({
  keyless: new Routes(keyless.map((route) => [route, true])),
  broadcast: new Routes((broadcast?.routes ?? []).map((route) => [route, true])),
}));

/**
 * A request changes its way only inside a pattern that came or went, where that meets the pattern that it
 * went by or now goes by. A request that is typical of such an overlap stands for all of it.
 */
export function diversions(before: readonly Claimant[], after: readonly Claimant[]): Diversion[] {
  const stores = before.filter(({ rules }) => rules.mode === "store");
  if (stores.length === 0) return [];
  const overlaps = [
    ...overlapsOf(
      patternsOnlyIn(after, before),
      stores.flatMap(({ rules }) => [...patternsOf(rules)]),
    ),
    ...overlapsOf(
      patternsOnlyIn(stores, after),
      after.flatMap(({ rules }) => [...patternsOf(rules)]),
    ),
  ];
  const [was, is] = [routesOf(before), routesOf(after)];
  const found = new Map<string, Diversion>();
  for (const region of overlaps) {
    for (const request of typicalOf(region)) {
      const [from, ring] = [was.match(request), is.match(request)];
      if (from?.rules.mode !== "store" || exceptionFor(from, request) || !ring || ring.isClosed) continue;
      const to = ring.name === from.name ? exceptionFor(ring, request) : { ring: ring.name };
      const requests = `${region.scheme && `${region.scheme}://`}${region.host}${region.path}`;
      if (to) found.set(`${from.name} ${requests}`, { store: from.name, requests, to });
    }
  }
  return [...found.values(), ...stores.flatMap((store) => newlyBroadcast(store, after))];
}

function newlyBroadcast({ name, rules }: Claimant, after: readonly Claimant[]): Diversion[] {
  const methods = after.find((ring) => ring.name === name)?.rules.broadcast?.methods ?? [];
  return methods
    .filter((method) => !rules.broadcast?.methods.includes(method))
    .map((method) => ({ store: name, requests: method, to: "every shard" }));
}

function exceptionFor({ rules }: Claimant, request: Request): "any shard" | "every shard" | undefined {
  const { keyless, broadcast } = exceptionsOf(rules);
  if (broadcast.match(request)) return "every shard";
  return keyless.match(request) ? "any shard" : undefined;
}

function routesOf(rings: readonly Claimant[]): Routes<Claimant> {
  return new Routes(
    rings.flatMap((ring) => claimedRoutes(ring.rules).map((route) => [route, ring] as const)),
  );
}

function patternsOnlyIn(rings: readonly Claimant[], others: readonly Claimant[]): string[] {
  return rings.flatMap(({ name, rules }) => {
    const other = others.find((ring) => ring.name === name);
    return [...patternsOf(rules)].filter((pattern) => !other || !patternsOf(other.rules).has(pattern));
  });
}

function* overlapsOf(changed: readonly string[], others: readonly string[]): Generator<Region> {
  const regions = changed.length > 0 ? others.flatMap(regionsOf) : [];
  for (const a of changed.flatMap(regionsOf)) {
    for (const b of regions) {
      const host = narrower(
        a.host,
        b.host,
        (wide, other) => wide[0] === "*" && other.endsWith(wide.slice(1)),
      );
      const path =
        host &&
        narrower(a.path, b.path, (wide, other) => wide.endsWith("*") && other.startsWith(wide.slice(0, -1)));
      const scheme = narrower(a.scheme, b.scheme, (wide) => wide === "");
      if (host && path && scheme !== undefined) yield { scheme, host, path };
    }
  }
}

function narrower(
  a: string,
  b: string,
  covers: (wide: string, other: string) => boolean,
): string | undefined {
  if (a === b || covers(a, b)) return b;
  return covers(b, a) ? a : undefined;
}

/** `*example.com` is two regions: the host, and its subdomains. */
function regionsOf(pattern: string): Region[] {
  const [, scheme = "", host = "", path = ""] = PARTS.exec(pattern.replace(/^\w+ /, "")) ?? [];
  const hosts = /^\*[^.]/.test(host) ? [host.slice(1), `*.${host.slice(1)}`] : [host];
  return hosts.map((each) => ({ scheme, host: each, path }));
}

/** No pattern names the label `-`, or a path with a `*` in it, so only one that covers the whole region matches. */
function typicalOf({ scheme, host, path }: Region): Request[] {
  const label = host.replace("*", "-");
  return (scheme ? [scheme] : ["http", "https"]).map((each) => ({ scheme: each, host: label, path }));
}
