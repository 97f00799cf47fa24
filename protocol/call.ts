// How the control plane calls a shard, and one shard another.
import { hmac } from "@noble/hashes/hmac";
import { sha256 } from "@noble/hashes/sha2";
import { bytesToHex } from "@noble/hashes/utils";
import * as z from "zod/mini";

/** Names a call. The router removes it from clients' requests, so they cannot make one. */
export const CALL_HEADER = "ringway-call";
/** The run of the shard that a call is meant for. */
export const INSTANCE_HEADER = "ringway-instance";

export type Send = (path: string, init: RequestInit) => Promise<Response>;

export interface Call {
  readonly name: string;
  readonly body: unknown;
  readonly headers?: Record<string, string>;
  readonly instance?: string;
  readonly timeoutMs: number;
}

const refusal = z.object({ code: z._default(z.string(), "refused"), detail: z.string() });

/** The shard is alive, and said no. */
export class Refused extends Error {
  readonly code: string;

  constructor({ code, detail }: z.infer<typeof refusal>) {
    super(detail);
    this.code = code;
  }
}

/** What `caller` shows to the shard whose `Ringway-Token` is `token`. Synchronous: a large ring needs millions. */
export function grantFor(token: string, caller: string): string {
  return bytesToHex(hmac(sha256, token, `peer/${caller}`));
}

/** Makes a call and reads its answer, all within `timeoutMs`. Throws with the shard's reason if it refuses. */
export function callShard(send: Send, call: Call): Promise<Uint8Array> {
  return exchange(send, call, bytesOf);
}

/** The same for a long answer, of which only the start must come in time. */
export function streamFromShard(send: Send, call: Call): Promise<ReadableStream<Uint8Array> | null> {
  return exchange(send, call, async ({ body }) => body);
}

async function bytesOf(response: Response): Promise<Uint8Array> {
  return new Uint8Array(await response.arrayBuffer());
}

async function exchange<Answer>(
  send: Send,
  call: Call,
  read: (response: Response) => Promise<Answer>,
): Promise<Answer> {
  const abort = new AbortController();
  // Raced as well as signalled: Node forgets the signal of a request that it has collected, and a call that never
  // ended would keep its shard's turn for ever.
  const timedOut = new Promise<never>((_, reject) => {
    abort.signal.addEventListener("abort", () => reject(abort.signal.reason));
  });
  const timer = setTimeout(() => abort.abort(new Error(`no answer in ${call.timeoutMs} ms`)), call.timeoutMs);
  try {
    const sent = send(`/.ringway/${call.name}`, {
      method: "POST",
      headers: {
        ...call.headers,
        ...(call.instance && { [INSTANCE_HEADER]: call.instance }),
        [CALL_HEADER]: call.name,
        "content-type": "application/json",
      },
      body: JSON.stringify(call.body),
      redirect: "manual",
      signal: abort.signal,
    });
    const response = await Promise.race([sent, timedOut]);
    if (response.ok && response.headers.get(CALL_HEADER) === call.name)
      return await Promise.race([read(response), timedOut]);
    const bytes = await Promise.race([bytesOf(response), timedOut]);
    // A server without the kit may answer 200 to anything, which must not pass for a vote.
    if (response.headers.get(CALL_HEADER) !== call.name) {
      throw new Error(`the answer (${response.status}) is not from the origin kit`);
    }
    throw new Refused(parseMessage(refusal, bytes));
  } finally {
    clearTimeout(timer);
  }
}

/** Throws, naming the first field that is wrong. */
export function parseMessage<Schema extends z.ZodMiniType>(
  schema: Schema,
  bytes: Uint8Array,
): z.infer<Schema> {
  const { data, error } = schema.safeParse(JSON.parse(new TextDecoder().decode(bytes)));
  if (error) throw new TypeError(`the message is malformed at /${error.issues[0]?.path.join("/")}`);
  return data;
}
