// The proxy in front of one copy of an application.
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { connect } from "node:net";
import { NODE_PEERS, type NodeHandler, requestListener, upgradeListener } from "../../origin/node/index.ts";
import { hasBody, toResponse } from "../../origin/node/messages.ts";
import { send } from "../../origin/node/send.ts";
import type { Place } from "../../origin/scope.ts";
import { ROUTE_HEADER } from "../../protocol/names.ts";
import { isRead } from "../../protocol/quorum.ts";
import { TableKit } from "../../sql/kit.ts";
import type { TableKitOptions } from "../../sql/parts.ts";
import { atMost } from "../../sql/waiting.ts";
import { tunnel } from "./sockets.ts";
import { headersFor, unreachable } from "./upstream.ts";

export const HEALTH_PATH = "/.ringway/health";
/** Longer than Cloudflare keeps a connection to an origin. */
const KEEP_ALIVE_MS = 920_000;
/** An answer that is being sent when its key moves may go on for this long. */
const STREAM_GRACE_MS = 30_000;

/** An answer or a socket that is open. Without a place, its request had no key. */
interface Stream {
  readonly place: Place | undefined;
  /** It never ends by itself, and its client will reconnect. */
  readonly isEndless: boolean;
  close(): void;
}

export interface AgentOptions
  extends Pick<TableKitOptions, "shard" | "token" | "database" | "settleMs" | "log"> {
  readonly upstream: URL;
}

export class Agent {
  readonly kit: TableKit;
  readonly server: Server;
  readonly #upstream: URL;
  readonly #streams = new Set<Stream>();
  readonly #expiring = new WeakSet<Stream>();
  #isStopping = false;

  constructor({ upstream, ...options }: AgentOptions) {
    this.#upstream = upstream;
    this.kit = new TableKit({
      ...options,
      ...NODE_PEERS,
      onMoved: (hasMoved) => this.#closeStreams(({ place }) => place !== undefined && hasMoved(place)),
      isStreaming: (hasMoved) =>
        [...this.#streams].some(({ place, isEndless }) => place && !isEndless && hasMoved(place)),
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
      this.#closeStreams(({ isEndless }) => isEndless);
      this.server.closeIdleConnections();
    }, 20);
    await atMost(waitMs, closed);
    clearInterval(timer);
    this.server.closeAllConnections();
    await this.kit.stop();
  }

  async #proxy(...[, access, { incoming, outgoing }]: Parameters<NodeHandler>): Promise<Response> {
    const { kit } = this;
    const { method = "GET", url: path = "/" } = incoming;
    const startedAt = performance.now();
    if (access) kit.checkSpelling(access.key);
    let answer: IncomingMessage;
    try {
      answer = await send({
        server: this.#upstream,
        method,
        path,
        headers: headersFor(incoming),
        body: hasBody(incoming) ? incoming : undefined,
        // A write goes on when its client leaves, and a pause must still wait for it.
        onStart: (request) =>
          isRead(method) && outgoing.once("close", () => outgoing.writableFinished || request.destroy()),
      });
    } catch (error) {
      return unreachable(error as Error);
    }
    // A read that also writes may have met the fence. It is then made again at the key's new holder.
    if (access && isRead(method) && (answer.statusCode ?? 0) >= 400 && kit.isPaused(access)) access.wrote("");
    const refusal = access && isRead(method) ? undefined : await kit.welcome(startedAt);
    // A request with a key has done its own work, whatever became of a tenant that was made beside it.
    if (
      refusal &&
      !access &&
      (answer.statusCode ?? 0) < 400 &&
      (refusal.code !== "database_unreachable" || !isRead(method))
    ) {
      answer.destroy();
      return refusal.response();
    }
    if (!answer.complete) this.#watch(answer, outgoing, access);
    return toResponse(answer);
  }

  #watch(answer: IncomingMessage, outgoing: ServerResponse, place: Place | undefined): void {
    const isEndless = answer.headers["content-type"]?.startsWith("text/event-stream") === true;
    const end = (): void => {
      answer.unpipe(outgoing);
      outgoing.end(() => answer.destroy());
    };
    const stream = {
      place,
      isEndless,
      close: () => (isEndless && outgoing.headersSent ? end() : answer.destroy()),
    };
    this.#streams.add(stream);
    answer.once("close", () => this.#streams.delete(stream));
  }

  #closeStreams(isDue: (stream: Stream) => boolean): void {
    for (const stream of this.#streams) {
      if (!isDue(stream) || this.#expiring.has(stream)) continue;
      this.#expiring.add(stream);
      if (stream.isEndless) stream.close();
      else setTimeout(() => this.#streams.has(stream) && stream.close(), STREAM_GRACE_MS).unref();
    }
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
