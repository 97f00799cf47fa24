import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../../support/stack.ts";
import { History, type Send } from "../../support/store/history.ts";

export const KEYS = Array.from({ length: 400 }, (_, i) => `k${i}`);
const CLIENTS = 6;
const THINK_MS = 10;

const pick = <T>(items: readonly T[]) => items[Math.floor(Math.random() * items.length)]!;

/** Stores every key, has clients read, write and delete while `work` runs, and reads every key back. */
export async function underTraffic(routers: Send[], work: (history: History) => Promise<void>) {
  const history = new History(() => performance.now());
  for (const router of routers) await history.read(router, KEYS[0]!);
  for (const key of KEYS) await history.write(pick(routers), key, key);
  history.longestWriteMs = 0;

  let isOver = false;
  const clients = Array.from({ length: CLIENTS }, async (_, client) => {
    for (let n = 0; !isOver; n++) {
      const [router, key, roll] = [pick(routers), pick(KEYS), Math.random()];
      await (roll < 0.5
        ? history.read(router, key)
        : history.write(router, key, roll < 0.6 ? null : `${client}.${n}`));
      await sleep(THINK_MS);
    }
  });
  try {
    await work(history);
  } finally {
    isOver = true;
    await Promise.all(clients);
  }
  for (const key of KEYS) await until(`${key} can be read`, () => history.read(routers[0]!, key, true));
  return history;
}
