import type { ErrorCode } from "../errors.ts";
import { openPipe, type Payload, type Pipe } from "./pipe.ts";
import type { BufferSpace, Urgency } from "./space.ts";

const EMPTY = new Uint8Array(0);

/** A request's body. It can be sent any number of times if it fits a buffer, and otherwise once. */
export class Upload {
  /** From `Content-Length`. */
  readonly declaredBytes: number | undefined;
  /** Why the body could not be buffered, where the reason is not its size. */
  problem: Extract<ErrorCode, "incomplete_body" | "router_busy"> | undefined;
  readonly #request: Request;
  readonly #space: BufferSpace;
  readonly #owner = Symbol();
  #reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  #reading: Promise<void> | undefined;
  /** Its first `#heldBytes` are the start of the body. */
  #buffer = EMPTY;
  #heldBytes = 0;
  #claimedBytes = 0;
  #hasEnded = false;
  /** Some bytes have gone by without being kept. */
  #isSpent = false;

  static of(request: Request, space: BufferSpace): Upload | undefined {
    if (request.body === null) return undefined;
    const length = request.headers.get("content-length");
    return length === "0" ? undefined : new Upload(request, length, space);
  }

  private constructor(request: Request, length: string | null, space: BufferSpace) {
    this.#request = request;
    this.#space = space;
    this.declaredBytes = length === null ? undefined : Number(length);
    // Such a body can be passed on only inside its own request, untouched.
    this.#isSpent = request.method === "GET" || request.method === "HEAD";
  }

  /** The client has sent all of it, so whatever goes wrong from here is not the client's doing. */
  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /** All of the body, unless it is over `bytesMax`, has been spent, or meets a `problem`. */
  async whole(bytesMax: number, urgency: Urgency): Promise<Uint8Array<ArrayBuffer> | undefined> {
    if (!this.#hasEnded && this.declaredBytes && this.#mayHoldMore(bytesMax, urgency)) {
      await this.#readAll();
    }
    while (!this.#hasEnded && this.#mayHoldMore(bytesMax, urgency)) await this.#readChunk();
    if (!this.#hasEnded || this.#isSpent || this.#heldBytes > bytesMax) return undefined;
    return this.#held();
  }

  /** The body for one call to a shard. Up to `keepBytes` of it are kept for another. */
  async open(keepBytes: number): Promise<Payload> {
    // A body of unknown length may be a conversation, so it is not waited for.
    if (this.declaredBytes) await this.whole(keepBytes, "want");
    if (this.#hasEnded) return { body: this.#held() };
    // With a declared length, the shard can tell by itself if the body is cut short.
    if (this.#isSpent || this.declaredBytes) {
      this.#isSpent = true;
      return { body: this.#request.body! };
    }
    const pipe = openPipe();
    this.#pump(pipe, keepBytes).catch(() => {
      // Where it was the shard that stopped reading, its answer may still come. Once spent, there is no telling.
      if (this.#isSpent || this.problem === "incomplete_body") pipe.aborter.abort();
    });
    return pipe;
  }

  /** All of the body, once. Throws if the client hangs up. */
  async *chunks(): AsyncGenerator<Uint8Array> {
    if (this.#heldBytes > 0) yield this.#held();
    if (!this.#hasEnded) yield* this.#rest();
  }

  /** Claims room for bytes that the caller will hold on this request's behalf. */
  claim(bytes: number): boolean {
    return this.#space.claim(this.#owner, bytes, "need");
  }

  release(): void {
    this.#space.release(this.#owner);
  }

  /** Streams to the shard from the first byte, keeping a copy for as long as it fits. */
  async #pump({ writable }: Pipe, keepBytes: number): Promise<void> {
    const writer = writable.getWriter();
    for (let sentBytes = 0; ; ) {
      const unsent = this.#held().subarray(sentBytes);
      sentBytes += unsent.length;
      if (unsent.length > 0) await writer.write(unsent);
      else if (this.#hasEnded) return writer.close();
      else if (this.#mayHoldMore(keepBytes, "want")) await this.#readChunk();
      else break;
    }
    // The runtime moves the rest ten times as fast as this loop would.
    writer.releaseLock();
    await this.#rest().pipeTo(writable, { preventAbort: true });
  }

  /** Gives up the buffer, and with it any second attempt. */
  #rest(): ReadableStream<Uint8Array> {
    if (this.problem === "incomplete_body") throw new Error(this.problem);
    this.#isSpent = true;
    this.#buffer = EMPTY;
    this.#reader?.releaseLock();
    return this.#request.body!;
  }

  #mayHoldMore(bytesMax: number, urgency: Urgency): boolean {
    const bytes = this.declaredBytes ?? this.#heldBytes;
    if (this.#isSpent || this.problem === "incomplete_body" || bytes > bytesMax || bytesMax === 0)
      return false;
    if (bytes <= this.#claimedBytes) return true;
    const hasRoom = this.#space.claim(this.#owner, bytes - this.#claimedBytes, urgency);
    if (hasRoom) this.#claimedBytes = bytes;
    this.problem = hasRoom ? undefined : "router_busy";
    return hasRoom;
  }

  async #readAll(): Promise<void> {
    try {
      this.#buffer = new Uint8Array(await this.#request.arrayBuffer());
      this.#heldBytes = this.#buffer.length;
      this.#hasEnded = true;
    } catch {
      this.problem = "incomplete_body";
    }
  }

  /** A retry may ask while the first attempt's pump is still waiting, and a stream allows one read at a time. */
  #readChunk(): Promise<void> {
    this.#reader ??= this.#request.body!.getReader();
    this.#reading ??= this.#reader.read().then(
      ({ done, value }) => {
        this.#reading = undefined;
        if (done) this.#hasEnded = true;
        else this.#keep(value);
      },
      () => {
        this.problem = "incomplete_body";
      },
    );
    return this.#reading;
  }

  /** One buffer that doubles, since a client could send a million chunks of one byte. */
  #keep(chunk: Uint8Array): void {
    const heldBytes = this.#heldBytes + chunk.length;
    if (heldBytes > this.#buffer.length) {
      const grown = new Uint8Array(Math.max(heldBytes, 2 * this.#buffer.length));
      grown.set(this.#held());
      this.#buffer = grown;
    }
    this.#buffer.set(chunk, this.#heldBytes);
    this.#heldBytes = heldBytes;
  }

  #held(): Uint8Array<ArrayBuffer> {
    return this.#buffer.subarray(0, this.#heldBytes);
  }
}
