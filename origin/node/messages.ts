// Node's HTTP messages as Fetch ones. A body that nobody reads stays a Node stream, which is far cheaper to pipe.
import type { IncomingMessage, OutgoingMessage } from "node:http";
import { finished, Readable } from "node:stream";
import type { ReadableStream as NodeWebStream } from "node:stream/web";
import { isGetOrHead } from "../../protocol/method.ts";

/** These describe one connection. */
const HOP_BY_HOP = new Set([
  "connection",
  "keep-alive",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
]);
const BODILESS = new Set([204, 205, 304]);

const unread = new WeakMap<ReadableStream, Readable>();

export function toRequest(incoming: IncomingMessage): Request {
  const { method = "GET", url = "/" } = incoming;
  const body = !isGetOrHead(method) && hasBody(incoming) ? bodyOf(incoming) : null;
  const init = { method, headers: headersOf(incoming), body, duplex: "half" };
  const origin = `http://${incoming.headers.host}`;
  return new Request(
    `${URL.canParse(origin) ? origin : "http://shard"}${url.startsWith("/") ? url : "/"}`,
    init,
  );
}

export function toResponse(incoming: IncomingMessage, content: Readable = incoming): Response {
  const { statusCode: status = 502, statusMessage: statusText } = incoming;
  if (BODILESS.has(status)) content.resume();
  const body = BODILESS.has(status) ? null : bodyOf(content);
  return new Response(body, { status, statusText, headers: headersOf(incoming) });
}

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers["transfer-encoding"] !== undefined || Number(headers["content-length"] ?? 0) > 0;
}

/** With the names as they were sent. */
export function headersOf({ rawHeaders }: IncomingMessage): [string, string][] {
  return rawHeaders.flatMap((name, i): [string, string][] =>
    i % 2 === 1 || HOP_BY_HOP.has(name.toLowerCase()) ? [] : [[name, rawHeaders[i + 1] ?? ""]],
  );
}

export function streamOf(body: ReadableStream): Readable {
  return unread.get(body) ?? Readable.fromWeb(body as NodeWebStream);
}

/** A body that fails breaks the message off, so that it never passes for whole. */
export function pipeBody(body: Readable, message: OutgoingMessage): void {
  finished(body, (error) => error && message.destroy(error));
  body.pipe(message);
}

function bodyOf(incoming: Readable): ReadableStream<Uint8Array> {
  let chunks: AsyncIterator<Uint8Array> | undefined;
  const body: ReadableStream<Uint8Array> = new ReadableStream(
    {
      async pull(controller): Promise<void> {
        unread.delete(body);
        chunks ??= incoming[Symbol.asyncIterator]();
        const { done, value } = await chunks.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => void incoming.destroy(),
    },
    { highWaterMark: 0 },
  );
  unread.set(body, incoming);
  return body;
}
