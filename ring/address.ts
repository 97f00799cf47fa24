/** A request's URL, in the parts that routes and keys go by. */
export interface Address {
  readonly scheme: string;
  /** The host as the client named it, with its port. */
  readonly authority: string;
  /** Lower case, without a port or a final dot. */
  readonly host: string;
  readonly path: string;
  /** With its `?`, or empty. */
  readonly query: string;
  /** Path and query exactly as the runtime delivered them, where `path` may have been resolved. */
  readonly target: string;
}

const PARTS = /^(\w+):\/\/(([^/?#:]*)[^/?#]*)(([^?#]*)(\?[^#]*)?)/;
const PLAIN_HOST = /^[a-z\d.-]*[a-z\d](?::\d+)?$/;
/** Empty, or with a dot segment, a backslash or white space. */
const UNRESOLVED_PATH = /^$|\/(?:\.|%2e){1,2}(?:\/|$)|[\\\s]/i;

/**
 * `fetch` resolves `/a/%2e%2e/b` to `/b`, so the key and the route must come from the resolved path too.
 * Every other path stays as it was delivered, which also spares most requests a `new URL`.
 */
export function parseAddress(url: string): Address {
  const parts = PARTS.exec(url)!;
  const authority = parts[2]!;
  const path = parts[5]!;
  const parsed = PLAIN_HOST.test(authority) ? undefined : new URL(url);
  return {
    scheme: parts[1]!,
    authority: parsed?.host ?? authority,
    host: parsed?.hostname.replace(/\.$/, "") ?? parts[3]!,
    path: UNRESOLVED_PATH.test(path) ? new URL(url).pathname : path,
    query: parts[6] ?? "",
    target: parts[4]!,
  };
}
