import type { Cause } from "../protocol/gateway.ts";
import { REQUEST_ID_HEADER } from "../protocol/names.ts";
import { KEY_BYTES_MAX } from "../ring/limits.ts";

const CLIENT = "http_request_error";
const UNAVAILABLE = "destination_unavailable";
const CONFIGURATION = "proxy_configuration_error";
const INTERNAL = "proxy_internal_response";

/** Code → status, RFC 9209 error type, explanation. None may name a shard's URL. */
const ERRORS = {
  malformed_url: [400, CLIENT, "The request's host or path is not valid."],
  ambiguous_path: [400, CLIENT, "A shard could read this path as one that has another route."],
  missing_key: [400, CLIENT, "The request has no key."],
  ambiguous_key: [400, CLIENT, "A shard could read the key in more than one way."],
  malformed_key: [400, CLIENT, "The key is not well-formed UTF-8, or not a string or a safe integer."],
  unreadable_key: [400, CLIENT, "The key may be in a body that is too large, encoded, invalid, or a GET's."],
  key_too_long: [400, CLIENT, `The key is over the limit of ${KEY_BYTES_MAX} bytes.`],
  incomplete_body: [400, CLIENT, "The request's body ended early."],
  conditional_write: [400, CLIENT, "A write that goes to several holders cannot be conditional."],
  partial_write: [400, CLIENT, "A POST or PATCH goes to several holders only if the ring sets wholeWrites."],
  broadcast_denied: [401, "http_request_denied", "A broadcast needs the ring's bearer token."],
  no_route: [404, "destination_not_found", "No ring has a route for this host and path."],
  key_not_pinned: [404, "destination_not_found", "This ring serves pinned keys only."],
  client_timeout: [408, CLIENT, "The client stopped sending the request's body."],
  length_required: [411, CLIENT, "The body of a GET or HEAD needs a Content-Length."],
  broadcast_too_large: [413, CLIENT, "A broadcast's body is over retry.bodyBytes, or is a GET's."],
  cancelled: [499, CLIENT, "The call was given up."],
  shard_failed: [502, "connection_terminated", "The shard could not be reached, or closed the connection."],
  missing_binding: [502, CONFIGURATION, "The shard needs a binding that the router lacks."],
  cached_answer: [502, CONFIGURATION, "A cache in front of the shard answered in its place."],
  broadcast_incomplete: [502, UNAVAILABLE, "The broadcast missed some shards."],
  no_snapshot: [503, CONFIGURATION, "The router has no usable snapshot yet."],
  ring_deleted: [503, UNAVAILABLE, "The store that has this route was deleted."],
  no_shard: [503, UNAVAILABLE, "The shards that could serve this request are marked down."],
  key_paused: [503, UNAVAILABLE, "Writes to this key are paused while it moves."],
  key_moved: [503, UNAVAILABLE, "The key has moved, and the request was not carried out."],
  no_read_quorum: [503, UNAVAILABLE, "Too few holders gave a usable answer."],
  no_write_quorum: [503, UNAVAILABLE, "Too few holders took the write. It may have been applied in part."],
  router_busy: [503, INTERNAL, "The router has no room for another request body."],
  call_limit: [503, INTERNAL, "The router has made as many calls as one request may."],
  shard_timeout: [504, "http_response_timeout", "The shard did not answer in time."],
  loop: [508, "proxy_loop_detected", "A shard's URL leads back to the router."],
} as const;

export type ErrorCode = keyof typeof ERRORS;

/** Why a call, or a whole request, has no answer from a shard. */
export interface Failure {
  readonly response?: undefined;
  readonly code: ErrorCode;
  /** Certainly not received, so even a POST may be sent again. */
  readonly neverArrived: boolean;
  /** Where more is known than the code says. */
  readonly cause?: Cause;
  /** These add to the error's body. */
  readonly members?: object;
}

/** A failure before which nothing was sent. */
export function refusal(code: ErrorCode): Failure {
  return { code, neverArrived: true };
}

/** A failure after which a shard may have the request. */
export function mishap(code: ErrorCode): Failure {
  return { code, neverArrived: false };
}

export function causeOf({ code, cause }: Failure): string {
  return cause ?? ERRORS[code][1];
}

export function errorResponse(failure: Failure, requestId: string): Response {
  const { code, members } = failure;
  const [status, , detail] = ERRORS[code];
  // It is all ASCII, so its length is that of its bytes.
  const body = `${JSON.stringify({ status, code, detail, requestId, ...members })}\n`;
  const headers = new Headers({
    "content-type": "application/problem+json",
    "content-length": String(body.length),
    "cache-control": "no-store",
    "proxy-status": `ringway; error=${causeOf(failure)}; details="${code}"`,
    [REQUEST_ID_HEADER]: requestId,
  });
  if (status === 503) headers.set("retry-after", "1");
  if (status === 401) headers.set("www-authenticate", "Bearer");
  return new Response(body, { status, headers });
}

/** Cloudflare's own id where there is one, since the shard and Cloudflare's logs have that too. */
export function requestIdOf({ headers }: Request): string {
  const ray = headers.get("cf-ray") ?? "";
  return /^[\da-f]{16}(?:-[A-Z]{3})?$/.test(ray) ? ray : crypto.randomUUID();
}
