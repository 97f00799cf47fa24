// The messages between the control plane and the origin kit. docs/protocol.md explains each.
import { hmac } from "@noble/hashes/hmac";
import { sha256 } from "@noble/hashes/sha2";
import { bytesToHex } from "@noble/hashes/utils";
import type { Rules } from "../ring/spec.ts";

/** Names a call. The router removes it from clients' requests, so they cannot make one. */
export const CALL_HEADER = "ringway-call";
export const HASH_MAX = 2 ** 32 - 1;

/** The hashes from `start` to `end`, both included; or one key; or one record of that key. */
export interface Span {
  readonly start: number;
  readonly end: number;
  readonly key?: string;
  readonly id?: string;
}

/** Records are ordered by hash, then key, then id. */
export interface Position {
  readonly hash: number;
  readonly key: string;
  readonly id: string;
}

export interface Pin {
  readonly hash: number;
  readonly key: string;
  readonly holder: string;
}

export interface Peer {
  readonly id: string;
  readonly url: string;
  readonly grant: string;
}

export type Policy = Pick<Rules, "writes" | "reads" | "replicas">;

/** What a shard knows of a span that it holds or once held. */
export interface Tenure extends Span {
  /** Owner first. If the shard lost the span without a vote, those that it shared it with. */
  readonly holders: readonly string[];
  /** The ring's version, and the batch, that gave the span these holders. */
  readonly version: number;
  readonly batch?: number;
  /** A router older than this version has a view of the holders from which no quorum follows. */
  readonly since: number;
  /** The holder that took this shard's place. */
  readonly successor?: string;
  /** Earlier holders, which may still forward requests. */
  readonly callers: readonly string[];
}

/** Spans that change holders in the same way. */
export interface Transfer {
  readonly spans: readonly Span[];
  readonly from: readonly string[];
  readonly to: readonly string[];
  /** Each receiver copies from each source but itself. */
  readonly sources: readonly string[];
  readonly receivers: readonly string[];
  /** True unless the old holders all vote and map one to one on the new. */
  readonly reseats: boolean;
}

export interface Batch {
  readonly id: number;
  readonly transfers: readonly Transfer[];
  /** The pinned keys inside the ranges, which stay where they are. */
  readonly pins: readonly Pin[];
  /** A move of keys that ends their pins. */
  readonly unpins: boolean;
  /** Keep the newest of each record, rather than make an exact copy. */
  readonly merges: boolean;
  /** A shard that has not voted so long after it began to hold requests gives up, and serves again. */
  readonly pauseMs: number;
}

export interface Directory {
  /** Of two directories, the one with the higher sequence counts. */
  readonly sequence: number;
  readonly url: string;
  readonly policy: Policy;
  readonly peers: readonly Peer[];
  /** The peers to ask, after a start, whether this shard was ousted. */
  readonly witnesses: readonly string[];
  /** The shards that lost ownership without a vote, each with the sequence at which it did. */
  readonly ousted: readonly (readonly [string, number])[];
  /** The version at which the ring went back to manual handoffs. */
  readonly releasedAt?: number;
}

export interface Enrolment {
  readonly directory: Directory;
  /** Stands for the ring's hash and seed. */
  readonly hashing: string;
  readonly version: number;
  /** `ranges` is start, end, start, end, … */
  readonly groups: readonly { readonly holders: readonly string[]; readonly ranges: readonly number[] }[];
  readonly pins: readonly Pin[];
  /** The shard has lost its records, and serves nothing until it has gathered them from its peers. */
  readonly recovering: boolean;
}

export interface Greeting {
  /** Absent unless the shard is enrolled. */
  readonly hashing?: string;
  readonly policy?: Policy;
  readonly sequence: number;
  readonly peers: readonly Omit<Peer, "grant">[];
  /** The batch on which it has voted yes and awaits the decision. */
  readonly vote?: Batch;
  readonly tenures?: readonly Tenure[];
}

type AuditStage = "recover" | "strays" | "gather" | "spread";

export interface AuditCursor {
  readonly peer?: string;
  readonly after?: Position;
}

export interface Finding {
  readonly problem: "misplaced" | "missing" | "extra" | "differs";
  readonly key: string;
  readonly id: string;
  /** The holder that the shard was compared with. */
  readonly peer?: string;
}

/** A record as JSON, its value in base64. */
export interface Stray extends Position {
  readonly stamp: string;
  readonly value: string | null;
}

export interface Audit {
  readonly records: number;
  /** A sample: `found` is their number. */
  readonly findings: readonly Finding[];
  readonly found: number;
  /** Misplaced records that may be the only copy. */
  readonly strays: readonly Stray[];
  readonly unreachable?: string;
  readonly next?: AuditCursor;
}

type Done = Record<string, never>;

/** Each call of the control plane: its body, and its answer. */
export interface ControlCalls {
  hello: [{ readonly tenures?: boolean }, Greeting];
  enrol: [Enrolment, Done];
  meet: [Directory, Done];
  begin: [{ readonly batch: Batch; readonly peers: readonly Peer[] }, Done];
  copy: [{ readonly batch: number }, { readonly done: boolean; readonly bytes: number }];
  prepare: [{ readonly batch: number }, { readonly voted: boolean }];
  commit: [{ readonly batch: number; readonly version: number; readonly policy: Policy }, Done];
  abort: [{ readonly batch: number }, Done];
  sweep: [{ readonly spans: readonly Span[]; readonly after?: Position }, { readonly next?: Position }];
  audit: [{ readonly stage: AuditStage; readonly repair: boolean; readonly cursor: AuditCursor }, Audit];
  deliver: [{ readonly strays: readonly Stray[] }, Done];
}

/** What `caller` shows to the shard whose `Ringway-Token` is `token`. Synchronous: a large ring needs millions. */
export function grantFor(token: string, caller: string): string {
  return bytesToHex(hmac(sha256, token, `peer/${caller}`));
}

/** Makes a call and reads its answer, all within `timeoutMs`. Throws with the shard's reason if it refuses. */
export async function callShard(
  send: (path: string, init: RequestInit) => Promise<Response>,
  call: { name: string; body: unknown; headers?: Record<string, string>; timeoutMs: number },
): Promise<Uint8Array> {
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
      headers: { ...call.headers, [CALL_HEADER]: call.name, "content-type": "application/json" },
      body: JSON.stringify(call.body),
      redirect: "manual",
      signal: abort.signal,
    });
    const response = await Promise.race([sent, timedOut]);
    const bytes = new Uint8Array(await Promise.race([response.arrayBuffer(), timedOut]));
    // A server without the kit may answer 200 to anything, which must not pass for a vote.
    if (response.headers.get(CALL_HEADER) !== call.name) {
      throw new Error(`the answer (${response.status}) is not from the origin kit`);
    }
    if (!response.ok) throw new Refused(parseJson<{ detail: string }>(bytes).detail);
    return bytes;
  } finally {
    clearTimeout(timer);
  }
}

/** The shard is alive, and said no. */
export class Refused extends Error {}

export function parseJson<Value>(bytes: Uint8Array): Value {
  return JSON.parse(new TextDecoder().decode(bytes)) as Value;
}
