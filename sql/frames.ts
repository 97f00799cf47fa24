// Several streams of bytes in one answer. Each piece has its length before it, and a length of 0 ends a part.
import { messageOf } from "../origin/refusal.ts";
import type { Parts } from "./database.ts";

/** In place of a length: the answer is whole; or the sender has failed, and its reason follows as a part. */
const END = 0xffff_ffff;
const FAILED = 0xffff_fffe;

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

async function* encode(parts: Parts): AsyncGenerator<Uint8Array, void> {
  try {
    for await (const part of parts) {
      for await (const bytes of part) if (bytes.length > 0) yield frame(bytes.length, bytes);
      yield frame(0);
    }
    yield frame(END);
  } catch (error) {
    const reason = new TextEncoder().encode(messageOf(error));
    yield* [frame(FAILED), frame(reason.length, reason), frame(0)];
  }
}

function frame(length: number, bytes: Uint8Array = new Uint8Array()): Uint8Array {
  const whole = new Uint8Array(4 + bytes.length);
  new DataView(whole.buffer).setUint32(0, length);
  whole.set(bytes, 4);
  return whole;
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

  async function* take(length: number): AsyncGenerator<Uint8Array> {
    for (let left = length; left > 0; ) {
      if (rest.length === 0) {
        const { value } = await reader.read();
        signal.throwIfAborted();
        if (!value) throw new Error("the rows were cut off on their way");
        onRead(value.length);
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
