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
}

// A URL whose structure no parser would change: no dot segment, backslash, white space or fragment.
const PLAIN = /^(https?):\/\/(([a-z\d.-]*[a-z\d])(?::\d+)?)((?:\/(?!\.|%2[eE])[^/?#\\\s]*)+)(\?[^#\s]*)?$/;

/**
 * `fetch` resolves `/a/%2e%2e/b` to `/b`, so the key and the route must come from the resolved path too.
 * Most URLs need no resolving, and one match is several times cheaper than `new URL`.
 */
export function parseAddress(url: string): Address {
  const plain = PLAIN.exec(url);
  if (plain) {
    return {
      scheme: plain[1]!,
      authority: plain[2]!,
      host: plain[3]!,
      path: plain[4]!,
      query: plain[5] ?? "",
    };
  }
  const { protocol, host, hostname, pathname } = new URL(url);
  return {
    scheme: protocol.slice(0, -1),
    authority: host,
    host: hostname.replace(/\.$/, ""),
    path: pathname,
    // As delivered: `search` would escape quotes and drop a bare `?`.
    query: /^[^?#]*(\?[^#]*)/.exec(url)?.[1] ?? "",
  };
}
