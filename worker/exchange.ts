import { isRead } from "../protocol/quorum.ts";
import { FIRST, KEY_MISSING, WRITE } from "../protocol/report.ts";
import type { Address } from "../ring/address.ts";
import type { KeyedRequest } from "../ring/key/index.ts";
import { Upload } from "./body/upload.ts";
import type { Isolate, RingMemory } from "./isolate.ts";
import { type Context, localIpOf, type RouterEnv } from "./platform.ts";
import type { Ring } from "./ring.ts";

/** One client's request on its way through the router. */
export class Exchange implements KeyedRequest {
  readonly method: string;
  readonly headers: Headers;
  readonly upload: Upload | undefined;
  readonly memory: RingMemory;
  /** Empty when the request has none. Then `hash` is random, which spreads such requests by weight. */
  key = "";
  hash = 0;
  slot = 0;
  isPinned = false;
  isKeyMissing = false;
  /** False where the URL alone does not decide the key, so that a cache could mix tenants up. */
  mayUseEdgeCache: boolean;
  calls = 0;
  readonly #weight: number;
  #samples = 0;

  constructor(
    readonly isolate: Isolate,
    readonly ring: Ring,
    readonly request: Request,
    readonly address: Address,
    /** What shards get, where `headers` is what the client sent. */
    readonly forwarded: Headers,
    readonly env: RouterEnv,
    readonly context: Context,
    now: number,
  ) {
    this.method = request.method;
    this.headers = request.headers;
    this.upload = Upload.of(request, isolate.buffers);
    this.memory = isolate.memoryOf(ring.view.name);
    this.mayUseEdgeCache = ring.rules.edgeCache;
    this.#weight = isolate.sampler.weigh(ring.view.name, now);
  }

  get localIp(): string | undefined {
    return localIpOf(this.env);
  }

  get isRead(): boolean {
    return isRead(this.method);
  }

  /** RFC 9110, section 9.2.2. */
  get isIdempotent(): boolean {
    return this.isRead || this.method === "PUT" || this.method === "DELETE";
  }

  get isSampled(): boolean {
    return this.#weight > 0;
  }

  async bodyUpTo(bytesMax: number): Promise<Uint8Array<ArrayBuffer> | undefined> {
    return this.upload?.whole(bytesMax, "need");
  }

  /** Whether the body, if there is one, can be sent again in full. */
  async canResend(): Promise<boolean> {
    return !this.upload || (await this.upload.whole(this.ring.rules.retry.bodyBytes, "want")) !== undefined;
  }

  record(shard: string | undefined, status: number, latencyMs: number): void {
    if (!this.isSampled) return;
    const { name, version } = this.ring.view;
    const hash = this.key ? this.hash >>> 0 : null;
    const marks =
      (this.#samples++ === 0 ? FIRST : 0) | (this.isKeyMissing ? KEY_MISSING : 0) | (this.isRead ? 0 : WRITE);
    const call = [name, version, shard ?? null, hash, marks, status, latencyMs, this.#weight] as const;
    this.isolate.sampler.record(call, this.env, this.context);
  }
}
