// Origin servers on loopback.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export type TestShard = Awaited<ReturnType<typeof startShard>>;
type Handler = (request: IncomingMessage, response: ServerResponse) => unknown;

/** Every answer has `x-shard`, and `x-route` with the `Ringway-Route` that came in. The default body describes the request. */
export async function startShard(id: string, handler?: Handler) {
  const echo: Handler = async (request, response) => {
    const { method, url, headers } = request;
    const body = await text(request).catch(() => undefined);
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ shard: id, method, url, headers, body }));
  };
  const server = createServer((request, response) => {
    shard.requests.push(`${request.method} ${request.url}`);
    response.setHeader("x-shard", id);
    response.setHeader("x-route", request.headers["ringway-route"] ?? "");
    (shard.handler ?? echo)(request, response);
  });
  // An idle connection that closes just as the router reuses it would look like a failure.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const url = `http://127.0.0.1:${port}`;

  const shard = {
    id,
    url,
    server,
    /** Its entry in a spec. */
    spec: { id, url },
    handler,
    requests: [] as string[],
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
    /** On the same port. */
    restart: () => once(server.listen(port, "127.0.0.1"), "listening"),
  };
  return shard;
}

export function startShards(ids: string[], handler?: Handler) {
  return Promise.all(ids.map((id) => startShard(id, handler)));
}
