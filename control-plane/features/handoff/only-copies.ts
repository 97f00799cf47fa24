import pLimit from "p-limit";
import { Refused } from "../../../protocol/handoff.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { HASH_SPACE, movesBetween, sharesOf } from "../../../ring/build/moves.ts";
import type { Loss } from "../../core/hooks.ts";
import type { Desk } from "./desk.ts";
import { survives } from "./roles.ts";

const PROBES_MAX = 20;
const PROBE_CONNECTIONS = 5;
const PROBE_TIMEOUT_MS = 2_000;

/** The shards that `target` takes all ownership from, and that do not answer. */
export async function findDeadLeavers(desk: Desk, target: Layout): Promise<string[]> {
  const { layout, failing } = desk.ring;
  const [holding, owning] = [idsWith(layout, "copies"), idsWith(target, "owned")];
  const leavers = layout.spec.shards.filter(({ id }) => holding.has(id) && !owning.has(id));
  const isSuspect = ({ id, down }: (typeof leavers)[number]): boolean =>
    down === true || failing.includes(id) || desk.deadForMs(id) >= 0;
  // A request has few subrequests. A dead shard that is missed here only makes the handoff wait.
  const asked = [...leavers.filter(isSuspect), ...leavers.filter((shard) => !isSuspect(shard))].slice(
    0,
    PROBES_MAX,
  );
  const dead = await pLimit(PROBE_CONNECTIONS).map(asked, (shard) =>
    desk.call(shard, "hello", {}, PROBE_TIMEOUT_MS).then(
      ({ hashing }) =>
        hashing === undefined && !desk.state.fresh.includes(shard.id) && !desk.state.needsSurvey,
      (error) => !(error instanceof Refused),
    ),
  );
  return asked.filter((_, index) => dead[index]).map(({ id }) => id);
}

export function lossesOf(live: Layout, target: Layout, dead: readonly string[]): Loss[] {
  const circumstances = { spec: live.spec, isDead: (id: string): boolean => dead.includes(id) };
  const slots = new Set<number>();
  let hashes = 0;
  for (const { slot, start, end, from } of dead.length > 0 ? movesBetween(live, target) : []) {
    if (survives(from, circumstances)) continue;
    slots.add(slot);
    hashes += end - start + 1;
  }
  const pins = [...live.pins].filter(([key, id]) => dead.includes(id) && target.pins.get(key) !== id);
  if (slots.size + pins.length === 0) return [];
  const lost = [
    ...(slots.size > 0
      ? [`${slots.size} slots (${((100 * hashes) / HASH_SPACE).toFixed(1)}% of the keys)`]
      : []),
    ...(pins.length > 0 ? [`${pins.length} pinned keys`] : []),
  ];
  return dead.map((shard) => ({
    shard,
    detail: `no answer, and no other shard is sure to have the records of ${lost.join(" and ")}`,
  }));
}

function idsWith(layout: Layout, share: "copies" | "owned"): Set<string> {
  const shares = sharesOf(layout)[share];
  const ids = layout.spec.shards.filter((_, index) => shares[index]! > 0).map(({ id }) => id);
  return new Set([...ids, ...layout.pins.values()]);
}
