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
  serializeAttachment(place: Place): void;
  deserializeAttachment(): Place;
}

interface State {
  readonly storage: Sqlite;
  acceptWebSocket(socket: Socket, tags: string[]): void;
  getWebSockets(tag?: string): Socket[];
}

declare const WebSocketPair: new () => { 0: Socket; 1: Socket };

export class KvShard {
  protected readonly storage: SqliteStorage;
  private readonly state: State;
  private readonly kit: OriginKit;

  constructor(state: State, env: Env) {
    this.state = state;
    this.storage = new SqliteStorage(state.storage);
    this.kit = new OriginKit({
      shard: env.RINGWAY_SHARD,
      token: env.RINGWAY_SHARD_TOKEN,
      storage: this.storage,
      onMoved: (hasMoved) => {
        for (const socket of state.getWebSockets()) {
          if (hasMoved(socket.deserializeAttachment())) socket.close(CLOSE_MOVED, "the key has moved");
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

  webSocketMessage(): void {}

  webSocketClose(socket: Socket): void {
    socket.close();
  }

  /** A WebSocket on `/kv/{key}` is sent the method of each write to that key. */
  protected async serve(request: Request, access: Access | undefined): Promise<Response> {
    if (access && request.headers.get("upgrade")?.toLowerCase() === "websocket") {
      const { 0: client, 1: server } = new WebSocketPair();
      this.state.acceptWebSocket(server, [String(access.hash)]);
      server.serializeAttachment({ hash: access.hash, key: access.key });
      return new Response(null, { status: 101, webSocket: client } as ResponseInit);
    }
    const response = await app.fetch(request, { storage: this.storage, access });
    for (const socket of access && response.status === 204
      ? this.state.getWebSockets(String(access.hash))
      : []) {
      if (socket.readyState === WebSocket.OPEN && socket.deserializeAttachment().key === access!.key) {
        socket.send(request.method);
      }
    }
    return response;
  }
}

export default {
  fetch(request: Request, env: Env): Promise<Response> {
    return env.SHARD.getByName(`${env.RINGWAY_RING}/${env.RINGWAY_SHARD}`).fetch(request);
  },
};
