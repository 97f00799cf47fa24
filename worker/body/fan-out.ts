import { type Platform, waitAtMost } from "../platform.ts";
import { ignore, openPipe, type Pipe } from "./pipe.ts";

/** How far a holder may fall behind the client. The holders share the chunks, so this bounds the request's memory. */
export const BACKLOG_BYTES_MAX = 2 * 1024 * 1024;
/** How long in all a holder that the quorum can do without may keep the others waiting. */
const PATIENCE_MS = 1_000;

export interface ChunkSource extends AsyncIterable<Uint8Array> {
  /** Says how many of its bytes are being held. False if there is no room for that many. */
  hold(bytes: number): boolean;
}

/** One holder's copy of a streamed body. */
class Branch {
  readonly pipe: Pipe;
  isAlive = true;
  patienceMs = PATIENCE_MS;
  readonly #writer: WritableStreamDefaultWriter<Uint8Array>;
  readonly #onProgress: () => void;
  #backlogBytes = 0;

  constructor(bytes: number | undefined, onProgress: () => void) {
    this.pipe = openPipe(bytes);
    this.#writer = this.pipe.writable.getWriter();
    this.#onProgress = onProgress;
  }

  get backlogBytes(): number {
    return this.isAlive ? this.#backlogBytes : 0;
  }

  write(chunk: Uint8Array): void {
    if (!this.isAlive) return;
    const bytes = chunk.length;
    this.#backlogBytes += bytes;
    this.#writer.write(chunk).then(
      () => {
        this.#backlogBytes -= bytes;
        this.#onProgress();
      },
      () => this.leave(),
    );
  }

  close(): void {
    if (this.isAlive) this.#writer.close().catch(ignore);
  }

  /** The holder sees a broken request, never a short body. */
  drop(): void {
    if (this.isAlive) this.pipe.aborter.abort();
    this.leave();
  }

  /** For a holder that wants no more. */
  leave(): void {
    this.isAlive = false;
    this.#onProgress();
  }
}

/** Copies a body that is too large to buffer to several holders, at the pace of the fastest `needed`. */
export class FanOut {
  readonly branches: readonly Branch[];
  #wake = ignore;
  #source: ChunkSource | undefined;
  /** 0 while the isolate has no room, when the client has to wait for every write. */
  #backlogBytesMax = BACKLOG_BYTES_MAX;

  constructor(count: number, bytes: number | undefined) {
    this.branches = Array.from({ length: count }, () => new Branch(bytes, () => this.#onProgress()));
  }

  async copy(source: ChunkSource, needed: number, platform: Platform): Promise<void> {
    this.#source = source;
    try {
      for await (const chunk of source) {
        for (const branch of this.branches) branch.write(chunk);
        this.#onProgress();
        while (this.#laggards().length > 0) await this.#waitForLaggards(needed, platform);
        if (!this.branches.some((branch) => branch.isAlive)) return;
      }
      for (const branch of this.branches) branch.close();
    } catch {
      for (const branch of this.branches) branch.drop();
    }
  }

  #onProgress(): void {
    const hasRoom = this.#source?.hold(Math.max(...this.branches.map((branch) => branch.backlogBytes)));
    this.#backlogBytesMax = hasRoom ? BACKLOG_BYTES_MAX : 0;
    this.#wake();
  }

  #laggards(): Branch[] {
    return this.branches.filter((branch) => branch.backlogBytes > this.#backlogBytesMax);
  }

  async #waitForLaggards(needed: number, platform: Platform): Promise<void> {
    const progress = new Promise<void>((resolve) => {
      this.#wake = resolve;
    });
    const laggards = this.#laggards();
    if (this.branches.filter((branch) => branch.isAlive).length - laggards.length < needed) return progress;
    const startedAt = platform.now();
    await waitAtMost(platform, Math.min(...laggards.map((branch) => branch.patienceMs)), progress);
    for (const branch of laggards) {
      branch.patienceMs -= platform.now() - startedAt;
      if (branch.patienceMs <= 0) branch.drop();
    }
  }
}
