import type { StatusPart } from "../../api/feature.ts";
import { slotsLeft } from "../../core/change/pending.ts";
import { hasAutoHandoff, pendingLayout } from "../../core/state/ring-state.ts";
import type { Driver } from "./driver.ts";
import { isEmptying, whyUnfit } from "./tables.ts";
import { abortCommand, obstacleOf, troubleOf } from "./trouble.ts";

const RIVAL_SHOWN_MS = 600_000;
const EMPTYING_SHOWN_AFTER_MS = 2_000;

export function statusOf(driver: Driver): StatusPart {
  const { roster } = driver.context;
  const { ring, state } = roster;
  const members = [...state.members.values()];
  const obstacles = new Map<string, string>();
  if (ring.pending.length > 0) {
    for (const { waitsFor } of driver.batches) {
      if (waitsFor)
        obstacles.set(waitsFor.shard, `it waits for ${waitsFor.what}; ${abortCommand(roster)} stops that`);
    }
    for (const member of members) {
      const { id } = member.address;
      const obstacle = member.setback || driver.awaited.has(id) ? obstacleOf(roster, member) : undefined;
      if (obstacle !== undefined) obstacles.set(id, obstacle);
      else if (driver.hasArrivedFor(EMPTYING_SHOWN_AFTER_MS) && isEmptying(roster, member))
        obstacles.set(id, "it is archiving its old rows, and sending home the tenants that signed up there");
    }
  }
  const kitErrors = members.flatMap((member) => {
    const error = obstacles.get(member.address.id) ?? troubleOf(roster, member);
    return error === undefined ? [] : { shard: member.address.id, error };
  });
  const [first] = obstacles;
  return {
    ring: { kitErrors },
    handoff: progressOf(driver, first && `shard ${first[0]}: ${first[1]}`),
    warnings: roster.present.flatMap(({ address: { id }, hasOldKit, tables, hadRivalAt = -Infinity }) => [
      ...[tables && whyUnfit(roster, id, tables, ring.layout.spec)].flatMap((unfit) =>
        unfit ? `Shard ${id} ${unfit}.` : [],
      ),
      ...(tables?.warnings ?? []).map((warning) => `Shard ${id}: ${warning}.`),
      ...(hasOldKit && hasAutoHandoff(ring)
        ? [
            `Shard ${id} runs an older origin kit. It serves, but cannot hand off or be verified until it is upgraded.`,
          ]
        : []),
      ...(roster.now() - hadRivalAt < RIVAL_SHOWN_MS
        ? [
            `Two processes have used the storage of shard ${id}. The one that the control plane does not reach answers 503; stop it.`,
          ]
        : []),
    ]),
    addressError: (id) => state.members.get(id)?.setback?.error,
  };
}

function progressOf({ context: { roster } }: Driver, error: string | undefined): StatusPart["handoff"] {
  const { ring, state } = roster;
  const staged = pendingLayout(ring);
  if (!staged || !hasAutoHandoff(ring)) return undefined;
  const left = slotsLeft(ring);
  const { slotsTotal, records, bytes } =
    state.moved?.staged === staged.version ? state.moved : { slotsTotal: left, records: 0, bytes: 0 };
  const slotsDone = Math.max(0, slotsTotal - left);
  const timeLeftMs = slotsDone > 0 ? Math.round(((roster.now() - staged.at) * left) / slotsDone) : null;
  return { slotsDone, slotsTotal, records, bytes, timeLeftMs, error };
}
