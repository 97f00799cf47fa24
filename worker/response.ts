// The answer that a client receives. Addresses in it that lead to the shard are made to lead to the router.
import { FRESH_PARAMETER, HOLDERS_HEADER, SHARD_HEADER, shardBase, TOKEN_HEADER } from "../protocol/names.ts";
import type { Address } from "../ring/address.ts";
import { hopHeaders } from "../ring/hop.ts";
import type { Answer } from "./attempt.ts";
import type { Exchange } from "./exchange.ts";

/** Each header that holds addresses, and where in its value they are. */
const ADDRESSES = Object.entries({
  location: /^.+/g,
  "content-location": /^.+/g,
  refresh: /(?<=^[\d.]+[\s;,]+(?:url\s*=\s*)?["']?)(?:https?:)?\/[^"'\s]*/gi,
  // Any other quoted parameter is matched whole, and so passed over.
  link: /(?<=<)[^<>]*|(?<=anchor=")[^"]*|(?<!anchor)="(?:\\.|[^"])*"/gi,
});
/** Scheme, authority, path and the rest, of an address that does not depend on the request's path. */
const REFERENCE = /^(?:(?:(https?):)?\/\/([^/?#]*)|(?=\/))([^?#]*)(.*)$/is;
const FRESH_FIELD = new RegExp(`[?&]${FRESH_PARAMETER}=[\\w-]+(?=#|$)`);

export function publicResponse({ ring, address }: Exchange, { response, shard, target }: Answer): Response {
  const { headers } = response;
  const changes: [name: string, values: string[]][] = ring.rules.exposeShard ? [[SHARD_HEADER, [shard]]] : [];
  // A shard's other ports and protocols are not the router's, and it may echo what the router told it.
  const hidden = [...hopHeaders(headers), "alt-svc"];
  if (target?.token) hidden.push(TOKEN_HEADER);
  if (ring.rules.replicas > 1) hidden.push(HOLDERS_HEADER);
  for (const name of hidden) if (headers.has(name)) changes.push([name, []]);
  const rewrite = (name: string, values: string[], publicValue: (value: string) => string): void => {
    const changed = values.map(publicValue);
    // The runtime shows bytes that are not UTF-8 as U+FFFD, and writing that back would alter them.
    if (changed.join() !== values.join() && !values.join().includes("\ufffd")) changes.push([name, changed]);
  };
  if (target) {
    for (const [name, pattern] of ADDRESSES) {
      const value = headers.get(name);
      if (value)
        rewrite(name, [value], () =>
          value.replace(pattern, (text) => publicAddress(text, target.url, address)),
        );
    }
    if (headers.has("set-cookie"))
      rewrite("set-cookie", headers.getSetCookie(), (cookie) => publicCookie(cookie, target.url, address));
  }
  return changes.length > 0 ? withHeaders(response, changes) : response;
}

/** A fetched response's headers cannot be changed. The copy keeps its body unread, and its WebSocket. */
export function withHeaders(
  response: Response,
  changes: readonly [name: string, values: string[]][],
): Response {
  const copy = new Response(response.body, response);
  for (const [name, values] of changes) {
    copy.headers.delete(name);
    for (const value of values) copy.headers.append(name, value);
  }
  return copy;
}

/** An address outside the shard's base path stays as it is, since no request to the router leads there. */
function publicAddress(text: string, shard: URL, client: Address): string {
  const [, scheme, authority, shardPath = "", rest = ""] = REFERENCE.exec(text) ?? [];
  const path = shardPath === "" && authority === undefined ? undefined : withoutBase(shardPath, shard);
  if (path === undefined) return text;
  const origin = `${client.scheme}://${client.authority}`;
  const tail = path + rest.replace(FRESH_FIELD, "");
  // `//x` by itself would name another host.
  if (authority === undefined) return /^\/[/\\]/.test(path) ? origin + tail : tail;

  // A shard behind a TLS terminator may get its own scheme wrong, so the scheme plays no part.
  const host = authority.toLowerCase().replace(/:(?:80|443)$/, "");
  // The client's own host: only the path is the shard's, and a change of scheme is meant.
  if (host === client.authority.replace(/:(?:80|443)$/, ""))
    return `${scheme ? `${scheme}:` : ""}//${authority}${tail}`;
  // With `preserveHost` the shard sees the client's host at its own port.
  const names = [shard.hostname, client.host].map((name) => (shard.port ? `${name}:${shard.port}` : name));
  return names.includes(host) || names.includes(authority.toLowerCase()) ? origin + tail : text;
}

function publicCookie(cookie: string, shard: URL, client: Address): string {
  return cookie.replace(/(;\s*(domain|path)\s*=\s*"?)([^;\s"]+)/gi, (whole, start, name, value) => {
    if (name.toLowerCase() === "path")
      return value.startsWith("/") ? start + (withoutBase(value, shard) ?? value) : whole;
    const covers = (host: string): boolean =>
      `.${host}`.endsWith(`.${value.toLowerCase().replace(/^\./, "")}`);
    return covers(shard.hostname) && !covers(client.host) ? start + client.host : whole;
  });
}

function withoutBase(path: string, shard: URL): string | undefined {
  const base = shardBase(shard.pathname);
  const rest = path.slice(base.length);
  // A servlet adds `;jsessionid=…` even to its root.
  return path.startsWith(base) && /^(?:[/;]|$)/.test(rest) ? rest.replace(/^\/?/, "/") : undefined;
}
