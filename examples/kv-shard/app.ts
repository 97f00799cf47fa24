// The application: PUT, GET and DELETE /kv/{key}, or /kv/{key}/{id} for a key with many records.
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { Access, Position, Storage } from "../../origin/index.ts";

const VALUE_BYTES_MAX = 1024 * 1024;
const RECORD = "/kv/:key/:id?";

interface Env {
  Bindings: { storage: Storage; access: Access | undefined };
  Variables: { position: Position; access: Access };
}

export const app = new Hono<Env>()
  .get("/health", (c) => c.text("ok\n"))
  .use(RECORD, bodyLimit({ maxSize: VALUE_BYTES_MAX }), async (c, next) => {
    const { access } = c.env;
    if (!access) return c.text('This shard needs a store ring with the key "{segment:2}"\n', 400);
    c.set("access", access);
    // The key comes from the kit, so it is the very one whose ownership was checked.
    c.set("position", { hash: access.hash, key: access.key, id: c.req.param("id") ?? "" });
    return next();
  })
  .get(RECORD, async (c) => {
    const record = await c.env.storage.get(c.var.position);
    c.var.access.read(c.var.position.id);
    // A tombstone has a stamp too, which is how a delete wins a majority read.
    c.header("ringway-stamp", record?.stamp);
    if (!record?.value) return c.body(null, 404);
    return c.body(record.value as Uint8Array<ArrayBuffer>, 200, {
      "content-type": "application/octet-stream",
    });
  })
  .put(RECORD, async (c) => write(c, new Uint8Array(await c.req.arrayBuffer())))
  .delete(RECORD, (c) => write(c, null));

async function write(c: Context<Env>, value: Uint8Array | null): Promise<Response> {
  const { storage } = c.env;
  const { access, position } = c.var;
  const held = await storage.get(position);
  const stamp = access.stamp(held?.stamp);
  if (stamp !== undefined) {
    if (value || access.replicated) await storage.put([{ ...position, stamp, value }]);
    else await storage.remove([position]);
  }
  access.wrote(position.id);
  c.header("ringway-stamp", stamp ?? held?.stamp);
  return c.body(null, 204);
}
