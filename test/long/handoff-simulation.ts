// Random changes to a store ring under random faults, with the real router, control plane and origin kit.
import assert from "node:assert/strict";
import type { Sim } from "../support/sim/index.ts";
import { AILMENTS } from "../support/sim/network.ts";
import { QUORUMS, RING_PATH, verifyAll } from "../support/store/admin.ts";
import { type Fleet, simulateFleet } from "../support/store/fleet.ts";
import { History } from "../support/store/history.ts";

const KEYS = Array.from({ length: 24 }, (_, i) => `k${i}`);
const CHANGES = 3;
const SINGLE = { replicas: 1, writes: "primary", reads: "primary" };
const RULES = [
  SINGLE,
  SINGLE,
  QUORUMS,
  QUORUMS,
  { replicas: 2, writes: "all", reads: "primary" },
  { ...SINGLE, replicas: 2, shardsReplicate: true },
];
const CALLS = ["begin", "copy", "pull", "changes", "agree", "prepare", "commit", "abort", "sweep", "enrol"];

export function simulateHandoffs(seed: number) {
  return simulateFleet(seed, async (fleet, sim) => {
    const { clock, dice } = sim;
    const rules = dice.pick(RULES);
    const isCalm = dice.chance(0.25);
    await fleet.create(rules.replicas === 3 ? "abcd" : "abc", rules);
    const routers = ["x", "y", "z"].map((location) => sim.router(location));
    const history = new History(clock.now);
    for (const router of routers) await history.read(router.fetch, "k0");
    for (const key of KEYS) await history.write(routers[0]!.fetch, key, key);
    sim.kv.faults.lagMs = 120_000;
    sim.kv.faults.caches = true;

    const run = { isOver: false, needsRepair: rules.replicas > 1 };
    const clients = [0, 1, 2].map(async (client) => {
      for (let n = 0; !run.isOver; n++) {
        const [{ fetch }, key] = [dice.pick(routers), dice.pick(KEYS)];
        const succeeded = await (dice.chance(0.5)
          ? history.read(fetch, key)
          : history.write(fetch, key, dice.chance(0.25) ? null : `${client}.${n}`));
        await clock.sleep(dice.between(1, succeeded ? 120 : 2_000));
      }
    });
    const faults = isCalm ? undefined : causeFaults(fleet, sim, run);
    for (let change = 0; change < CHANGES; change++) await makeChange(fleet, sim, run, isCalm);
    run.isOver = true;
    await Promise.all([...clients, faults]);

    await fleet.settled();
    if (isCalm) assert.deepEqual(history.errors, []);
    await clock.sleep(31_000);
    // With one copy and an unbroken control plane there is nothing to mend: every old copy has been deleted.
    if (run.needsRepair) await verifyAll(sim.control.client, true);
    const { findings, unreachable } = await verifyAll(sim.control.client);
    assert.deepEqual({ findings, unreachable }, { findings: [], unreachable: [] });
    const fresh = sim.router("fresh");
    sim.kv.heal();
    for (const key of KEYS) assert(await history.read(fresh.fetch, key, true), history.errors.at(-1));
    for (const key of KEYS) await history.read(dice.pick(routers).fetch, key, true);
    assert.deepEqual(history.faults().slice(0, 1), []);
  });
}

