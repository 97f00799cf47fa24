// The kit in front of a Node HTTP server.
import { type IncomingMessage, type RequestListener, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Kit } from "../kit.ts";
import { Refusal } from "../refusal.ts";
import type { Access } from "../serve/access.ts";
import { pipeBody, streamOf, toRequest } from "./messages.ts";

/** Marks the answer that stands for an upgrade, since Node has no `Response` with status 101. */
const ADMITTED_HEADER = "ringway-admitted";

/** `incoming` and `outgoing` are for a look at the connection. The kit writes the answer. */
export type NodeHandler = (
  request: Request,
  access: Access | undefined,
  node: { readonly incoming: IncomingMessage; readonly outgoing: ServerResponse },
) => Response | Promise<Response>;

export type UpgradeListener<More extends unknown[] = []> = (
  incoming: IncomingMessage,
  socket: Duplex,
  head: Buffer,
  ...more: More
) => void;

export function requestListener(kit: Kit, handler: NodeHandler): RequestListener {
  return (incoming, outgoing) => {
    const answer = async (): Promise<Response> =>
      kit.handle(toRequest(incoming), (request, access) => handler(request, access, { incoming, outgoing }));
    void answer()
      .catch(failed)
      .then((response) => writeResponse(response, outgoing))
      .catch((error: Error) => outgoing.destroy(error));
  };
}

/** `listener` gets only the upgrades that this shard may serve. */
export function upgradeListener(kit: Kit, listener: UpgradeListener<[Access | undefined]>): UpgradeListener {
  return (incoming, socket, head) => {
    socket.on("error", () => socket.destroy());
    const admit = async (): Promise<Response | undefined> => {
      let granted: Access | undefined;
      const response = await kit.handle(toRequest(incoming), (_, access) => {
        granted = access;
        return new Response(null, { headers: { [ADMITTED_HEADER]: "" } });
      });
      if (!response.headers.has(ADMITTED_HEADER)) return response;
      listener(incoming, socket, head, granted);
      return undefined;
    };
    void admit()
      .catch(failed)
      .then((response) => response && refuseUpgrade(incoming, socket, response));
  };
}

export function refuseUpgrade(incoming: IncomingMessage, socket: Duplex, response: Response): void {
  const outgoing = new ServerResponse(incoming);
  outgoing.shouldKeepAlive = false;
  outgoing.assignSocket(socket as Socket);
  outgoing.on("finish", () => socket.end(() => socket.destroy()));
  socket.on("drain", () => outgoing.emit("drain"));
  writeResponse(response, outgoing);
}

export function writeResponse(
  { status, statusText, headers, body }: Response,
  outgoing: ServerResponse,
): void {
  outgoing.writeHead(status, statusText || undefined, [...headers].flat());
  if (!body) return void outgoing.end();
  const stream = streamOf(body);
  if (outgoing.destroyed) return void stream.destroy();
  outgoing.on("close", () => stream.readableEnded || stream.destroy());
  // A stream's client must not wait for its first event.
  if (!headers.has("content-length") && stream.readableLength === 0) outgoing.flushHeaders();
  pipeBody(stream, outgoing);
}

function failed(error: unknown): Response {
  console.error(error);
  return new Refusal(500, "failed", "the shard failed; its log says why").response();
}
