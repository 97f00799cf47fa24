// One replica: every kind of change, first in calm and then with a kill in each phase.
import { setTimeout as sleep } from "node:timers/promises";
import { hasher } from "../../../ring/hash/index.ts";
import { until } from "../../support/stack.ts";
import { RING, verifyAll } from "../../support/store/admin.ts";
import { type Cluster, withCluster } from "./cluster.ts";
import { atMost, faultFigures, none, say } from "./report.ts";
import type { Moment } from "./shard-process.ts";
import { KEYS, underTraffic } from "./traffic.ts";

/** The call that marks each phase, at the source and at the target. Only a source cleans up. */
const PHASES = {
  copy: ["pull", "copy"],
  prepare: ["prepare", "prepare"],
  commit: ["commit", "commit"],
  "clean up": ["sweep"],
};
const VICTIMS = ["source", "target", "control plane"] as const;

export function drillResharding() {
  return withCluster({ members: "abc", spares: "d" }, async (cluster) => {
    const calm = { errors: 0, pauseMs: 0, hops: 0 };
    let writers = 0;
    const history = await underTraffic(cluster, async (history) => {
      for (const [name, change] of Object.entries(calmChanges(cluster))) {
        say(name);
        await change();
        await cluster.settled();
        if (name === "grow") calm.hops = await extraHops(cluster);
      }
      Object.assign(calm, { errors: history.errors.length, pauseMs: history.longestWriteMs });
      if (calm.errors > 0) say(`first error: ${history.errors[0]}`);
      writers += await keysWithTwoWriters(cluster);
      await killInEveryPhase(cluster);
    });
    writers += await keysWithTwoWriters(cluster);
    const { found, unreachable } = await verifyAll(cluster.client());
    say(`${history.requests} requests, of which ${history.errors.length} failed`);
    return [
      ...faultFigures(history),
      none("Keys that two shards would serve", writers),
      none("Old copies left behind", found + unreachable.length),
      none("Client errors during handoffs with no crash", calm.errors),
      atMost("Longest write with no crash, ms", Math.round(calm.pauseMs), 249),
      atMost("Extra hops from a router one change behind", calm.hops, 1),
    ];
  });
}

/** The same check must find what a shard loses when it serves keys that it has given up. */
export function drillUnchecked() {
  const main = new URL("unchecked-shard.ts", import.meta.url);
  return withCluster({ members: "abc", spares: "d", main }, async (cluster) => {
    const history = await underTraffic(cluster, async () => {
      await calmChanges(cluster).grow();
      await cluster.settled();
      await sleep(3_000);
    });
    const faults = history.faults().length;
    return [
      {
        name: "Faults with the ownership check switched off",
        value: faults,
        target: "some",
        isMet: faults > 0,
      },
    ];
  });
}

function calmChanges({ change, shards, status }: Cluster) {
  let grown = 0;
  return {
    grow: () => change("PUT", "/shards/d", { url: shards.d!.spec.url }),
    async reweight() {
      grown = (await status()).version;
      await change("PATCH", "/shards/a", { weight: 2 });
    },
    async "shrink, and abort midway"() {
      await change("DELETE", "/shards/a");
      await until("a batch has moved", async () => (await status()).handoff.slotsDone > 0);
      await change("POST", "/abort");
    },
    shrink: () => change("DELETE", "/shards/b"),
    "roll back": () => change("POST", "/rollback?force=true", { version: grown }),
  };
}

async function killInEveryPhase(cluster: Cluster) {
  const { shards, hooks } = cluster;
  const kills = Object.entries(PHASES).flatMap(([phase, calls]) =>
    VICTIMS.flatMap((victim) =>
      (["before", "after"] as const).map((moment) => ({ phase, calls, victim, moment })),
    ),
  );
  for (let isGrowing = true, misses = 0; kills.length > 0; isGrowing = !isGrowing) {
    if (misses++ === 3) throw new Error(`no handoff reached this step: ${JSON.stringify(kills[0])}`);
    let recovery: Promise<void> | undefined;
    hooks.watch = async (id: string, call: string, moment: Moment) => {
      const kill = kills[0];
      const isAtTarget = (id === "d") === isGrowing;
      if (!kill || recovery || moment !== kill.moment) return;
      const strikesTarget = kill.victim === "target";
      // A shrinking d has three targets, and while it cleans up there is no telling which was this batch's.
      const strikesOther = strikesTarget && kill.calls.length === 1;
      if (strikesOther && !isGrowing) return;
      if (isAtTarget !== (strikesTarget && !strikesOther) || call !== kill.calls[Number(isAtTarget)]) return;
      say(`kill the ${kill.victim} ${moment} a call in "${kill.phase}"`);
      kills.shift();
      misses = 0;
      const shard = kill.victim === "control plane" ? undefined : shards[strikesOther ? "d" : id]!;
      const death = shard ? shard.kill() : cluster.killControl();
      recovery = death.then(async () => {
        await (shard ? shard.start() : cluster.status());
        // Time for a batch to get through, so that the handoff is not put off for longer and longer.
        await sleep(500);
        recovery = undefined;
      });
      await death;
    };
    await cluster.change("PATCH", "/shards/d", { weight: isGrowing ? 2.5 : 0.5 });
    await cluster.settled();
    // Old copies may be deleted after the handoff, and verify waits for that. A kill can cut it short.
    if (kills[0]?.phase === "clean up") await verifyAll(cluster.client()).catch(() => {});
    hooks.watch = undefined;
    await recovery;
  }
}

/** The most shards, after the first, that a read through the stalest router reaches. */
async function extraHops({ routers, shards }: Cluster) {
  let most = 0;
  for (let i = 0; i < 40; i++) {
    await (await routers.at(-1)!(`/kv/hop${i}`)).arrayBuffer();
    const reached = Object.values(shards).flatMap(({ requests }) =>
      requests.filter((line) => line === `GET /kv/hop${i}`),
    );
    most = Math.max(most, reached.length - 1);
  }
  return most;
}

/** Asks every shard for every key, as if a router had sent it there. */
async function keysWithTwoWriters({ shards, client }: Cluster) {
  const { version, spec } = await client().call("GET /v1/rings/{ring}", { params: { ring: RING } });
  const hash = hasher("murmur3", spec.seed!);
  let count = 0;
  for (const key of KEYS) {
    const answers = Object.values(shards).map(async ({ id, token, spec }) => {
      const route = `ring="${RING}", version=${version}, hash=${hash(key) >>> 0}, shard="${id}", key="${key}", auto`;
      const response = await fetch(`${spec.url}/kv/${key}`, {
        headers: { "ringway-token": token, "ringway-route": route },
      });
      await response.arrayBuffer();
      return !response.headers.has("ringway-moved");
    });
    if ((await Promise.all(answers)).filter(Boolean).length > 1) count++;
  }
  return count;
}
