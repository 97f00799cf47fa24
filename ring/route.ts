// Route patterns: `[SCHEME://]HOST[/PATH]`, where HOST may start with `*` and PATH may end with it.
// The closer host wins, then the closer path, then a stated scheme.
import { type Address, parseAddress } from "./address.ts";
import { isLoose, loosePath, plainPath } from "./path.ts";

interface Route {
  /** Empty for either. */
  readonly scheme: string;
  /** `*.` for subdomains; `*` for the host and its subdomains, or with no host, for all. */
  readonly wildcard: string;
  readonly host: string;
  readonly path: string;
  readonly isPrefix: boolean;
}

const PATTERN = /^(?:(https?):\/\/)?(\*\.?)?([^/*]*)(\/[^*]*)?(\*)?$/i;
const HOST = /^(?:\w[\w-]*(?:\.\w[\w-]*)*|\[[\da-f:]+\])$/;
const PATTERN_CHARS_MAX = 1024;
/** Stands in for a host that a pattern leaves open, and matches no pattern's own. */
const ANY_LABEL = "-";

/** Why the pattern is invalid. All else in this file expects a valid one. */
export function routeError(pattern: string): string | undefined {
  if (pattern.length > PATTERN_CHARS_MAX) return `a route has at most ${PATTERN_CHARS_MAX} characters`;
  if (/[?#]/.test(pattern)) return "a route cannot have a query or a fragment";
  if (/[\s\\]/.test(pattern)) return "a route cannot have white space or a backslash";
  const match = PATTERN.exec(pattern);
  if (!match) return "a route may have * only at the start of its host and at the end of its path";
  const [, , wildcard, name = "", path, star = ""] = match;
  if (path === undefined && (star || name === ""))
    return `a route needs a host and a path, as in "${name || "*"}/*"`;
  if (name === "")
    return wildcard === "*" ? undefined : `a route starts with a host, or with * for any: "*${path}${star}"`;
  if (/:\d*$|@/.test(name)) return "a route's host has no port or user, and its scheme is http or https";
  return URL.canParse(`http://${name}/`) && HOST.test(hostOf(name))
    ? undefined
    : `"${name}" is not a host name`;
}

function routeOf(pattern: string): Route {
  const [, scheme = "", wildcard = "", name, path = "/", star] = PATTERN.exec(pattern)!;
  const host = name ? hostOf(name) : "";
  return { scheme: scheme.toLowerCase(), wildcard, host, path: pathOf(path), isPrefix: Boolean(star) };
}

function hostOf(name: string): string {
  return parseAddress(`http://${name}/`).host;
}

/** Escapes a path as a client would. The last character keeps a prefix such as `/.` from being resolved. */
function pathOf(path: string): string {
  return /^[\w/-]*$/.test(path) ? path : plainPath(new URL(`http://host${path}x`).pathname.slice(0, -1));
}

/** The same text for every spelling of one pattern. */
export function canonicalRoute(pattern: string): string {
  const { scheme, wildcard, host, path, isPrefix } = routeOf(pattern);
  return `${scheme && `${scheme}://`}${wildcard}${host}${path}${isPrefix ? "*" : ""}`;
}

/** The one host that the pattern serves, if there is just one. */
export function routeHost(pattern: string): string | undefined {
  const { wildcard, host } = routeOf(pattern);
  return wildcard ? undefined : host;
}

/** A keyless route for any host means any of the hosts of `routes`. */
export function servesOneHost(routes: readonly string[], keyless: readonly string[]): boolean {
  const hosts = new Set([...routes, ...keyless.filter((route) => routeOf(route).host !== "")].map(routeHost));
  return hosts.size === 1 && !hosts.has(undefined);
}

/** Whether some request matches both patterns, and `pattern` wins or ties. */
export function takesFrom(pattern: string, other: string): boolean {
  const routes = [routeOf(pattern), routeOf(other)];
  // Two patterns overlap only if they share a request that is built from their own hosts and paths.
  const hosts = routes.flatMap(({ host }) => (host ? [host, `${ANY_LABEL}.${host}`] : [ANY_LABEL]));
  const theirs = new Routes([[other, true]]);
  const both = new Routes([
    [other, false],
    [pattern, true],
  ]);
  return ["http", "https"].some((scheme) =>
    hosts.some((host) =>
      routes.some(({ path }) => theirs.match({ scheme, host, path }) && both.match({ scheme, host, path })),
    ),
  );
}

type Place = Pick<Address, "scheme" | "host" | "path">;
type Entries<T> = readonly (readonly [pattern: string, value: T])[];
type ByScheme<T> = Record<string, T | undefined>;

/** The routes of one host pattern. */
class Paths<T> {
  readonly #exact = new Map<string, ByScheme<T>>();
  readonly #prefixes = new Map<string, ByScheme<T>>();
  /** Descending. A match costs one look-up for each distinct length, however many routes there are. */
  readonly #prefixLengths: number[] = [];

  add({ scheme, path, isPrefix }: Route, value: T): void {
    const paths = isPrefix ? this.#prefixes : this.#exact;
    paths.set(path, { ...paths.get(path), [scheme || "any"]: value });
    if (!isPrefix || this.#prefixLengths.includes(path.length)) return;
    this.#prefixLengths.push(path.length);
    this.#prefixLengths.sort((left, right) => right - left);
  }

  match(scheme: string, path: string): T | undefined {
    let value = this.#exact.size > 0 ? forScheme(this.#exact.get(path), scheme) : undefined;
    for (const length of this.#prefixLengths) {
      if (value !== undefined) break;
      if (length <= path.length) value = forScheme(this.#prefixes.get(path.slice(0, length)), scheme);
    }
    return value;
  }
}

function forScheme<T>(values: ByScheme<T> | undefined, scheme: string): T | undefined {
  return values && ((scheme === "https" ? values.https : values.http) ?? values.any);
}

/** Finds the value of the most specific pattern that matches. The query plays no part. */
export class Routes<T> {
  readonly #hosts = new Map<string, Paths<T>>();
  #hasNamedHosts = false;
  #hasDomains = false;
  readonly #entries: Entries<T>;
  #loose: Routes<T> | undefined;

  constructor(entries: Entries<T>, readPath: (path: string) => string = (path) => path) {
    this.#entries = entries;
    for (const [pattern, value] of entries) {
      const route = routeOf(pattern);
      const name = route.wildcard + route.host;
      const paths = this.#hosts.get(name) ?? new Paths<T>();
      paths.add({ ...route, path: readPath(route.path) }, value);
      this.#hosts.set(name, paths);
      this.#hasNamedHosts ||= route.wildcard === "";
      this.#hasDomains ||= route.wildcard !== "" && route.host !== "";
    }
  }

  match({ scheme, host, path: written }: Place): T | undefined {
    const path = plainPath(written);
    return (
      (this.#hasNamedHosts ? this.#at(host, scheme, path) : undefined) ??
      (this.#hasDomains ? this.#inDomains(host, scheme, path) : undefined) ??
      this.#at("*", scheme, path)
    );
  }

  /** The match as the most lenient server would read the path. `usual` is given where all servers read it alike. */
  matchLoosely({ scheme, host, path }: Place, usual: T | undefined): T | undefined {
    if (!isLoose(path)) return usual;
    this.#loose ??= new Routes(
      this.#entries,
      (written) => (isLoose(written) && loosePath(written)) || written,
    );
    return this.#loose.match({ scheme, host, path: loosePath(path) ?? "" });
  }

  #inDomains(host: string, scheme: string, path: string): T | undefined {
    let value = this.#at(`*${host}`, scheme, path);
    for (let dot = host.indexOf("."); value === undefined && dot >= 0; dot = host.indexOf(".", dot + 1)) {
      const domain = host.slice(dot + 1);
      value = this.#at(`*.${domain}`, scheme, path) ?? this.#at(`*${domain}`, scheme, path);
    }
    return value;
  }

  #at(hostPattern: string, scheme: string, path: string): T | undefined {
    return this.#hosts.get(hostPattern)?.match(scheme, path);
  }
}
