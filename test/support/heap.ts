import { on, once } from "node:events";
import type { Miniflare } from "miniflare";
import { WebSocket } from "ws";

/** A Worker's objects and buffers that survive a full collection, which taking a heap snapshot forces. */
export async function liveBytes(miniflare: Miniflare, worker: string) {
  const inspector = new URL(`/core:user:${worker}`, await miniflare.getInspectorURL());
  const socket = new WebSocket(inspector, { origin: "http://localhost" });
  await once(socket, "open");
  socket.send(JSON.stringify({ id: 1, method: "HeapProfiler.takeHeapSnapshot" }));
  let json = "";
  for await (const [data] of on(socket, "message")) {
    const { id, params } = JSON.parse(data);
    if (id === 1) break;
    json += params?.chunk ?? "";
  }
  socket.close();
  const { snapshot, nodes } = JSON.parse(json);
  const fields: string[] = snapshot.meta.node_fields;
  let bytes = 0;
  for (let i = fields.indexOf("self_size"); i < nodes.length; i += fields.length) bytes += nodes[i];
  return bytes;
}