async function makeChange(fleet: Fleet, sim: Sim, run: { needsRepair: boolean }, isCalm: boolean) {
  const { clock, dice } = sim;
  const admin = async (method: string, path: string, body?: unknown) => {
    const answer = await clock.until("the control plane answers", async () => {
      const answer = await sim.admin(method, path, body);
      return answer.status < 500 && answer;
    });
    // A change may be refused, but only for the reasons that an operator would expect.
    const expected = [
      "large_move",
      "data_loss",
      "no_handoff",
      "handoff_pending",
      "invalid_request",
      "unsupported",
    ];
    assert(
      answer.status < 300 || answer.status === 404 || expected.includes(answer.body.code),
      JSON.stringify(answer.body),
    );
    return answer.body;
  };
  const { spec, version } = await admin("GET", RING_PATH);
  const backup = dice.chance(0.15) ? await admin("GET", "/v1/backup") : undefined;
  const member = `${RING_PATH}/shards/${dice.pick<{ id: string }>(spec.shards).id}`;
  const newcomer = await fleet.start(dice.pick([..."abcdef"]));
  const pinned = Object.keys((await admin("GET", `${RING_PATH}/pins`)).pins ?? {});
  const resized = spec.replicas === 1 ? QUORUMS : SINGLE;

  await dice.pick([
    () => admin("PUT", `${RING_PATH}/shards/${newcomer.id}`, { url: newcomer.url, weight: 0.5 }),
    () => admin("PUT", `${RING_PATH}/shards/${newcomer.id}`, { url: newcomer.url, weight: 0.05 }),
    () => admin("DELETE", member),
    () => admin("PATCH", member, { weight: dice.pick([0.7, 1.3]) }),
    () => admin("POST", `${member}/demote`),
    () => admin("POST", `${RING_PATH}/rollback`, { version: dice.pick([1, version]) }),
    () => {
      run.needsRepair = true;
      return admin("PUT", `${RING_PATH}?force=true`, { ...spec, ...resized });
    },
    () => admin("PUT", RING_PATH, { ...spec, ...dice.pick([SINGLE, QUORUMS]), replicas: spec.replicas }),
    () => {
      const keys = [...pinned, ...KEYS.filter(() => dice.chance(0.3))];
      const pins = keys.map((key) => [
        key,
        dice.chance(0.3) ? null : dice.pick<{ id: string }>(spec.shards).id,
      ]);
      return admin("PATCH", `${RING_PATH}/pins`, { pins: Object.fromEntries(pins) });
    },
  ])();

  if (dice.chance(0.2)) {
    await clock.sleep(dice.between(0, 1_500));
    await admin("POST", `${RING_PATH}/abort`);
  }
  if (backup && !isCalm) {
    await clock.sleep(dice.between(0, 2_000));
    await admin("POST", "/v1/restore?force=true", backup);
    run.needsRepair = true;
    await clock.sleep(2_000);
  }
  await clock
    .until(
      "the handoff has ended",
      async () => fleet.isIdle(await admin("GET", `${RING_PATH}/status`)),
      600_000,
      200,
    )
    .catch(async (error) => {
      const { handoff, kitErrors, pinMoves } = await admin("GET", `${RING_PATH}/status`);
      throw new Error(`${error.message}: ${JSON.stringify({ handoff, kitErrors, pinMoves })}`);
    });
}

/** A few faults, most of them at a step of the protocol. All have healed when this returns. */
async function causeFaults(fleet: Fleet, sim: Sim, run: { isOver: boolean }) {
  const { clock, dice, control } = sim;
  for (let left = 8; left > 0 && !run.isOver; left--) {
    const shards = Object.values(fleet.shards);
    const [victim, call, hook] = [
      dice.pick(shards),
      dice.pick(CALLS),
      dice.pick(["beforeCall", "afterCall"] as const),
    ];
    for (const shard of shards) shard.diskMs = 20;
    await new Promise<void>((strike) => {
      for (const shard of shards) shard[hook] = (name) => name === call && strike();
      clock.setTimeout(strike, dice.between(100, 1_500));
    });
    const lastsMs = dice.pick([5, 200, 1_500, 1_500, 12_000]);
    const fault = dice.pick(["crash", "crash", "ail", "control", "slow"]);
    if (fault === "control") await control.outage(Math.min(lastsMs, 4_000));
    else if (fault === "crash") victim.kill();
    else if (fault === "ail") victim.host.state = dice.pick(AILMENTS);
    else victim.host.latencyMs = 7_000;
    if (fault !== "control") await clock.sleep(lastsMs);
    if (fault === "crash") victim.start();
    Object.assign(victim.host, { state: "up", latencyMs: 10 });
  }
}
