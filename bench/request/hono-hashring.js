// The router that one would first write: Hono's proxy, the hashring package, and members read from KV.
import HashRing from "hashring";
import { Hono } from "hono";
import { proxy } from "hono/proxy";

let known;
let ring;

export default new Hono().all("*", async (c) => {
  const members = await c.env.RINGWAY_KV.get("members");
  if (members !== known) [known, ring] = [members, new HashRing(JSON.parse(members))];
  return proxy(`${c.env.ORIGIN}/${ring.get(c.req.path)}${c.req.path}`, { raw: c.req.raw });
});
