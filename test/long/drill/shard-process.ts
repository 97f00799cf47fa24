// An example shard in a workerd process of its own, behind a proxy that lets the drill watch and interrupt it.
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { type RunningShard, runShard } from "../../../examples/kv-shard/run.ts";
import { shardToken } from "../../../ring/digest.ts";
import { startShard } from "../../support/shards.ts";
import { RING, SECRET } from "../../support/store/admin.ts";
import { WRITE_HEADER } from "../../support/store/history.ts";
import { relay } from "./relay.ts";

export type ShardProcess = Awaited<ReturnType<typeof createShardProcess>>;
export type Moment = "before" | "after";

export interface Hooks {
  /** The call goes on, or its answer goes back, once this has returned. */
  watch?: (shard: string, call: string, moment: Moment) => Promise<void>;
  /** A client's delete is about to reach a running shard. */
  onDelete?: (writeId: string) => void;
}

/** `data` is the directory that stands for its disk. It runs once `start` has been called. */
export async function createShardProcess(id: string, data: string, hooks: Hooks, main?: URL) {
  const token = await shardToken(SECRET, RING, id);
  let running: RunningShard | undefined;

  const proxy = await startShard(id, async (request, response) => {
    const call = request.headers["ringway-call"] as string | undefined;
    const { method, headers } = request;
    try {
      const body = await buffer(request);
      if (call) await hooks.watch?.(id, call, "before");
      else if (shard.delayMs > 0) await sleep(shard.delayMs);
      const callee = running;
      if (!callee) throw new Error("it is dead");
      if (method === "DELETE" && headers[WRITE_HEADER]) hooks.onDelete?.(`${headers[WRITE_HEADER]}`);
      const answer = await relay(request, body, callee.url);
      if (call) await hooks.watch?.(id, call, "after");
      if (callee !== running) throw new Error("it has died");
      response.writeHead(answer.status, answer.headers).end(answer.body);
    } catch {
      response.destroy();
    }
  });

  const shard = {
    id,
    token,
    data,
    spec: proxy.spec,
    /** Every request that has reached it, by method and path. */
    requests: proxy.requests,
    delayMs: 0,
    async start() {
      running = await runShard({ ring: RING, id, token, port: 0, data, main });
    },
    /** Miniflare ends workerd with SIGKILL. */
    async kill() {
      const victim = running;
      running = undefined;
      await victim?.stop();
    },
    stop: () => Promise.all([shard.kill(), proxy.stop()]),
  };
  return shard;
}
