// Several streams of bytes in one answer. Each piece has its length before it, and a length of 0 ends a part.
import { concatBytes } from "@noble/hashes/utils";
import { messageOf } from "../origin/refusal.ts";
import type { Parts } from "./database.ts";
import { sleep } from "./waiting.ts";

/** In place of a length: the answer is whole; or the sender has failed, and its reason follows as a part. */
const END = 0xffff_ffff;
const FAILED = 0xffff_fffe;
const FRAME_BYTES = 256 * 1024;

export function framed(parts: Parts): ReadableStream<Uint8Array> {
  const frames = encode(parts);
  return new ReadableStream({
    async pull(controller): Promise<void> {
      const { done, value } = await frames.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: async () => void (await frames.return()),
  });
}

/** Small pieces are gathered, since sending one costs as much as many rows. */
async function* encode(parts: Parts): AsyncGenerator<Uint8Array, void> {
  let [pieces, size]: [Uint8Array[], number] = [[], 0];
  const drain = (...lengths: number[]): Uint8Array => {
    const bytes = concatBytes(...(size > 0 ? [header(size), ...pieces] : []), ...lengths.map(header));
    [pieces, size] = [[], 0];
    return bytes;
  };
  try {
    for await (const part of parts) {
      for await (const bytes of part) {
        pieces.push(bytes);
        size += bytes.length;
        if (size >= FRAME_BYTES) yield await letRequestsIn().then(() => drain());
      }
      yield drain(0);
    }
    yield header(END);
  } catch (error) {
    const reason = new TextEncoder().encode(messageOf(error));
    yield concatBytes(header(FAILED), header(reason.length), reason, header(0));
  }
}

/** Rows are always ready, and would otherwise fill each turn of the event loop with megabytes. */
function letRequestsIn(): Promise<void> {
  return sleep(0);
}

function header(length: number): Uint8Array {
  return Uint8Array.of(length >>> 24, length >>> 16, length >>> 8, length);
}

/** Throws unless the sender has ended it, and as soon as `signal` is aborted. */
export async function* unframed(
  stream: ReadableStream<Uint8Array>,
  signal: AbortSignal,
  onRead: (bytes: number) => void,
): Parts {
  const reader = stream.getReader();
  const stop = (): void => void reader.cancel().catch(() => {});
  let rest: Uint8Array = new Uint8Array();
  let sinceBreak = 0;

  async function* take(length: number): AsyncGenerator<Uint8Array> {
    for (let left = length; left > 0; ) {
      if (rest.length === 0) {
        const { value } = await reader.read();
        signal.throwIfAborted();
        if (!value) throw new Error("the rows were cut off on their way");
        onRead(value.length);
        sinceBreak += value.length;
        if (sinceBreak >= FRAME_BYTES) sinceBreak = await letRequestsIn().then(() => 0);
        rest = value;
      }
      const bytes = rest.subarray(0, left);
      rest = rest.subarray(bytes.length);
      left -= bytes.length;
      yield bytes;
    }
  }

  async function nextLength(): Promise<number> {
    let length = 0;
    for await (const bytes of take(4)) for (const byte of bytes) length = 256 * length + byte;
    if (length === FAILED) throw new Error(await textOf(part(await nextLength())));
    return length;
  }

  async function* part(first: number): AsyncGenerator<Uint8Array> {
    for (let length = first; length > 0; length = await nextLength()) yield* take(length);
  }

  signal.addEventListener("abort", stop);
  try {
    signal.throwIfAborted();
    for (let length = await nextLength(); length !== END; length = await nextLength()) yield part(length);
    // Reading to the end keeps the connection for the next call.
    await reader.read();
  } finally {
    signal.removeEventListener("abort", stop);
    stop();
  }
}

export async function* partOf(text: string): AsyncGenerator<Uint8Array> {
  yield new TextEncoder().encode(text);
}

export async function textOf(part: AsyncIterable<Uint8Array>): Promise<string> {
  const pieces: BlobPart[] = [];
  for await (const bytes of part) pieces.push(bytes as BlobPart);
  return new Blob(pieces).text();
}
