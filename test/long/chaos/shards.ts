import { setTimeout as sleep } from "node:timers/promises";
import { hasher } from "../../../ring/hash/index.ts";
import { buildRing } from "../../../ring/index.ts";

import { slotCount } from "../../../ring/table.ts";
import { until } from "../../support/stack.ts";
import { answerOk, type Figure, none, sendAll, underLoad, withFleet } from "./load.ts";

const KEYS = 2_000;
const FAULT_MS = 10_000;

export function killAndHang(): Promise<Figure[]> {
  return withFleet(10, async (stack, shards) => {
    const spec = {
      mode: "cache" as const,
      seed: 1,
      timeoutMs: 2_000,
      shards: shards.map(({ spec }) => spec),
    };
    const ring = buildRing(spec);
    await stack.admin("PUT", "/v1/rings/r", spec);
    await stack.routed("r", "/");

    const [killed, hanging] = [shards[3]!, shards[7]!];
    const away = new Set<string>();
    const everAway = new Set<string>();
    let failed = 0;
    const requests = await underLoad(
      stack.routerUrl,
      (count) => ({ path: `/key-${count % KEYS}` }),
      (path, shard) => {
        if (shard === undefined) failed++;
        else if (shard === ring.owner(path).id) away.delete(path);
        else for (const keys of [away, everAway]) keys.add(path);
      },
      async () => {
        await sleep(2_000);
        await killed.stop();
        hanging.handler = () => {};
        await sleep(FAULT_MS);
        await killed.restart();
        hanging.handler = answerOk;
        await until("every key is back on its shard", () => away.size === 0, 60_000).catch(() => {});
      },
    );
    const others = [...everAway].filter((key) => ![killed.id, hanging.id].includes(ring.owner(key).id));
    return [
      none("One of 10 shards is killed, another hangs, both return: failed GETs", failed, requests),
      none("The same: keys that moved and were neither shard's", others.length, everAway.size),
      none("The same: moved keys that did not come back", away.size, everAway.size),
    ];
  });
}

/** One key for each slot, so that the figure has no sampling error. */
export function loadSurvivors(size: number): Promise<Figure> {
  return withFleet(size, async (stack, shards) => {
    const spec = { mode: "cache" as const, seed: size, shards: shards.map(({ spec }) => spec) };
    await stack.admin("PUT", "/v1/rings/r", spec);
    await stack.routed("r", "/");
    const ring = buildRing(spec);
    const hash = hasher(ring.spec.hash, ring.spec.seed);
    const bySlot = new Map<number, { path: string }>();
    for (let i = 0; bySlot.size < slotCount(ring.table); i++) {
      bySlot.set(hash(`/key-${i}`) >>> (32 - ring.table.slotBits), { path: `/key-${i}` });
    }

    await shards[0]!.stop();
    const served = new Map<string | undefined, number>();
    await sendAll(stack.routerUrl, bySlot.values(), (_, shard) =>
      served.set(shard, (served.get(shard) ?? 0) + 1),
    );
    const peak = Math.max(...served.values()) / (bySlot.size / (size - 1));
    return {
      what: `Busiest survivor over its fair share, one of ${size} shards down`,
      measured: peak.toFixed(3),
      target: "At most 1.05",
      isMet: peak <= 1.05 && !served.has(undefined),
    };
  });
}
