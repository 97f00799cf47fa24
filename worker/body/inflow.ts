import type { Platform } from "../platform.ts";
import { hasNativeStreams } from "./pipe.ts";
import type { BufferSpace } from "./space.ts";

/** A buffer up to this size is not charged for: like its headers, it is part of what any request costs. */
export const FREE_BYTES = 16 * 1024;
/** A body this short is read in one call, with no progress to see. Reading it in parts costs a tenth more CPU. */
const TINY_BYTES = 4 * 1024;
const READ_BYTES_MAX = 512 * 1024;

type Chunk = Uint8Array<ArrayBuffer>;

/** The bytes of a request's body as the client sends them, and how that is going. */
export class Inflow {
  state: "open" | "ended" | "broken" | "discarded" = "open";
  /** When a read last began or ended. */
  movedAt = 0;
  readonly #request: Request;
  /** Infinite where none is declared. */
  readonly #declaredBytes: number;
  readonly #space: BufferSpace;
  readonly #platform: Platform;
  readonly #owner = Symbol();
  #reader: ReadableStreamBYOBReader | ReadableStreamDefaultReader<Chunk> | undefined;
  #reading: Promise<Chunk | undefined> | undefined;
  /** Absent for a stream that brings its own chunks. */
  #buffer: ArrayBuffer | undefined;
  #waitedMs = 0;
  #isFirstRead = true;

  constructor(request: Request, declaredBytes: number | undefined, space: BufferSpace, platform: Platform) {
    this.#declaredBytes = declaredBytes ?? Infinity;
    this.#request = request;
    this.#space = space;
    this.#platform = platform;
  }

  get isCutShort(): boolean {
    return this.state === "broken" || this.state === "discarded";
  }

  /** It is the client's turn, and not the shard's. */
  get isWaiting(): boolean {
    return this.#reading !== undefined;
  }

  /** How long reads have waited for the client, in all. */
  get waitedMs(): number {
    return this.#waitedMs + (this.#reading ? this.#platform.now() - this.movedAt : 0);
  }

  /** The next bytes, which the next read overwrites. `undefined` when there are no more: `state` says why. */
  read(): Promise<Chunk | undefined> {
    return this.state === "open"
      ? this.#next().then((chunk) => (this.state === "discarded" ? undefined : chunk))
      : Promise.resolve(undefined);
  }

  /** Drops the next bytes, after which nobody else gets any. False when there are no more. */
  async skip(): Promise<boolean> {
    if (this.state === "open") {
      this.state = "discarded";
      // A write to a shard may still be using the old one.
      this.#buffer &&= new ArrayBuffer(FREE_BYTES);
    }
    return this.state === "discarded" && (await this.#next()) !== undefined;
  }

  release(): void {
    this.#space.release(this.#owner);
  }

  /** A stream allows one read at a time, so callers share it. */
  #next(): Promise<Chunk | undefined> {
    if (this.#reading) return this.#reading;
    this.movedAt = this.#platform.now();
    this.#reading = this.#fromStream().then(
      (chunk) => this.#arrived(chunk, "ended"),
      () => this.#arrived(undefined, "broken"),
    );
    return this.#reading;
  }

  #arrived(chunk: Chunk | undefined, lastState: "ended" | "broken"): Chunk | undefined {
    const now = this.#platform.now();
    this.#waitedMs += now - this.movedAt;
    this.movedAt = now;
    this.#reading = undefined;
    // A small body comes in one read, with room to spare. Reading on for its end would cost about 5% more CPU.
    const isSmall = this.#buffer !== undefined && this.#declaredBytes < FREE_BYTES;
    const isWhole =
      this.#declaredBytes <= TINY_BYTES ||
      (isSmall && this.#isFirstRead && chunk?.length === this.#declaredBytes);
    this.#isFirstRead = false;
    if (chunk && !isWhole) return chunk;
    if (this.state === "open") this.state = lastState;
    this.release();
    return chunk;
  }

  async #fromStream(): Promise<Chunk | undefined> {
    if (this.#declaredBytes <= TINY_BYTES) return new Uint8Array(await this.#request.arrayBuffer());
    this.#reader ??= this.#openReader();
    const buffer = this.#buffer;
    const { done, value } = await (buffer
      ? this.#reader.read(new Uint8Array(buffer))
      : (this.#reader as ReadableStreamDefaultReader<Chunk>).read());
    if (done) return undefined;
    if (buffer) this.#buffer = this.#resized(value.buffer, value.length);
    return value;
  }

  /** workerd's own chunks are of 4 KiB, which is several times too slow for a large body. */
  #openReader(): ReadableStreamBYOBReader | ReadableStreamDefaultReader<Chunk> {
    const body = this.#request.body!;
    if (!hasNativeStreams) return body.getReader();
    try {
      const reader = body.getReader({ mode: "byob" });
      this.#buffer = new ArrayBuffer(Math.min(this.#declaredBytes + 1, FREE_BYTES));
      return reader;
    } catch {
      // An embedding Worker has made this stream itself.
      return body.getReader();
    }
  }

  /** A buffer grows only when it was filled, so a client pays for one with bytes. */
  #resized(buffer: ArrayBuffer, filledBytes: number): ArrayBuffer {
    const bytes = buffer.byteLength;
    if (filledBytes < bytes || bytes >= READ_BYTES_MAX) return buffer;
    if (bytes < FREE_BYTES) return new ArrayBuffer(FREE_BYTES);
    if (!this.#space.claim(this.#owner, bytes, "reads")) return buffer;
    if (bytes === FREE_BYTES) this.#request.signal.addEventListener("abort", () => this.release());
    return new ArrayBuffer(2 * bytes);
  }
}
