// A manual ring, and the move that docs/api.md describes: copy, pause, fence, copy, commit.
import type { StoredRecord } from "../../../origin/index.ts";
import { isIdle, RING_PATH } from "../../support/store/admin.ts";
import { type Action, apply } from "./calls.ts";
import { KEYS } from "./clients.ts";
import { SLOW_DISK_MS } from "./faults.ts";
import type { Site } from "./site.ts";
import type { Ring, World } from "./world.ts";

interface Move {
  readonly key: string;
  readonly hash: number;
  readonly from: Site[];
  readonly to: Site[];
}

export const MANUAL_ACTIONS: Record<string, Action> = {
  switchMode(world, { spec }) {
    world.expectSettings("manual");
    return apply(world, spec, { handoff: spec.handoff === "auto" ? "manual" : "auto" });
  },

  async moveByHand(world, ring) {
    if (ring.spec.handoff === "auto") await MANUAL_ACTIONS.switchMode!(world, ring);
    else await abortAll(world, ring.status);
    await world.settles(5_000);
    const manual = await world.look();
    if (manual?.spec.handoff === "manual" && isIdle(manual.status)) await move(world, manual);
  },
};

export async function abortAll(world: World, { handoff, pinMoves, addressMoves = [] }: Ring["status"]) {
  if (handoff || addressMoves.length > 0) await world.call("POST", `${RING_PATH}/abort`);
  for (const { key } of pinMoves) await world.call("POST", `${RING_PATH}/pins/${key}/abort`);
}

/** The newest record of the key on these disks. */
export function newestOn(sites: readonly Site[], { key, hash }: { key: string; hash: number }) {
  const records = sites.flatMap(({ disk }) => disk.get({ hash, key, id: "" }) ?? []);
  return records.reduce<StoredRecord | undefined>(
    (best, each) => (best && best.stamp >= each.stamp ? best : each),
    undefined,
  );
}

async function move(world: World, ring: Ring) {
  const staged = await stage(world, ring);
  if (!staged) return;
  const { path, moves } = staged;
  const copy = (move: Move, to: Site[]) => {
    const record = newestOn(ring.spec.writes === "primary" ? move.from.slice(0, 1) : move.from, move);
    for (const { disk } of to) {
      disk.remove([{ hash: move.hash, key: move.key, id: "" }]);
      if (record) disk.put([record]);
    }
  };
  const fence = (version: number) => {
    for (const { key, from, to } of moves) for (const site of [...from, ...to]) site.fences.set(key, version);
  };

  for (const move of moves)
    copy(
      move,
      move.to.filter((site) => !move.from.includes(site)),
    );
  await world.call("POST", `${path}/pause`);
  fence(Infinity);
  world.note(`fence and copy [${moves.map(({ key }) => key)}]`);
  // Long enough for a write that was past the fence, which makes two calls to the disk.
  await world.sim.clock.sleep(5 * SLOW_DISK_MS);
  for (const move of moves) copy(move, move.to);
  const { status } = await world.call("POST", `${path}/commit?fenced=true&force=true`);
  if (status !== 200) await world.call("POST", `${path}/abort`);
  fence((await world.status()).version);
}

async function stage(world: World, { ids, placements }: Ring) {
  const { dice } = world.sim;
  const sitesOf = (ids: string[]) => ids.map((id) => world.homeOf(id));
  if (dice.chance(0.25)) {
    const [key, shard] = [dice.pick(KEYS), dice.pick(ids)];
    const path = `${RING_PATH}/pins/${key}`;
    const { hash, shards } = placements.find((each) => each.key === key)!;
    if ((await world.call("PUT", path, { shard })).status !== 202) return undefined;
    return { path, moves: [{ key, hash, from: sitesOf(shards), to: sitesOf([shard]) }] };
  }

  const member = `${RING_PATH}/shards/${dice.pick(ids)}?force=true`;
  const { status } = await dice.pick([
    () => world.call("DELETE", member),
    () => world.call("PATCH", member, { weight: dice.pick([0.4, 2]) }),
    async () => {
      const { id, url } = await world.addSite(`m${world.sites.length}`);
      return world.call("PUT", `${RING_PATH}/shards/${id}?force=true`, { url });
    },
  ])();
  if (status !== 202) return undefined;
  const ranges = [];
  for (let start = 0; start !== null; ) {
    const page = (await world.ask("GET", `${RING_PATH}/moves?start=${start}`)).body;
    ranges.push(...page.moves);
    start = page.next;
  }
  const moves = placements.flatMap(({ key, hash, pinned }) => {
    const range = ranges.find(({ start, end }) => start <= hash && hash <= end);
    return range && !pinned ? [{ key, hash, from: sitesOf(range.from), to: sitesOf(range.to) }] : [];
  });
  return { path: RING_PATH, moves };
}
