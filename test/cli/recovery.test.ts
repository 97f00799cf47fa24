// A control plane that starts behind KV, and then drives a handoff through shards on the origin kit.
import { EventEmitter, once } from "node:events";
import { serve } from "@hono/node-server";
import { afterAll, expect, test } from "vitest";
import { MemoryStorage, OriginKit } from "../../origin/index.ts";
import { SNAPSHOT_KEY } from "../../protocol/names.ts";
import { shardToken } from "../../ring/digest.ts";
import { snapshotOf } from "../worker/snapshot.ts";
import { STORE, specOf, startSession } from "./session.ts";

const secret = "the secret of this test";
const { stack, cli, json, create } = await startSession({ secret });
const servers = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

const gate = new EventEmitter();
const released = once(gate, "open");

/** Shard c answers nothing until it is released. */
async function kitShard(id: string) {
  const kit = new OriginKit({
    shard: id,
    token: await shardToken(secret, "auto", id),
    storage: new MemoryStorage(),
  });
  const fetch = async (request: Request) => {
    if (id === "c") await released;
    return kit.handle(request, () => new Response());
  };
  const server = serve({ fetch, port: 0, hostname: "127.0.0.1", overrideGlobalObjects: false });
  servers.push(server);
  await once(server, "listening");
  return { id, url: `http://127.0.0.1:${server.address().port}` };
}

test("a foreign snapshot blocks changes until it is adopted", async () => {
  await (await stack.kv()).put(SNAPSHOT_KEY, await snapshotOf({ old: specOf("old") }, 9));
  expect((await cli("apply new -f - -y", { stdin: JSON.stringify(specOf("new")) })).stderr).toContain(
    '"ringway snapshot adopt"',
  );
  expect((await cli("status")).stdout).toContain("Publishing is blocked");
  expect(await cli("snapshot overwrite -y")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/old +deleted/),
  });
  expect((await cli("snapshot adopt", { answer: () => "y" })).code).toBe(0);
  expect((await json("status old")).shards).toHaveLength(3);
});

test("an automatic handoff, of slots or of a pin, is followed to its end", async () => {
  const [a, b, c] = await Promise.all([..."abc"].map(kitShard));
  await create("auto", { ...STORE, handoff: "auto", shards: [a, b] });
  expect((await cli(`shard add auto c ${c.url} -y`)).stdout).toContain("ringway wait auto");
  expect((await cli("status auto")).stdout).toMatch(/adds c; 0 of 1,36\d slots, 0 B/);
  gate.emit("open");
  await json("wait auto");
  expect(await json("status auto")).toMatchObject({ handoff: null, shards: { length: 3 } });

  const { result, version, finishedVersion } = await json("pin set auto acme a -y --wait");
  expect([result, finishedVersion > version]).toEqual(["staged", true]);
  expect((await json("pin list auto")).pins).toEqual({ acme: "a" });
});
