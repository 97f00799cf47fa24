// Once the faults have healed: follow the advice in `status`, and check that everything is there.
import { MemoryStorage } from "../../../origin/index.ts";
import { HEALTHY_NETWORK } from "../../support/sim/network.ts";
import { isIdle, RING_PATH } from "../../support/store/admin.ts";
import { abortAll, newestOn } from "./by-hand.ts";
import { apply, verify } from "./calls.ts";
import { KEYS } from "./clients.ts";
import { Failure } from "./failure.ts";
import type { World } from "./world.ts";

/** Twice the longest that a failed batch is put off. */
const PATIENCE_MS = 60_000;
const ADVICE_ROUNDS = 4;

export function checkHistory({ history }: World, when: string) {
  const [first] = history.faults();
  if (first)
    throw new Failure(first.fault, `${first.key}, ${when}\n  ${history.leadingTo(first).join("\n  ")}`);
}

export async function finish(world: World, isCalm: boolean) {
  const { sim, history } = world;
  checkHistory(world, "under traffic");
  world.note("the faults are over");
  await undoMarks(world);
  const hasEnded = await world.settles(PATIENCE_MS);
  if (isCalm && !hasEnded) throw await stuck(world);
  if (isCalm && history.errors.length > 0) throw new Failure("error on a calm run", history.errors[0]!);
  if (!isCalm) await sim.clock.sleep(HEALTHY_NETWORK.lateMs);
  await readBack(world, "before any repair", false);

  if (await followAdvice(world)) await readBack(world, "after following the advice", false);
  await makeAutomatic(world);
  if (!world.hasMoved) await moveSomething(world);
  // With one copy and no fault, there is nothing for a repair to do.
  if (!isCalm || world.settingsTried.some(({ replicas }) => replicas > 1)) await repair(world);
  const verdict = await verify(world, false);
  await readBack(world, "after repair", true);
  if (!verdict || verdict.found + verdict.unreachable.length > 0)
    throw new Failure("verify is not clean", JSON.stringify(verdict ?? "it was refused"));
  if (sim.network.overLimit.size > 0)
    throw new Failure("too many subrequests", `${[...sim.network.overLimit]}`);
}

async function look(world: World) {
  const ring = await world.look();
  if (!ring) throw new Failure("ring is gone", "no call deleted it");
  return ring;
}

/** Drops what waits for the operator, who is not going to do it. */
async function undoMarks(world: World) {
  const { spec, status } = await look(world);
  if (spec.handoff === "manual" && status.handoff?.kind !== "auto") await abortAll(world, status);
  else if (status.handoff?.paused) await world.call("POST", `${RING_PATH}/resume`);
  for (const { key, paused } of status.pinMoves)
    if (paused) await world.call("POST", `${RING_PATH}/pins/${key}/resume`);
  for (const { id, down } of spec.shards)
    if (down) await world.call("PATCH", `${RING_PATH}/shards/${id}`, { down: false });
}

/** Tells whether there was any to follow. An abort comes last, since it would hide a handoff that should have ended. */
async function followAdvice(world: World) {
  for (let round = 0; ; round++) {
    await undoMarks(world);
    const { status } = await look(world);
    if (isIdle(status) && (status.kitErrors.length === 0 || round === ADVICE_ROUNDS)) return round > 0;
    if (round === ADVICE_ROUNDS) throw await stuck(world);
    const advice = JSON.stringify([
      status.handoff?.error,
      status.kitErrors,
      status.addressMoves,
      status.pinMoves,
    ]);
    world.note(`status: ${advice.slice(0, 400)}`);
    if (/restart/i.test(advice)) {
      for (const site of world.sites) {
        site.kill();
        site.start();
      }
    }
    for (const { shard } of status.kitErrors.filter(({ error }) =>
      /give it (its own disk, or )?an empty/.test(error),
    )) {
      const site = world.homeOf(shard);
      site.kill();
      site.disk = new MemoryStorage();
      site.start();
    }
    // A control plane that lost its state cannot tell a disk that was never enrolled from an emptied one. The
    // history is still checked in full, so this consent must lose nothing.
    for (const { shard } of status.kitErrors.filter(({ error }) =>
      /without the ring's ownership/.test(error),
    ))
      if (!world.homeOf(shard).disk.state.has("profile")) await verify(world, true, shard);
    if (/repair/i.test(advice)) await verify(world, true);
    const isHopeless = world.hasMistyped && status.addressMoves?.length > 0;
    if (isHopeless || (round > 0 && /abort/i.test(advice))) await abortAll(world, status);
    await world.sim.clock.sleep(11_000);
    await world.settles(PATIENCE_MS);
  }
}

async function stuck(world: World) {
  const { handoff, pinMoves, addressMoves, kitErrors } = await world.status();
  return new Failure("handoff never ends", JSON.stringify({ handoff, pinMoves, addressMoves, kitErrors }));
}

/** Only an automatic ring can be verified. */
async function makeAutomatic(world: World) {
  const { spec } = await look(world);
  if (spec.handoff === "auto") return;
  await apply(world, spec, { handoff: "auto" });
  await world.settles(PATIENCE_MS);
  await world.publishes();
  await followAdvice(world);
}

/** For a run whose changes were all refused or undone. */
async function moveSomething(world: World) {
  const { id, url } = await world.addSite("z");
  for (const weight of [0.3, 1, 3, 10]) {
    await world.call("PUT", `${RING_PATH}/shards/${id}?force=true`, { url, weight });
    await world.settles(PATIENCE_MS);
    await followAdvice(world);
    if (world.hasMoved) return;
  }
  throw new Failure("nothing moved", "no key ever changed holders");
}

/** A repair keeps a misplaced record that it cannot account for, so those of a move by hand are deleted by hand. */
async function repair(world: World) {
  await verify(world, true);
  for (const { key, hash, shards } of (await look(world)).placements)
    for (const site of world.sites)
      if (site.fences.has(key) && !shards.includes(site.id)) site.disk.remove([{ hash, key, id: "" }]);
}

/** Reads each key through a new router and an old one. Until it is mended, a ring may refuse but not mislead. */
async function readBack(world: World, when: string, isMended: boolean) {
  const { sim, history, clients } = world;
  await world.publishes();
  const { placements } = await look(world);
  const { fetch } = sim.router("new");
  const isWeak = history.guarantee === "eventual";
  const unread = [];
  for (const key of KEYS) {
    if (!(await history.read(fetch, key, isMended || !isWeak, "a new router")))
      unread.push(history.errors.at(-1));
    if (isMended) continue;
    const old = sim.dice.pick(clients.routers);
    await history.read(old.fetch, key, false, old.location);
  }
  // These reads may be old, so the holders' disks must show that nothing is lost.
  if (isWeak && !isMended)
    for (const placement of placements)
      await history.read(async () => fromDisks(world, placement), placement.key, true, "the holders' disks");
  checkHistory(world, when);
  if (isMended && unread.length > 0) throw new Failure("key cannot be read", unread[0]!);
}

function fromDisks(world: World, placement: { key: string; hash: number; shards: string[] }) {
  const record = newestOn(
    placement.shards.map((id) => world.homeOf(id)),
    placement,
  );
  const headers = record && { "ringway-stamp": record.stamp };
  return new Response(record?.value, { status: record?.value ? 200 : 404, headers });
}
