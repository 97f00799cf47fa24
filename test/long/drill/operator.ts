// The calls that are most likely to lose data, none of which names anything to give up.
import { setTimeout as sleep } from "node:timers/promises";
import { RING, STORE, verifyAll } from "../../support/store/admin.ts";
import { type Cluster, withCluster } from "./cluster.ts";
import { faultFigures, none, say } from "./report.ts";
import { readBack, underTraffic } from "./traffic.ts";

/** Time for routers of each age to write to wherever a step has left them pointing. */
const EXPOSURE_MS = 2_000;

export function drillOperator() {
  return withCluster({ members: "abc", spares: "d" }, async (cluster) => {
    const history = await underTraffic(cluster, async () => {
      for (const [name, step] of Object.entries(await dangerousSteps(cluster))) {
        say(name);
        await step();
        await cluster.settled();
        await sleep(EXPOSURE_MS);
      }
    });
    await verifyAll(cluster.client(), true);
    await readBack(cluster, history);
    const { found, unreachable } = await verifyAll(cluster.client());
    say(`${history.requests} requests, of which ${history.errors.length} failed`);
    return [
      ...faultFigures(history, ", with the operator"),
      none("Faults that verify finds after the operator", found + unreachable.length),
    ];
  });
}

async function dangerousSteps({ shards, admin, change, client, status, addHost }: Cluster) {
  const backup = await client().call("GET /v1/backup");
  const specOf = (ids: string) => ({ ...STORE, shards: [...ids].map((id) => shards[id]!.spec) });
  let beforeMove = 0;
  return {
    async "replace a and b by force, while a restarts"() {
      await shards.a!.kill();
      const { status } = await admin("PUT", "?force=true", specOf("cd"));
      await shards.a!.start();
      if (status === 409) await change("PUT", "?force=true", specOf("cd"));
    },
    "restore a backup from before that": () =>
      client().call("POST /v1/restore", { query: { force: true }, body: backup }),
    async "delete the ring, and create it with other shards"() {
      await client().call("DELETE /v1/rings/{ring}", { params: { ring: RING }, query: { force: true } });
      await sleep(EXPOSURE_MS);
      await change("PUT", "?force=true", specOf("acd"));
    },
    async "move c to a copy of its disk, and leave the old host running"() {
      beforeMove = (await status()).version;
      await change("PATCH", "/shards/c", { url: (await addHost("c")).spec.url });
    },
    "roll that back": () => change("POST", "/rollback?force=true", { version: beforeMove }),
  };
}
