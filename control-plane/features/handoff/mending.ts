// Takes a damaged disk back into service, once it has been refilled from the other copies.
import { sendOwnership } from "./chores.ts";
import type { Context } from "./context.ts";
import { holdingsOf } from "./holdings.ts";
import type { Roster } from "./roster.ts";
import type { Member, RefillSource, Stage } from "./state.ts";

/** After so many failures the operator must choose again, since a source may be gone for good. */
const FAILURES_MAX = 6;

type Mending = Extract<Stage, { name: "mending" }>;

interface Prospect {
  readonly sources: readonly RefillSource[];
  /** Every acknowledged write that the shard had is sure to be at one of them. */
  readonly isWhole: boolean;
  /** The other holders that cannot be read now. */
  readonly away: readonly string[];
}

export function prospectOf(roster: Roster, id: string): Prospect {
  const { layout } = roster.ring;
  const { groups, pins } = holdingsOf(layout, id);
  const isSound = (other: string): boolean => {
    const { stage, silence } = roster.state.members.get(other) ?? {};
    return !silence && (stage?.name === "current" || stage?.name === "behind");
  };
  const isCovered = (holders: readonly string[]): boolean => {
    const sound = holders.filter((other) => other !== id && isSound(other)).length;
    if (layout.spec.writes !== "primary") return sound >= holders.length / 2;
    // An owner's last writes may have reached any one of the others.
    return holders[0] === id
      ? layout.spec.shardsReplicate && sound > 0 && sound === holders.length - 1
      : isSound(holders[0] ?? id);
  };
  const others = [...new Set(groups.flatMap(({ holders }) => holders))].filter((other) => other !== id);
  const handedOver = roster.state.decisions
    .filter(({ unacknowledged }) => unacknowledged.includes(id))
    .flatMap((decision) => decision.handedOver.filter(({ to, shard }) => to === id && isSound(shard)));
  return {
    sources: [...others.filter(isSound).map((shard) => ({ shard })), ...handedOver],
    isWhole: groups.every(({ holders }) => isCovered(holders)) && !pins.some(({ holder }) => holder === id),
    away: others.filter((other) => !isSound(other)),
  };
}

/** Call it with a new version of the ring. */
export function beginMending(roster: Roster, member: Member, isAbandoned: boolean): void {
  member.stage = { name: "mending", isAbandoned };
  member.failure = undefined;
  if (roster.ring.layout.spec.writes === "primary") return;
  // The lost disk may have acknowledged a write that is still on its way to another holder. Once enrolled at
  // the new version, that holder takes the write for stale, and gathers a quorum of its own for it.
  for (const { shard } of prospectOf(roster, member.address.id).sources)
    roster.member(shard).stage = { name: "behind" };
}

export function isRefilled({ refill }: Mending): boolean {
  return refill !== undefined && refill.done === refill.sources.length;
}

/** One step, until `isRefilled`. */
export async function mend(context: Context, member: Member, stage: Mending): Promise<void> {
  const { failure } = member;
  const next: Stage =
    failure && failure.count >= FAILURES_MAX
      ? { name: "damaged", cause: `could not be refilled (${failure.error})` }
      : await (stage.refill
          ? refillSome(context, member, stage, stage.refill)
          : renumber(context, member, stage));
  if (member.stage === stage) member.stage = next;
}

async function renumber(context: Context, member: Member, stage: Mending): Promise<Stage> {
  const { sources, isWhole } = prospectOf(context.roster, member.address.id);
  if (!isWhole && !stage.isAbandoned)
    return { name: "damaged", cause: "lacks the other holders to be refilled from" };
  await sendOwnership(context, member, { recovering: true });
  return { ...stage, refill: { sources, done: 0 } };
}

async function refillSome(
  { roster, line }: Context,
  member: Member,
  stage: Mending,
  { sources, done, after }: NonNullable<Mending["refill"]>,
): Promise<Stage> {
  const source = sources[done];
  if (!source) return stage;
  const { next } = await line.call(member, "refill", {
    peer: await line.peerAt(roster.member(source.shard).address, member.address.id),
    spans: source.spans,
    earlier: sources.slice(0, done).map(({ shard }) => shard),
    expiredBelow: roster.state.expiry?.expiredBelow,
    after,
  });
  return { ...stage, refill: { sources, done: next ? done : done + 1, after: next } };
}
