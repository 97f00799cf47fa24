import { createContext } from "preact";
import { type Answer, ApiError, type Client, createClient } from "../../client/index.ts";

const CALL_MS_MAX = 30_000;

export type RingList = Answer<"GET /v1/rings">;
export type RingDetail = Answer<"GET /v1/rings/{ring}">;
export type History = Answer<"GET /v1/rings/{ring}/versions">;
export type Status = Answer<"GET /v1/rings/{ring}/status">;
export type ShardStatus = Status["shards"][number];

/** The props of most parts of a ring's page. */
export interface RingView {
  readonly status: Status;
  readonly ring: RingDetail;
}

export const ClientContext = createContext<Client>(null!);

export function clientFor(token: string): Client {
  return createClient({
    url: location.origin,
    token,
    fetch: (url, init) => fetch(url, { ...init, signal: AbortSignal.timeout(CALL_MS_MAX) }),
  });
}

export function isRefusal(error: unknown, code: ApiError["code"]): boolean {
  return error instanceof ApiError && error.code === code;
}

export function explain(error: unknown): string {
  if (error instanceof ApiError) return error.message;
  return `The control plane did not answer (${(error as Error).message}).`;
}
