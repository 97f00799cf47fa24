// The typed client, found through the environment, with retries and with refusals put in the command's terms.
import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, type Client, createClient, type ProblemCode } from "../client/index.ts";
import type { FieldError } from "../ring/build/spec-error.ts";
import { Failure } from "./failure.ts";
import { shellWord } from "./output/format.ts";
import type { Terminal } from "./output/terminal.ts";

const DEV_URL = "http://127.0.0.1:8788";
const RETRY_DELAYS_MS = [200, 1_000];
const WRONG_URL = "Check that RINGWAY_URL is the control plane's address, not the router's.";
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

const NEXT_STEPS: Partial<Record<ProblemCode, (ring: string) => string>> = {
  unauthorized: () => "Check that RINGWAY_TOKEN is a token of the control plane at RINGWAY_URL.",
  forbidden: () => "An admin can make a wider token with: ringway token create",
  ring_not_found: () => "List the rings with: ringway status",
  shard_not_found: (ring) => `List the shards with: ringway status ${ring}`,
  pin_not_found: (ring) => `List the pins with: ringway pin list ${ring}`,
  version_not_found: (ring) => `List the versions with: ringway history ${ring}`,
  token_not_found: () => "List the tokens with: ringway token list",
  handoff_pending: (ring) => `See what is staged with: ringway status ${ring}`,
  stale_version: (ring) => `See who changed it with: ringway history ${ring}`,
  foreign_snapshot: () =>
    'Keep what the routers have with "ringway snapshot adopt", or replace it with "ringway snapshot overwrite".',
};

/** The control plane said no. */
export class Refusal extends Failure {
  readonly status: number;
  readonly errors: readonly FieldError[];

  constructor({ message, status, code, errors }: ApiError, ring: string) {
    const next = code ? NEXT_STEPS[code]?.(shellWord(ring)) : WRONG_URL;
    super(withFlags(message), next, code);
    this.status = status;
    this.errors = errors;
  }
}

/** The API names its query parameters, and each is a flag here. */
function withFlags(message: string): string {
  return message
    .replace(/&force=true$/, " ?force")
    .replace(/(?<=^|\s)\?(force|fenced|steps|repair)(=true)?/g, "--$1")
    .replace(
      /(?<=^|\s)\?(abandon|rehome)(=)?/g,
      (_, name: string, hasValue?: string) => `--${name}${hasValue ? " " : ""}`,
    );
}

export function connect({ io: { env } }: Terminal): Client {
  const url = checkedUrl(env.RINGWAY_URL?.trim() || DEV_URL);
  const token = env.RINGWAY_TOKEN?.trim();
  if (!token || /[^ -~]/.test(token)) {
    throw new Failure(
      token ? "RINGWAY_TOKEN has characters that no token has." : "RINGWAY_TOKEN is not set.",
      'Export RINGWAY_URL and RINGWAY_TOKEN as "ringway dev" or "ringway deploy" printed them.',
    );
  }
  const client = createClient({ url, token, fetch: fetchFromControlPlane });

  const send: Client["send"] = async (call, options) => {
    const { params, query, idempotencyKey } = (options ?? {}) as CallShape;
    const mayRepeat = call.startsWith("GET ") || query?.dryRun || idempotencyKey !== undefined;
    for (let attempt = 0; ; attempt++) {
      try {
        return await client.send(call, options);
      } catch (error) {
        const delayMs = RETRY_DELAYS_MS[attempt];
        if (!mayRepeat || delayMs === undefined || !isPassing(error)) {
          throw explained(error, url, params?.ring ?? "RING", idempotencyKey !== undefined);
        }
        await sleep(delayMs);
      }
    }
  };
  return { send, call: async (call, options) => jsonOf(await send(call, options), url) };
}

async function fetchFromControlPlane(url: string, init: RequestInit): Promise<Response> {
  const response = await fetch(url, init);
  if (!/^ringway\b/i.test(response.headers.get("proxy-status") ?? "")) return response;
  await response.body?.cancel();
  throw new Failure("The answer came from the router.", WRONG_URL);
}

interface CallShape {
  readonly params?: { readonly ring?: string };
  readonly query?: { readonly dryRun?: boolean };
  readonly idempotencyKey?: string;
}

function checkedUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw new Failure(
      "RINGWAY_URL is not a plain http or https address.",
      "Write it like https://ringway-control.example.workers.dev",
    );
  }
  if (url.protocol === "http:" && !LOOPBACK.test(url.hostname)) {
    throw new Failure(`The token would travel to ${url.host} unencrypted.`, "Use https in RINGWAY_URL.");
  }
  return text;
}

function networkCause(error: unknown): NodeJS.ErrnoException | undefined {
  return error instanceof TypeError ? (error.cause as NodeJS.ErrnoException | undefined) : undefined;
}

function isPassing(error: unknown): boolean {
  if (!(error instanceof ApiError))
    return /^(ECONNRESET|EPIPE|UND_ERR_SOCKET)$/.test(networkCause(error)?.code ?? "");
  return error.code ? ["unavailable", "request_in_progress"].includes(error.code) : error.status >= 500;
}

function explained(error: unknown, url: string, ring: string, isWrite: boolean): unknown {
  if (error instanceof ApiError) return new Refusal(error, ring);
  const cause = networkCause(error);
  if (!cause) return error;
  return new Failure(
    `No answer from the control plane at ${url} (${cause.code ?? cause.message}).`,
    isWrite
      ? 'The change may have been made all the same: check with "ringway status" before you repeat it.'
      : 'Check RINGWAY_URL, or start a local one with "ringway dev".',
  );
}

async function jsonOf<Answer>(response: Response, url: string): Promise<Answer> {
  if (response.headers.get("content-type")?.includes("json")) return response.json();
  await response.body?.cancel();
  throw new Failure(`${url} does not answer as a control plane does.`, WRONG_URL);
}
