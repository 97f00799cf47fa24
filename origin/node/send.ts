import http, { type ClientRequest, type IncomingMessage } from "node:http";
import https from "node:https";
import type { Readable } from "node:stream";
import { isRead } from "../../protocol/quorum.ts";
import { pipeBody, streamOf, toResponse } from "./messages.ts";

/** An idle connection is closed before the server would, so that no request meets one as it closes. */
const POOL = { keepAlive: true, timeout: 1_000 };
const agents = { "http:": new http.Agent(POOL), "https:": new https.Agent(POOL) };

export interface Outgoing {
  readonly server: URL;
  readonly method: string;
  readonly path: string;
  /** With `Host`. */
  readonly headers: readonly (readonly [string, string])[];
  readonly body?: Readable;
  /** Told of each attempt. */
  onStart?(request: ClientRequest): void;
}

/** Sends exactly this: `fetch` would add headers, decode the answer, and give up on a quiet one. */
export function send(outgoing: Outgoing): Promise<IncomingMessage> {
  const { server, method, path, body } = outgoing;
  const isSecure = server.protocol === "https:";
  const headers = outgoing.headers.flat();
  if (!outgoing.headers.some(([name]) => name.toLowerCase() === "content-length")) {
    if (body) headers.push("Transfer-Encoding", "chunked");
    else if (!isRead(method)) headers.push("Content-Length", "0");
  }
  return new Promise((resolve, reject) => {
    const options = { method, path, headers, agent: agents[isSecure ? "https:" : "http:"] };
    let isAnswered = false;
    const request = (isSecure ? https : http).request(server, options, (incoming) => {
      isAnswered = true;
      resolve(incoming);
    });
    request.on("error", (error: NodeJS.ErrnoException) => {
      const wasStale = request.reusedSocket && error.code === "ECONNRESET" && !isAnswered;
      if (wasStale && !body && isRead(method)) resolve(send(outgoing));
      else reject(error);
    });
    outgoing.onStart?.(request);
    if (body) pipeBody(body, request);
    else request.end();
  });
}

async function fetchPeer(request: Request): Promise<Response> {
  const { method, body, signal } = request;
  const server = new URL(request.url);
  const incoming = await send({
    server,
    method,
    path: server.pathname + server.search,
    headers: [["host", server.host], ...request.headers],
    body: body ? streamOf(body) : undefined,
    // Naming `request` keeps it from being collected, which would silence its signal.
    onStart: (sent) => signal.addEventListener("abort", () => sent.destroy(request.signal.reason)),
  });
  return toResponse(incoming);
}

/** The kit's options for reaching its peers from Node. */
export const NODE_PEERS = { fetch: fetchPeer, streamsUploads: true } as const;
