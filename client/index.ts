// A typed client for the REST API. It imports only types, so it runs anywhere that has `fetch`.
import type * as z from "zod";
import type { CallName, Contract } from "../control-plane/api/contract/index.ts";
import type { ParametersOf } from "../control-plane/api/contract/operation.ts";
import type { ProblemCode } from "../control-plane/core/problem.ts";
import type { FieldError } from "../ring/build/spec-error.ts";

export type { Outcome } from "../control-plane/api/contract/plan.ts";
export type { CallName, ProblemCode };

export type Answer<Call extends CallName> = z.output<Contract[Call]["response"]>;
export type Query<Call extends CallName> = Contract[Call] extends { query: infer Schema }
  ? Partial<z.output<Schema>>
  : never;
export type Body<Call extends CallName> = Contract[Call] extends
  | { body: infer Schema }
  | { rawBody: infer Schema }
  ? z.input<Schema>
  : never;

export interface CallOptions<Call extends CallName> {
  readonly params?: ParametersOf<Call>;
  readonly query?: Query<Call>;
  readonly body?: Body<Call>;
  /** Sent as it is, in place of `body`. */
  readonly stream?: ReadableStream | Blob;
  /** The version that the ring must still have; 0 for a ring that must not exist. */
  readonly ifMatch?: number;
  readonly idempotencyKey?: string;
  readonly signal?: AbortSignal;
}

export interface ClientOptions {
  readonly url: string;
  readonly token: string;
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface Client {
  /** `call("PUT /v1/rings/{ring}", { params: { ring: "r" }, body: spec })`. Throws `ApiError` when refused. */
  call<Call extends CallName>(call: Call, options?: CallOptions<Call>): Promise<Answer<Call>>;
  /** The same with the response unread, for backups, snapshots and metrics. */
  send<Call extends CallName>(call: Call, options?: CallOptions<Call>): Promise<Response>;
}

interface ProblemBody {
  readonly code?: ProblemCode;
  readonly detail: string;
  readonly errors?: readonly FieldError[];
}

export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly status: number;
  /** Absent when the answer did not come from a control plane. */
  readonly code: ProblemCode | undefined;
  readonly errors: readonly FieldError[];

  constructor(status: number, { code, detail, errors = [] }: ProblemBody) {
    super(detail);
    this.status = status;
    this.code = code;
    this.errors = errors;
  }
}

export function createClient({ url, token, fetch: request = fetch }: ClientOptions): Client {
  const send: Client["send"] = async (
    call,
    { params, query, body, stream, ifMatch, idempotencyKey, signal } = {},
  ) => {
    const [method, template] = call.split(" ") as [string, string];
    const values: Partial<Record<string, string>> = params ?? {};
    const path = template.replace(/\{(\w+)\}/g, (_, name: string) => pathSegment(values[name]));
    const given = Object.entries(query ?? {}).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
    const init = {
      method,
      headers: {
        authorization: `Bearer ${token}`,
        ...((body ?? stream) !== undefined && { "content-type": "application/json" }),
        ...(ifMatch !== undefined && { "if-match": `"${ifMatch}"` }),
        ...(idempotencyKey !== undefined && { "idempotency-key": idempotencyKey }),
      },
      body: stream ?? JSON.stringify(body),
      duplex: "half",
      redirect: "manual" as const,
      signal,
    };
    const response = await request(`${url.replace(/\/+$/, "")}${path}${search && `?${search}`}`, init);
    if (!response.ok) throw new ApiError(response.status, await problemIn(response));
    return response;
  };
  return { send, call: async (call, options) => (await send(call, options)).json() };
}

/** A URL would resolve `.` and `..`, turning the call into one on the parent. */
function pathSegment(value: string | undefined): string {
  if (!value || value === "." || value === "..")
    throw new TypeError(`"${value ?? ""}" cannot be named in a URL's path`);
  return encodeURIComponent(value);
}

async function problemIn(response: Response): Promise<ProblemBody> {
  if (response.headers.get("content-type") === "application/problem+json") return response.json();
  await response.body?.cancel();
  return { detail: `The server answered ${response.status}, and not as a Ringway control plane does.` };
}
