import { isGetOrHead } from "../../protocol/method.ts";
import type { ErrorCode } from "../errors.ts";
import { type Platform, waitAtMost } from "../platform.ts";
import type { Timers } from "../timers.ts";
import type { ChunkSource } from "./fan-out.ts";
import { FREE_BYTES, Inflow } from "./inflow.ts";
import { openPipe, type Payload, type Pipe } from "./pipe.ts";
import type { Account, BufferSpace, Urgency } from "./space.ts";

const EMPTY = new Uint8Array(0);
/** A client that loses its room after this much silence is told that it was too slow, not that the router is busy. */
const IDLE_MS = 1_000;
/**
 * A large body pauses this long after its start, for a shard that refuses it by its headers and closes.
 * A write to the closed connection would have the runtime drop that answer unread.
 */
const REFUSAL_MS = 20;

interface Surroundings {
  readonly buffers: BufferSpace;
  readonly platform: Platform;
}

/** A request's body. It can be sent any number of times if it fits a buffer, and otherwise once. */
export class Upload {
  /** From `Content-Length`. */
  readonly declaredBytes: number | undefined;
  /** Absent for the declared body of a GET or HEAD, which can be passed on only inside its own request, untouched. */
  readonly inflow: Inflow | undefined;
  readonly #request: Request;
  readonly #space: BufferSpace;
  readonly #platform: Platform;
  readonly #timers: Timers;
  readonly #silenceMs: number;
  readonly #owner = Symbol();
  #filling: Promise<void> | undefined;
  /** Its first `#heldBytes` are the start of the body. */
  #buffer = EMPTY;
  #heldBytes = 0;
  #claimedBytes = 0;
  #isWatchingSignal = false;
  #account: Account | undefined;
  #lacksRoom = false;
  #isOverShare = false;
  #hasStalled = false;
  #isReleased = false;
  /** Some bytes have gone by without being kept. */
  #isSpent = false;
  /** Ends the waits for the client early. */
  readonly #waiters = new Set<() => void>();

  /** The client may be silent for `silenceMs` at a time while its body is waited for. */
  static of(request: Request, isolate: Surroundings, timers: Timers, silenceMs: number): Upload | undefined {
    if (request.body === null) return undefined;
    const length = request.headers.get("content-length");
    return length === "0" ? undefined : new Upload(request, length, isolate, timers, silenceMs);
  }

  private constructor(
    request: Request,
    length: string | null,
    { buffers, platform }: Surroundings,
    timers: Timers,
    silenceMs: number,
  ) {
    this.declaredBytes = length === null ? undefined : Number(length);
    const { method } = request;
    if (length === null || !isGetOrHead(method))
      this.inflow = new Inflow(request, this.declaredBytes, buffers, platform);
    this.#request = request;
    this.#space = buffers;
    this.#platform = platform;
    this.#timers = timers;
    this.#silenceMs = silenceMs;
  }

