// Clients, an operator and every kind of fault at once; then calm, in which everything must converge.
import assert from "node:assert/strict";
import { type Sim, simulate } from "../support/sim/index.ts";
import { HEALTHY_KV } from "../support/sim/kv.ts";
import { AILMENTS, type Host } from "../support/sim/network.ts";
import { Operator, RINGS, SHARD_IDS } from "./operator.ts";
import { ownerIn, Witness } from "./witness.ts";

const STORM_MS = 300_000;
const ISOLATES = 8;
const LOCATIONS = ["ams", "fra", "sin", "sjc"];
const METHODS = ["GET", "GET", "PUT", "DELETE", "POST", "POST", "PATCH"];
const SLOW_WRITE_MS = 40_000;
/** Time for a repair of KV, or for the damping of a shard that flapped, to run its course. */
const CONVERGE_MS = 900_000;

/** Breaks something on purpose, to show that a check notices. */
export interface Sabotage {
  readonly storeMode?: "cache";
  readonly atStart?: (sim: Sim, hosts: Host[]) => void;
  readonly atCalm?: (sim: Sim) => unknown;
}

export function storm(seed: number, sabotage: Sabotage = {}) {
  return simulate(seed, async (sim) => {
    const { clock, dice, control } = sim;
    const witness = new Witness();
    const operator = new Operator(sim);
    const hosts = SHARD_IDS.map((id) =>
      sim.network.serve(id, (request) => witness.arrives(id, request).then(() => new Response(id))),
    );
    const newIsolate = () => ({
      router: sim.router(dice.pick(LOCATIONS)),
      versions: new Map<string, number>(),
    });
    const isolates = Array.from({ length: ISOLATES }, newIsolate);
    const statuses: Record<number, number> = {};

    async function send(
      { router, versions }: (typeof isolates)[0],
      ring: string,
      key: string,
      method: string,
    ) {
      const body = method === "GET" ? "" : `${method} ${dice.fraction()}`;
      const headers = new Headers({ "x-request": witness.leaves(key, body, versions) });
      if (body && dice.chance(0.5)) headers.set("content-length", String(body.length));
      const response = await router.fetch(`/${ring}/${key}`, { method, headers, body: body || undefined });
      statuses[response.status] = (statuses[response.status] ?? 0) + 1;
      return response.text();
    }

    const stormEnd = clock.now() + STORM_MS;
    async function keepDoing(everyMs: number, act: () => unknown) {
      while (clock.now() < stormEnd) {
        await act();
        await clock.sleep(dice.between(0, 2 * everyMs));
      }
    }
    const client = () =>
      keepDoing(2_000, () =>
        send(dice.pick(isolates), dice.pick(RINGS), `k${dice.between(0, 999)}`, dice.pick(METHODS)),
      );

    sabotage.atStart?.(sim, hosts);
    await Promise.all([
      ...[1, 2, 3].map(client),
      keepDoing(30_000, () => upsetKv(sim)),
      keepDoing(12_000, () => upsetControl(sim)),
      keepDoing(5_000, () => {
        dice.pick(hosts).state = dice.chance(0.3) ? dice.pick(AILMENTS) : "up";
      }),
      keepDoing(40_000, () => isolates.splice(dice.between(0, ISOLATES - 1), 1, newIsolate())),
      (async () => {
        await operator.create("cache", "cache");
        await operator.create("store", sabotage.storeMode ?? "store");
        await keepDoing(8_000, () => operator.changeSomething());
      })(),
    ]);
    witness.judge(operator.tables.store, operator.loneVersions);

    sim.kv.heal();
    Object.assign(control, { crashAtStep: Infinity, alarmLateMs: 0 });
    for (const host of hosts) host.state = "up";
    await operator.clearDownMarks();
    await operator.checkNothingIsLost();
    await clock.sleep(SLOW_WRITE_MS);
    await sabotage.atCalm?.(sim);

    // No admin call is made from here on, so the control plane must get there by its alarm alone.
    async function hasConverged() {
      for (const isolate of [...isolates, newIsolate()]) {
        for (const ring of RINGS) {
          const table = [...operator.tables[ring].values()].at(-1)!;
          for (const key of [`c${dice.between(0, 999)}`, `d${dice.between(0, 999)}`]) {
            if ((await send(isolate, ring, key, "GET")) !== ownerIn(table, key)) return false;
          }
          if (isolate.versions.get(ring) !== table.version) return false;
        }
      }
      return true;
    }
    await clock
      .until("every router converges", hasConverged, CONVERGE_MS, 20_000)
      .finally(() => witness.judge(operator.tables.store, operator.loneVersions));
    const gaps = sim.kv.attempts.slice(1).map((at, i) => at - sim.kv.attempts[i]!);
    assert.ok(Math.min(...gaps) >= 1_000, "KV was written twice in a second");

    const versions = operator.tables.cache.size + operator.tables.store.size;
    const convergedMs = clock.now() - stormEnd;
    return { ...witness.counts, statuses, versions, starts: control.starts, convergedMs };
  });
}

function upsetKv({ kv, dice }: Sim) {
  const sometimes = (most: number) => (dice.chance(0.35) ? dice.fraction() * most : 0);
  kv.faults = {
    lagMs: sometimes(120_000),
    caches: dice.chance(0.5),
    readMs: HEALTHY_KV.readMs + 2 * Math.round(sometimes(4_000)),
    writeMs: HEALTHY_KV.writeMs + Math.round(sometimes(SLOW_WRITE_MS - HEALTHY_KV.writeMs)),
    writesLeft: dice.chance(0.15) ? dice.between(0, 2) : Infinity,
    readThrows: sometimes(0.8),
    readsNothing: sometimes(0.5),
    readsOlder: sometimes(1),
    readsDamaged: sometimes(0.8),
    writeRefused: sometimes(1),
    writeUnconfirmed: sometimes(1),
  };
}

async function upsetControl({ control, dice }: Sim) {
  control.alarmLateMs = dice.chance(0.1) ? dice.between(0, 60_000) : 0;
  if (dice.chance(0.1)) await control.outage(dice.between(0, 30_000));
  else if (dice.chance(0.3)) control.crash();
  else control.crashAtStep = control.steps + dice.between(1, 12);
}
