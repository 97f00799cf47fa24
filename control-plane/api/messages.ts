// Bodies in and out.
import { Problem } from "../core/problem.ts";

const DRAIN_BYTES_MAX = 32 * 2 ** 20;
const encoder = new TextEncoder();

export function jsonResponse(json: BodyInit, status = 200, version?: number): Response {
  const headers = new Headers({ "content-type": "application/json", "cache-control": "no-store" });
  if (version) headers.set("etag", `"${version}"`);
  return new Response(json, { status, headers });
}

/** Makes each piece only when the client is ready for it. */
export function streamOf(pieces: Iterator<string> | AsyncIterator<string>): ReadableStream<Uint8Array> {
  return new ReadableStream({
    async pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
      const { done, value } = await pieces.next();
      if (done) controller.close();
      else controller.enqueue(encoder.encode(value));
    },
    cancel: async () => void (await pieces.return?.()),
  });
}

export async function* chunksOf(request: Request, bytesMax: number): AsyncGenerator<Uint8Array> {
  const tooLarge = (): Problem =>
    new Problem("body_too_large", `The limit is ${bytesMax / 2 ** 20} MiB for this request's body.`);
  if (Number(request.headers.get("content-length")) > bytesMax) throw tooLarge();
  let bytes = 0;
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    bytes += chunk.length;
    if (bytes > bytesMax) throw tooLarge();
    yield chunk;
  }
}

/** workerd resets a connection whose request is left unread, and a client still sending would miss its refusal. */
export async function drain(request: Request): Promise<void> {
  try {
    for await (const _ of chunksOf(request, DRAIN_BYTES_MAX));
  } catch {
    // Too large to wait for, or the client has gone.
  }
}
