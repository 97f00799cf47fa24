import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { MemoryStorage, OriginKit } from "../../origin/index.ts";
import { NODE_PEERS, requestListener, upgradeListener } from "../../origin/node/index.ts";

const TOKEN = "a".repeat(64);
const HEADERS = { "ringway-token": TOKEN, "ringway-route": 'ring="r", version=1, hash=5, key="k"' };

async function listen() {
  const kit = new OriginKit({ shard: "a", token: TOKEN, storage: new MemoryStorage(), ...NODE_PEERS });
  const sockets = new WebSocketServer({ noServer: true });
  const server = createServer(
    requestListener(
      kit,
      async (request, access) => new Response(`${access?.key} ${await request.text()}`, { status: 201 }),
    ),
  );
  server.on(
    "upgrade",
    upgradeListener(kit, (incoming, socket, head, access) =>
      sockets.handleUpgrade(incoming, socket, head, (one) => one.send(access!.key)),
    ),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test("a request reaches the handler with its key and body, but not without the token", async () => {
  const url = await listen();
  const answer = await fetch(url, { method: "PUT", headers: HEADERS, body: "value" });
  expect([answer.status, await answer.text()]).toEqual([201, "k value"]);
  expect((await fetch(url, { method: "PUT", body: "value" })).status).toBe(401);
});

test("so does an upgrade", async () => {
  const url = await listen();
  const socket = new WebSocket(url, { headers: HEADERS });
  expect(`${await once(socket, "message")}`).toBe("k,false");
  socket.terminate();
  await expect(once(new WebSocket(url), "open")).rejects.toThrow("401");
});
