import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../support/stack.ts";
import { History } from "../../support/store/history.ts";
import type { Cluster } from "./cluster.ts";

export const KEYS = Array.from({ length: 400 }, (_, i) => `k${i}`);
/** Requests for these overlap, which is when linearizability asks more than a fresh read does. */
const HOT_KEYS = KEYS.slice(0, 4);
const CLIENTS = 6;
const THINK_MS = 10;

const pick = <T>(items: readonly T[]) => items[Math.floor(Math.random() * items.length)]!;

/** Stores every key, has clients read, write and delete while `work` runs, and reads every key back. */
export async function underTraffic(cluster: Cluster, work: (history: History) => Promise<void>) {
  const { routers, hooks } = cluster;
  const history = new History(() => performance.now(), { isWitnessed: true });
  hooks.onDelete = (id) => history.witness(id);
  for (const router of routers) await history.read(router, KEYS[0]!);
  for (const key of KEYS) await history.write(pick(routers), key, key);
  history.longestWriteMs = 0;

  let isOver = false;
  const clients = Array.from({ length: CLIENTS }, async (_, client) => {
    for (let n = 0; !isOver; n++) {
      const [router, key, roll] = [pick(routers), pick(pick([KEYS, KEYS, HOT_KEYS])), Math.random()];
      const via = `router ${routers.indexOf(router)}`;
      await (roll < 0.5
        ? history.read(router, key, false, via)
        : history.write(router, key, roll < 0.6 ? null : `${client}.${n}`, via));
      await sleep(THINK_MS);
    }
  });
  try {
    await work(history);
  } finally {
    isOver = true;
    await Promise.all(clients);
  }
  await readBack(cluster, history);
  return history;
}

export async function readBack({ routers }: Cluster, history: History) {
  for (const key of KEYS) {
    await until(`${key} can be read`, () => history.read(routers[0]!, key, true)).catch((error) => {
      throw new Error(`${error.message}: ${history.errors.at(-1)}`);
    });
  }
}
