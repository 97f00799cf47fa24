import { KEY_BYTES_MAX } from "../ring/limits.ts";

const CLIENT = "http_request_error";
const UNAVAILABLE = "destination_unavailable";

/** Code → status, RFC 9209 error type, explanation. None may name a shard's URL. */
const ERRORS = {
  malformed_url: [400, CLIENT, "The request's host or path is not valid."],
  missing_key: [400, CLIENT, "The request has no key."],
  ambiguous_key: [400, CLIENT, "The key has more than one value."],
  malformed_key: [400, CLIENT, "The key is not percent-encoded UTF-8."],
  key_too_long: [400, CLIENT, `The key is over the limit of ${KEY_BYTES_MAX} bytes.`],
  incomplete_body: [400, CLIENT, "The request's body ended early."],
  conditional_write: [400, CLIENT, "A write that goes to several holders cannot be conditional."],
  partial_write: [400, CLIENT, "A POST or PATCH goes to several holders only if the ring sets wholeWrites."],
  broadcast_denied: [401, "http_request_denied", "A broadcast needs the ring's bearer token."],
  no_route: [404, "destination_not_found", "No ring has a route for this host and path."],
  key_not_pinned: [404, "destination_not_found", "This ring serves pinned keys only."],
  broadcast_too_large: [413, CLIENT, "The body of a broadcast must fit in the ring's retry.bodyBytes."],
  shard_failed: [502, "connection_terminated", "The shard could not be reached, or closed the connection."],
  missing_binding: [502, "proxy_configuration_error", "The router lacks the binding that the shard names."],
  broadcast_incomplete: [502, UNAVAILABLE, "The broadcast missed some shards."],
  no_snapshot: [503, "proxy_configuration_error", "The router has no usable snapshot yet."],
  no_shard: [503, UNAVAILABLE, "The shards that could serve this request are marked down."],
  key_paused: [503, UNAVAILABLE, "Writes to this key are paused while it moves."],
  key_moved: [503, UNAVAILABLE, "The key has moved, and the request was not carried out."],
  no_read_quorum: [503, UNAVAILABLE, "Too few holders answered."],
  no_write_quorum: [503, UNAVAILABLE, "Too few holders took the write. It may have been applied in part."],
  router_busy: [503, "proxy_internal_response", "The router has no room for another request body."],
  shard_timeout: [504, "http_response_timeout", "The shard did not answer in time."],
  loop: [508, "proxy_loop_detected", "A shard's URL leads back to the router."],
} as const;

export type ErrorCode = keyof typeof ERRORS;

/** One of the router's own errors. `members` add to the body. */
export function refuse(code: ErrorCode, members?: object): Response {
  const [status, error, detail] = ERRORS[code];
  const headers = new Headers({
    "content-type": "application/problem+json",
    "cache-control": "no-store",
    "proxy-status": `ringway; error=${error}; details="${code}"`,
  });
  if (status === 503) headers.set("retry-after", "1");
  if (status === 401) headers.set("www-authenticate", "Bearer");
  return new Response(`${JSON.stringify({ status, code, detail, ...members })}\n`, { status, headers });
}
