import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "../../../client/index.ts";
import { startShard } from "../../support/shards.ts";
import { Dice } from "../../support/sim/random.ts";
import { TOKEN, until } from "../../support/stack.ts";
import { type Figure, none } from "./load.ts";

const KILLS = 15;
const WRITERS = 4;
const params = { ring: "r" };

async function startHost(directory: string) {
  const child = fork(new URL("host.ts", import.meta.url), [join(directory, "state")], {
    // A process group of its own, so that one signal reaches workerd too.
    detached: true,
    env: { ...process.env, TMPDIR: directory },
  });
  const exited = once(child, "exit");
  const [urls] = await Promise.race([once(child, "message"), exited]);
  if (!urls?.adminUrl) throw new Error("the Workers did not start");
  return {
    client: createClient({ url: urls.adminUrl, token: TOKEN }),
    async routedVersion() {
      const response = await fetch(urls.routerUrl, { method: "HEAD" });
      return Number(/version=(\d+)/.exec(response.headers.get("x-route") ?? "")?.[1]);
    },
    async kill() {
      process.kill(-child.pid!, "SIGKILL");
      await exited;
    },
  };
}

export async function killControlPlane(): Promise<Figure[]> {
  const directory = await mkdtemp(join(tmpdir(), "ringway-chaos-"));
  const shard = await startShard("first");
  const dice = new Dice(1);
  const acknowledged = new Map<string, number>();
  const lost = new Set<string>();
  let [pinCount, unpublished] = [0, 0];
  let host = await startHost(directory);
  try {
    await host.client.call("PUT /v1/rings/{ring}", { params, body: { mode: "cache", shards: [shard.spec] } });
    for (let kill = 0; kill < KILLS; kill++) {
      const { client } = host;
      const writers = Array.from({ length: WRITERS }, async () => {
        for (;;) {
          const key = `key-${pinCount++}`;
          const options = { params: { ...params, key }, body: { shard: shard.id } };
          acknowledged.set(key, (await client.call("PUT /v1/rings/{ring}/pins/{key}", options)).version);
        }
      });
      const ended = Promise.allSettled(writers);
      await sleep(dice.between(100, 1_500));
      await host.kill();
      await ended;

      host = await startHost(directory);
      const { pins } = await host.client.call("GET /v1/rings/{ring}/pins", { params });
      for (const key of acknowledged.keys()) if (!Object.hasOwn(pins, key)) lost.add(key);
      const version = Math.max(1, ...acknowledged.values());
      await until("the router has it", async () => (await host.routedVersion()) >= version).catch(
        () => unpublished++,
      );
    }
  } finally {
    await Promise.all([host.kill(), shard.stop()]);
    await rm(directory, { recursive: true });
  }
  return [
    none(
      `workerd is killed ${KILLS} times during writes: acknowledged changes lost`,
      lost.size,
      acknowledged.size,
    ),
    none("The same: restarts after which the router did not get them all", unpublished, KILLS),
  ];
}
