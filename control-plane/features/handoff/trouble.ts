// What is wrong with a shard, and which command gets out of it. Each text follows "shard ID: ".
import { holdingsOf } from "./holdings.ts";
import { prospectOf } from "./mending.ts";
import type { Roster } from "./roster.ts";
import type { Member } from "./state.ts";
import { FOREIGN, FORKED } from "./vetting.ts";

export const NEEDS_UPGRADE =
  "it runs an older origin kit, and must be upgraded before its data can be moved or verified";

/** Undefined if the shard is in service, or about to be. */
export function troubleOf(roster: Roster, member: Member): string | undefined {
  const { name, state } = roster;
  const { address, stage, silence, failure, leftAt } = member;
  const { id } = address;
  if (silence && stage.name === "unsurveyed") {
    return (
      `${silence.error}. The control plane must hear what it holds: bring it back, ` +
      `or go on without it with "ringway verify ${name} --repair --abandon ${id}"`
    );
  }
  if (silence) return leftAt === undefined || stage.name === "behind" ? silence.error : undefined;
  // Its records may be that other shard's only copy, so no repair overwrites them.
  if (stage.name === "damaged" && stage.cause === FOREIGN)
    return `it ${FOREIGN}, and serves nothing. Put its own disk back, or give it an empty disk and run "ringway verify ${name} --repair"`;
  if (stage.name === "damaged")
    return `it ${stage.cause}, and serves nothing. ${wayToMend(roster, id, stage.cause)}`;
  if (failure && failure.count > 0) return failure.error;
  const unheard = stage.name === "behind" || stage.name === "mending" ? [...state.members.values()] : [];
  const awaited = unheard.find((other) => other.stage.name === "unsurveyed");
  return awaited && `it waits to be enrolled until shard ${awaited.address.id} has said what it holds`;
}

function wayToMend(roster: Roster, id: string, cause: string): string {
  const repair = `ringway verify ${roster.name} --repair`;
  const { isWhole, away } = prospectOf(roster, id);
  if (cause === FORKED) {
    const way = isWhole ? `refill it with "${repair}"` : `give up the other with "${repair} --abandon ${id}"`;
    return `Start it on the disk to keep, and ${way}`;
  }
  if (isWhole) return `Put its own disk back, or refill it from the other holders with "${repair}"`;
  const others = away.length > 0 ? `, bring back ${away.slice(0, 5).join(", ")}` : "";
  return `No other shard is sure to have its records. Put its own disk back${others}, or give up what it has lost with "${repair} --abandon ${id}"`;
}

export function abortCommand({ name, ring }: Roster): string {
  const hasOnlyPins = ring.pending.every(({ kind }) => kind === "pin");
  return hasOnlyPins ? `"ringway pin abort ${name} KEY"` : `"ringway abort ${name}"`;
}

/** Why a pending change cannot use the shard. */
export function obstacleOf(roster: Roster, member: Member): string | undefined {
  const { address, stage, silence, hasOldKit, setback } = member;
  const trouble = troubleOf(roster, member);
  const abort = abortCommand(roster);
  if (silence && stage.name !== "unsurveyed") {
    const giveUp =
      stage.name === "joining"
        ? ""
        : `, or repeat the change with --abandon ${address.id} to go on without it`;
    return `${silence.error}. Bring it back, or stop with ${abort}${giveUp}`;
  }
  if (trouble !== undefined) return trouble;
  if (hasOldKit) return NEEDS_UPGRADE;
  if (setback && member.hasStrays) {
    return `${setback.error}. Run ${abort} and "ringway verify ${roster.name} --repair", or repeat the change with --abandon ${address.id} to give them up`;
  }
  return setback && `${setback.error}. It is tried again; ${abort} stops that`;
}

/** Undefined unless routers send some of the shard's keys to no holder at all. */
export function whyUnrouted({ name, ring: { layout } }: Roster, id: string): string | undefined {
  const down = new Set(layout.spec.shards.filter((shard) => shard.down).map((shard) => shard.id));
  if (!down.has(id)) return undefined;
  const { groups, pins } = holdingsOf(layout, id);
  const isCutOff =
    groups.some(({ holders }) => holders.every((holder) => down.has(holder))) ||
    pins.some(({ holder }) => holder === id);
  return isCutOff
    ? `it is marked down, and no other holder serves its keys. Run "ringway shard up ${name} ${id}"`
    : undefined;
}
