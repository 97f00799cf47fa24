import { type FieldError, SpecError } from "../../ring/build/spec-error.ts";

/** Every refusal, by its stable code. docs/api.md says what to do about each. */
export const PROBLEMS = {
  invalid_request: [400, "The request is not valid"],
  invalid_json: [400, "The body is not JSON"],
  invalid_backup: [400, "The backup cannot be restored"],
  unauthorized: [401, "A valid token is required"],
  forbidden: [403, "The token does not allow this"],
  not_found: [404, "There is no such call"],
  ring_not_found: [404, "There is no such ring"],
  shard_not_found: [404, "There is no such shard"],
  pin_not_found: [404, "There is no such pin"],
  version_not_found: [404, "There is no such version"],
  token_not_found: [404, "There is no such token"],
  large_move: [409, "The change would move too many keys"],
  route_conflict: [409, "Another ring claims the route"],
  limit_exceeded: [409, "The change would pass a limit"],
  store_rehash: [409, "A store ring keeps its hash and seed"],
  handoff_pending: [409, "Another change is staged"],
  no_handoff: [409, "Nothing is staged"],
  not_fenced: [409, "The old holders are not fenced"],
  data_loss: [409, "The change would lose data"],
  unsupported: [409, "The ring cannot do this"],
  foreign_snapshot: [409, "KV holds a snapshot that this control plane did not write"],
  request_in_progress: [409, "A request with this Idempotency-Key is still running"],
  stale_version: [412, "The ring has changed"],
  body_too_large: [413, "The request is too large"],
  idempotency_mismatch: [422, "The Idempotency-Key was used for another request"],
  internal_error: [500, "The control plane failed"],
  token_not_configured: [503, "The control plane has no token"],
  unavailable: [503, "The control plane is not available"],
} as const satisfies Record<string, readonly [number, string]>;

export type ProblemCode = keyof typeof PROBLEMS;

/** An expected refusal. Thrown, so that it also rolls back the transaction around it. */
export class Problem extends Error {
  readonly code: ProblemCode;
  readonly errors: readonly FieldError[] | undefined;

  constructor(code: ProblemCode, detail: string, errors?: readonly FieldError[]) {
    super(detail);
    this.code = code;
    this.errors = errors;
  }
}

/** RFC 9457. Anything unexpected is logged under the request's id, and the caller learns only that id. */
export function problemResponse(error: unknown): Response {
  const requestId = crypto.randomUUID();
  const { code, message: detail, errors } = asProblem(error, requestId);
  const [status, title] = PROBLEMS[code];
  const headers = new Headers({ "content-type": "application/problem+json", "cache-control": "no-store" });
  if (status === 401) headers.set("www-authenticate", "Bearer");
  const type = `/openapi.json#/x-problems/${code}`;
  return new Response(JSON.stringify({ type, title, status, code, detail, requestId, errors }), {
    status,
    headers,
  });
}

function asProblem(error: unknown, requestId: string): Problem {
  if (error instanceof Problem) return error;
  if (error instanceof SpecError) return new Problem("invalid_request", error.message, error.errors);
  console.error(`request ${requestId} failed`, error);
  return new Problem("internal_error", `Look for ${requestId} in the control plane's log.`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