  /** What the client has done wrong. The request cannot go on. */
  get clientFault(): Extract<ErrorCode, "incomplete_body" | "client_timeout"> | undefined {
    if (this.#hasStalled) return "client_timeout";
    return this.inflow?.state === "broken" ? "incomplete_body" : undefined;
  }

  /** Why the body could not be buffered, where the reason is not its size. */
  get problem(): Upload["clientFault"] | "router_busy" {
    const isBusy = this.#isOverShare || (this.#lacksRoom && this.inflow?.state === "open");
    return this.clientFault ?? (isBusy ? "router_busy" : undefined);
  }

  /** Charges the body's room to where it is going. Too much for one key or shard is a `problem`. */
  chargeTo(account: Account): void {
    this.#account = account;
    if (this.inflow?.state === "ended") this.#secure();
  }

  /** For a call that has waited too long for the next bytes. */
  markStalled(): void {
    this.#hasStalled = true;
  }

  /** All of the body, unless it is over `bytesMax`, has been spent, or meets a `problem`. */
  async whole(bytesMax: number, urgency: Urgency): Promise<Uint8Array<ArrayBuffer> | undefined> {
    const { inflow } = this;
    if (!inflow) return undefined;
    const onSilence = (): void => {
      this.markStalled();
      this.#wake();
    };
    while (this.#mayHoldMore(bytesMax, urgency)) {
      this.#timers.set(onSilence, this.#silenceMs);
      await this.#fill(inflow);
    }
    this.#timers.clear(onSilence);
    if (urgency === "need" && this.#lacksRoom && inflow.isWaiting)
      this.#hasStalled ||= this.#platform.now() - inflow.movedAt >= IDLE_MS;
    const isWhole = inflow.state === "ended" && !this.#isSpent && this.#heldBytes <= bytesMax;
    return isWhole && !this.#isOverShare ? this.#held() : undefined;
  }

  /** The body for one call to a shard. Up to `keepBytes` of it are kept for another. */
  async open(keepBytes: number): Promise<Payload> {
    const { inflow } = this;
    if (!inflow) return { body: this.#request.body! };
    // A body of unknown length may be a conversation, so it is not waited for.
    if (this.declaredBytes) await this.whole(keepBytes, "want");
    if (this.clientFault) return {};
    if (inflow.state === "ended") return { body: this.#held() };
    const pipe = openPipe(this.declaredBytes);
    this.#pump(inflow, pipe, keepBytes).catch(() => {
      // Where it was the shard that stopped reading, its answer may still come.
      if (inflow.isCutShort) pipe.aborter.abort();
    });
    return pipe;
  }

  /** All of the body, once, in chunks that the caller may keep. Throws unless the client sends all of it. */
  chunks(): ChunkSource {
    return { [Symbol.asyncIterator]: () => this.#copies(), hold: (bytes) => this.#hold(bytes) };
  }

  /** Whether there is room just now to hold that many bytes of `chunks`. They are charged as they are held. */
  claim(bytes: number): boolean {
    const heldBytes = this.#claimedBytes;
    const hasRoom = this.#hold(bytes);
    this.#hold(heldBytes);
    return hasRoom;
  }

  /** The request has its answer, so nothing more is kept. */
  release(): void {
    this.#isReleased = true;
    this.#free();
    this.#wake();
  }

  /** Streams to the shard from the first byte, keeping a copy for as long as it fits. */
  async #pump(inflow: Inflow, { writable }: Pipe, keepBytes: number): Promise<void> {
    const writer = writable.getWriter();
    let sentBytes = 0;
    for await (const chunk of this.#stream(inflow, keepBytes)) {
      await writer.write(chunk);
      const wasSmall = sentBytes < FREE_BYTES;
      sentBytes += chunk.length;
      if (wasSmall && sentBytes >= FREE_BYTES) await waitAtMost(this.#platform, REFUSAL_MS);
    }
    await writer.close();
  }

  async *#copies(): AsyncGenerator<Uint8Array> {
    for await (const chunk of this.#stream(this.inflow!, 0)) yield chunk.slice();
  }

  /** Each chunk is good until the next is asked for. */
  async *#stream(inflow: Inflow, keepBytes: number): AsyncGenerator<Uint8Array> {
    for (let sentBytes = 0; ; ) {
      const unsentBytes = this.#heldBytes - sentBytes;
      sentBytes += unsentBytes;
      if (unsentBytes > 0) yield this.#held().subarray(-unsentBytes);
      else if (inflow.state === "ended") return;
      else if (this.#mayHoldMore(keepBytes, "want")) await this.#fill(inflow);
      else break;
    }
    this.#isSpent = true;
    this.#empty();
    this.#free();
    // A read that was under way still lands in the buffer.
    await this.#filling;
    if (this.#heldBytes > 0) yield this.#held();
    this.#empty();
    for (let chunk = await inflow.read(); chunk; chunk = await inflow.read()) yield chunk;
    if (inflow.isCutShort) throw new Error(`the body was ${inflow.state}`);
  }

  #mayHoldMore(bytesMax: number, urgency: Urgency): boolean {
    if (this.inflow?.state !== "open" || this.#isSpent || this.#isReleased) return false;
    if (this.#hasStalled || this.#lacksRoom) return false;
    if (Math.max(this.declaredBytes ?? 0, this.#heldBytes) > bytesMax || bytesMax === 0) return false;
    const bytes = this.#buffer.length;
    if (bytes <= Math.max(FREE_BYTES, this.#claimedBytes)) return true;
    this.#lacksRoom = !this.#claim(bytes, urgency, () => {
      // This runs in the request that took the room, so it may touch nothing but plain data.
      this.#lacksRoom = true;
      this.#wake();
    });
    return !this.#lacksRoom;
  }

  #hold(bytes: number): boolean {
    this.#free();
    if (bytes <= FREE_BYTES) return true;
    if (this.#claim(bytes, "need") && this.#space.secure(this.#owner, this.#account)) return true;
    this.#free();
    return false;
  }

  #secure(): void {
    this.#isOverShare = !this.#space.secure(this.#owner, this.#account);
    if (this.#isOverShare) this.#free();
  }

  /** Raises the claim to `bytes`. */
  #claim(bytes: number, urgency: Urgency, onEvicted?: () => void): boolean {
    if (!this.#space.claim(this.#owner, bytes - this.#claimedBytes, urgency, onEvicted)) return false;
    this.#claimedBytes = bytes;
    // A request that is cancelled runs this listener, and no `finally`.
    if (!this.#isWatchingSignal) this.#request.signal.addEventListener("abort", () => this.#free());
    this.#isWatchingSignal = true;
    return true;
  }

  #free(): void {
    this.#space.release(this.#owner);
    this.#claimedBytes = 0;
  }

  /** Waits for the next bytes to be in the buffer, or for a reason to stop waiting. */
  #fill(inflow: Inflow): Promise<void> {
    this.#filling ??= inflow.read().then((chunk) => {
      this.#filling = undefined;
      if (chunk) this.#keep(chunk);
      else this.#secure();
      this.#wake();
    });
    return new Promise((resolve) => this.#waiters.add(resolve));
  }

  #wake(): void {
    for (const resolve of this.#waiters) resolve();
    this.#waiters.clear();
  }

  /** One buffer that doubles, since a client could send a million chunks of one byte. */
  #keep(chunk: Uint8Array<ArrayBuffer>): void {
    const heldBytes = this.#heldBytes + chunk.length;
    // No read will overwrite a chunk that is the whole body, and a copy would cost about 5% of a small request.
    if (this.inflow!.state === "ended") this.#buffer = chunk;
    else {
      if (heldBytes > this.#buffer.length) {
        const doubled = Math.min(2 * this.#buffer.length, this.declaredBytes ?? Infinity);
        const grown = new Uint8Array(Math.max(heldBytes, doubled));
        grown.set(this.#held());
        this.#buffer = grown;
      }
      this.#buffer.set(chunk, this.#heldBytes);
    }
    this.#heldBytes = heldBytes;
  }

  #empty(): void {
    this.#buffer = EMPTY;
    this.#heldBytes = 0;
  }

  #held(): Uint8Array<ArrayBuffer> {
    const buffer = this.#buffer;
    return buffer.length === this.#heldBytes ? buffer : buffer.subarray(0, this.#heldBytes);
  }
}
