// The proxy in front of one copy of an application.
import { once } from "node:events";
import {
  type ClientRequest,
  createServer,
  type IncomingMessage,
  type Server,
  type ServerResponse,
} from "node:http";
import { connect } from "node:net";
import { finished, PassThrough, pipeline } from "node:stream";
import { NODE_PEERS, type NodeHandler, requestListener, upgradeListener } from "../../origin/node/index.ts";
import { hasBody, toResponse } from "../../origin/node/messages.ts";
import { send } from "../../origin/node/send.ts";
import type { Refusal } from "../../origin/refusal.ts";
import { ROUTE_HEADER } from "../../protocol/names.ts";
import { isRead } from "../../protocol/quorum.ts";
import { TableKit } from "../../sql/kit.ts";
import type { TableKitOptions } from "../../sql/parts.ts";
import { atMost } from "../../sql/waiting.ts";
import { tunnel } from "./sockets.ts";
import { type Stream, Streams } from "./streams.ts";
import { headersFor, unreachable } from "./upstream.ts";

export const HEALTH_PATH = "/.ringway/health";
/** Longer than Cloudflare keeps a connection to an origin. */
const KEEP_ALIVE_MS = 920_000;

export interface AgentOptions
  extends Pick<TableKitOptions, "shard" | "token" | "database" | "settleMs" | "log"> {
  readonly upstream: URL;
}

export class Agent {
  readonly kit: TableKit;
  readonly server: Server;
  readonly #upstream: URL;
  readonly #streams = new Streams();
  #isStopping = false;

  constructor({ upstream, ...options }: AgentOptions) {
    this.#upstream = upstream;
    this.kit = new TableKit({
      ...options,
      ...NODE_PEERS,
      onMoved: (hasMoved) => this.#streams.closeMoved(hasMoved),
      // A socket's messages cannot be held, so its client is sent to reconnect, and that is held.
      onPaused: (isPaused) => this.#streams.closeEndless(isPaused),
      isStreaming: (hasMoved) => this.#streams.finite(hasMoved).length > 0,
    });
    const onRequest = requestListener(this.kit, (...args) => this.#proxy(...args));
    const terms = { requestTimeout: 0, keepAliveTimeout: KEEP_ALIVE_MS, maxHeaderSize: 128 * 1024 };
    this.server = createServer(terms, (incoming, outgoing) => {
      outgoing.sendDate = false;
      if (incoming.url === HEALTH_PATH && !incoming.headers[ROUTE_HEADER]) void this.#health(outgoing);
      else onRequest(incoming, outgoing);
    });
    this.server.on(
      "upgrade",
      upgradeListener(this.kit, (incoming, socket, head, access) => {
        if (socket.destroyed) return;
        const stream = { place: access, isEndless: true, close: tunnel(upstream, incoming, socket, head) };
        this.#streams.add(stream);
        socket.on("close", () => this.#streams.delete(stream));
      }),
    );
  }

  /** Takes no new requests, and lets those that are running end. */
  async stop(waitMs: number): Promise<void> {
    this.#isStopping = true;
    const closed = once(this.server.close(), "close");
    const timer = setInterval(() => {
      this.#streams.closeEndless();
      this.server.closeIdleConnections();
    }, 20);
    await atMost(waitMs, closed);
    clearInterval(timer);
    this.server.closeAllConnections();
    await this.kit.stop();
  }

  async #proxy(...[, access, { incoming, outgoing }]: Parameters<NodeHandler>): Promise<Response> {
    const isReading = isRead(incoming.method ?? "GET");
    const startedAt = performance.now();
    if (access) this.kit.checkSpelling(access.key);
    else await this.kit.requireService(/(^|, )auto\b/.test(`${incoming.headers[ROUTE_HEADER]}`));
    const stream: Stream = { place: access, isEndless: false, close: () => {} };
    const answer = await this.#ask(incoming, outgoing, stream).catch((error: Error) => error);
    if (answer instanceof Error || (answer.statusCode ?? 0) >= 500 || (stream.isEndless && stream.isDue)) {
      // It may have met the fence, or been cut off. If its key has moved, a read is then made again.
      if (isReading) access?.wrote("");
      if (answer instanceof Error) return unreachable(answer);
    }
    if (access && isReading) return toResponse(answer);

    // An application that is still writing its answer may still be writing to its database.
    const isAtWork = !answer.complete && answer.headers["content-length"] === undefined && !stream.isEndless;
    if (access && isAtWork) finished(answer, this.kit.prolong(access));
    const welcome = async (): Promise<Refusal | undefined> => {
      const refusal = await this.kit.welcome(startedAt, access !== undefined);
      // A request with a key has done its own work, whatever became of a tenant that was made beside it.
      const mayBeSignUp = !access && (answer.statusCode ?? 0) < 400;
      return mayBeSignUp && !(isReading && refusal?.code === "database_unreachable") ? refusal : undefined;
    };
    const refusal = await welcome();
    if (refusal) {
      answer.destroy();
      return refusal.response();
    }
    if (!isAtWork) return toResponse(answer);
    const untilWelcomed = new PassThrough({ flush: (done) => void welcome().then(done, done) });
    return toResponse(
      answer,
      pipeline(answer, untilWelcomed, () => {}),
    );
  }

  /** Keeps `stream` among the open ones until the application's answer has ended. */
  async #ask(incoming: IncomingMessage, outgoing: ServerResponse, stream: Stream): Promise<IncomingMessage> {
    const { method = "GET", url: path = "/" } = incoming;
    const onStart = (request: ClientRequest): void => {
      this.#streams.add(stream);
      request.once("close", () => this.#streams.delete(stream));
      // Without a reason it would pass for a stale connection, and be sent again.
      const close = (): void => void request.destroy(new Error("the agent has ended the request"));
      stream.close = close;
      // A write goes on when its client leaves, and a pause must still wait for it.
      if (isRead(method)) outgoing.once("close", () => outgoing.writableFinished || close());
    };
    const body = hasBody(incoming) ? incoming : undefined;
    const answer = await send({
      server: this.#upstream,
      method,
      path,
      headers: headersFor(incoming),
      body,
      onStart,
    });
    if (isRead(method) && answer.headers["content-type"]?.startsWith("text/event-stream")) {
      stream.isEndless = true;
      stream.close = () => {
        answer.unpipe(outgoing);
        if (outgoing.headersSent) outgoing.end(() => answer.destroy());
        else answer.destroy();
      };
    }
    return answer;
  }

  async #health(outgoing: ServerResponse): Promise<void> {
    const { hostname, port, protocol } = this.#upstream;
    const socket = connect(
      Number(port) || (protocol === "https:" ? 443 : 80),
      hostname.replace(/^\[|\]$/g, ""),
    );
    const application = await once(socket, "connect", { signal: AbortSignal.timeout(1_000) }).then(
      () => true,
      () => false,
    );
    socket.destroy();
    const database = this.kit.isHealthy;
    const headers = { "content-type": "application/json", "cache-control": "no-store" };
    outgoing
      .writeHead(database && application && !this.#isStopping ? 200 : 503, headers)
      .end(JSON.stringify({ database, application }));
  }
}
