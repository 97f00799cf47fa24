import { isRead } from "../protocol/quorum.ts";
import { CACHED, FIRST, KEY_MISSING, WRITE } from "../protocol/report.ts";
import type { Address } from "../ring/address.ts";
import type { KeyedRequest } from "../ring/key/index.ts";
import { Upload } from "./body/upload.ts";
import type { Isolate, RingMemory } from "./isolate.ts";
import { type Context, localIpOf, type RouterEnv } from "./platform.ts";
import type { Trace } from "./report/trace.ts";
import type { Ring } from "./ring.ts";
import { Timers } from "./timers.ts";

/** What is known of a request by the time that it has a ring. */
type Arrival = Pick<
  Exchange,
  "request" | "address" | "forwarded" | "provenIp" | "trace" | "env" | "context"
> & { readonly now: number };

/** One client's request on its way through the router. */
export class Exchange implements KeyedRequest {
  readonly isolate: Isolate;
  readonly ring: Ring;
  readonly request: Request;
  readonly address: Address;
  readonly method: string;
  readonly headers: Headers;
  /** What shards get, where `headers` is what the client sent. */
  readonly forwarded: Headers;
  readonly provenIp: string | undefined;
  readonly trace: Trace;
  readonly env: RouterEnv;
  readonly context: Context;
  readonly timers: Timers;
  upload: Upload | undefined;
  readonly memory: RingMemory;
  /** Empty when the request has none. Then `hash` is random, which spreads such requests by weight. */
  key = "";
  hash = 0;
  slot = 0;
  isPinned = false;
  isKeyMissing = false;
  /** False where the URL may not be all that decides the answer, whatever the ring's rules say. */
  mayUseCaches = true;
  calls = 0;
  readonly #weight: number;
  #samples = 0;

  constructor(isolate: Isolate, ring: Ring, arrival: Arrival) {
    const { request } = arrival;
    this.isolate = isolate;
    this.ring = ring;
    this.request = request;
    this.address = arrival.address;
    this.method = request.method;
    this.headers = request.headers;
    this.forwarded = arrival.forwarded;
    this.provenIp = arrival.provenIp;
    this.trace = arrival.trace;
    this.env = arrival.env;
    this.context = arrival.context;
    this.timers = new Timers(isolate.platform);
    this.upload = Upload.of(request, isolate, this.timers, ring.rules.timeoutMs);
    this.memory = isolate.memoryOf(ring.view.name);
    this.#weight = isolate.sampler.weigh(ring.view.name, arrival.now);
  }

  get localIp(): string | undefined {
    return localIpOf(this.env);
  }

  get hasBody(): boolean {
    return this.upload !== undefined;
  }

  get isRead(): boolean {
    return isRead(this.method);
  }

  /** RFC 9110, section 9.2.2. */
  get isIdempotent(): boolean {
    return this.isRead || this.method === "PUT" || this.method === "DELETE";
  }

  /** A browser's question before a cross-origin call. It has none of that call's own headers, cookies or body. */
  get isPreflight(): boolean {
    return this.method === "OPTIONS" && !this.upload && this.headers.has("access-control-request-method");
  }

  /** What failures are counted against: the key's hash, or for a request with no key, its path's. */
  get subject(): number {
    return this.key ? this.hash : this.ring.lookup.hash(this.address.path);
  }

  async bodyUpTo(bytesMax: number): Promise<Uint8Array<ArrayBuffer> | undefined> {
    return this.upload?.whole(bytesMax, "need");
  }

  /** Whether the client still waits, and its body, if there is one, can be sent again in full. */
  async canResend(): Promise<boolean> {
    if (this.upload && !(await this.upload.whole(this.ring.rules.retry.bodyBytes, "want"))) return false;
    return !this.request.signal.aborted;
  }

  record(shard: string | undefined, status: number, latencyMs: number, metCache = false): void {
    if (this.#weight === 0) return;
    const { name, version } = this.ring.view;
    const hash = this.key ? this.hash >>> 0 : null;
    const marks =
      (this.#samples++ === 0 ? FIRST : 0) |
      (this.isKeyMissing ? KEY_MISSING : 0) |
      (this.isRead ? 0 : WRITE) |
      (metCache ? CACHED : 0);
    const call = [name, version, shard ?? null, hash, marks, status, latencyMs, this.#weight] as const;
    this.isolate.sampler.record(call, this.env, this.context);
  }

  /** The client has its answer. */
  close(): void {
    this.upload?.release();
    this.timers.close();
  }
}
