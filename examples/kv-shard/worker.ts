// One shard as a Worker and a Durable Object, which is the single process that the kit needs.
import { type Access, OriginKit, type Place } from "../../origin/index.ts";
import { app } from "./app.ts";
import { type Sqlite, SqliteStorage } from "./sqlite-storage.ts";

/** "Service Restart": the client should connect again. */
const CLOSE_MOVED = 1012;

interface Env {
  readonly SHARD: { getByName(name: string): { fetch(request: Request): Promise<Response> } };
  readonly RINGWAY_RING: string;
  readonly RINGWAY_SHARD: string;
  readonly RINGWAY_SHARD_TOKEN: string;
}

interface Socket extends WebSocket {
  accept(): void;
}

declare const WebSocketPair: new () => { 0: Socket; 1: Socket };

export class KvShard {
  protected readonly storage: SqliteStorage;
  private readonly kit: OriginKit;
  // Not the hibernating kind, whose connection workerd keeps open for ten seconds after it is closed.
  private readonly sockets = new Map<Socket, Place>();

  constructor(state: { readonly storage: Sqlite }, env: Env) {
    this.storage = new SqliteStorage(state.storage);
    this.kit = new OriginKit({
      shard: env.RINGWAY_SHARD,
      token: env.RINGWAY_SHARD_TOKEN,
      storage: this.storage,
      onMoved: (hasMoved) => {
        for (const [socket, place] of this.sockets) {
          if (hasMoved(place)) socket.close(CLOSE_MOVED, "the key has moved");
        }
      },
    });
  }

  async fetch(request: Request): Promise<Response> {
    const response = await this.kit.handle(request, (request, access) => this.serve(request, access));
    // workerd drops a connection whose request was left unread, and the next request on it would fail.
    if (request.body?.locked === false) await request.body.pipeTo(new WritableStream()).catch(() => {});
    return response;
  }

  /** A WebSocket on `/kv/{key}` is sent the method of each write to that key. */
  protected async serve(request: Request, access: Access | undefined): Promise<Response> {
    if (access && request.headers.get("upgrade")?.toLowerCase() === "websocket") {
      const { 0: client, 1: server } = new WebSocketPair();
      server.accept();
      this.sockets.set(server, { hash: access.hash, key: access.key });
      server.addEventListener("error", () => this.sockets.delete(server));
      server.addEventListener("close", () => {
        this.sockets.delete(server);
        server.close();
      });
      return new Response(null, { status: 101, webSocket: client } as ResponseInit);
    }
    const response = await app.fetch(request, { storage: this.storage, access });
    if (response.status !== 204) return response;
    for (const [socket, { key }] of this.sockets) {
      if (key === access?.key && socket.readyState === WebSocket.OPEN) socket.send(request.method);
    }
    return response;
  }
}

export default {
  fetch(request: Request, env: Env): Promise<Response> {
    return env.SHARD.getByName(`${env.RINGWAY_RING}/${env.RINGWAY_SHARD}`).fetch(request);
  },
};
