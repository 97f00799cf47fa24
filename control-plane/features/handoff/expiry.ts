// Tombstones expire in daily rounds. A round first has every holder agree, so that no copy of a deleted record is
// left, and deletes only below the floor that the round before has set, so that no late write can bring one back.
import type { AuditCursor } from "../../../protocol/handoff.ts";
import { firstStampAt } from "../../../protocol/stamp.ts";
import type { Context } from "./context.ts";
import { greet } from "./greeting.ts";
import { Superseded } from "./roster.ts";
import type { Expiry, ExpiryStage, Member } from "./state.ts";

export const EXPIRY_CALLS = 2;
const HOUR_MS = 3_600_000;
const ROUND_MS = 24 * HOUR_MS;
const NEXT_STAGE = { gather: "spread", spread: "expire", expire: undefined } as const;

export async function expireSome(context: Context, expiry: Expiry): Promise<void> {
  const { roster } = context;
  const later = { ...expiry, round: undefined, dueAt: roster.now() + HOUR_MS };
  const next = await step(context, expiry).catch((error: unknown) => {
    if (error instanceof Superseded) throw error;
    // The shard's next greeting says what is wrong with it.
    return undefined;
  });
  roster.state.expiry = { ...(next ?? later), expiredBelow: roster.state.expiry?.expiredBelow };
}

/** Undefined if the round must be put off. */
async function step(context: Context, expiry: Expiry): Promise<Expiry | undefined> {
  const { roster } = context;
  const { version, pending } = roster.ring;
  const { floor } = expiry;
  const members = roster.present.sort((a, b) => (a.address.id < b.address.id ? -1 : 1));
  const directoryOf = roster.directories();
  const isSound = ({ address, stage, silence, hasOldKit, told }: Member): boolean =>
    stage.name === "current" && !silence && !hasOldKit && told === directoryOf(address.id);
  if (pending.length > 0 || !members.every(isSound)) return undefined;

  const round =
    expiry.round?.version === version ? expiry.round : { version, stage: "gather" as const, shard: "" };
  const [member, following] = members.filter(({ address }) => address.id >= round.shard);
  if (floor !== undefined && member) {
    const at = await visit(context, member, round.stage, round.at ?? {}, floor);
    const shard = at ? member.address.id : following?.address.id;
    if (shard !== undefined) return { ...expiry, round: { ...round, shard, at } };
    const stage = NEXT_STAGE[round.stage];
    if (stage) return { ...expiry, round: { version, stage, shard: "" } };
  }
  const now = roster.now();
  // No request is in flight for an hour.
  return { dueAt: now + ROUND_MS, floor: [floor ?? "", firstStampAt(now - HOUR_MS)].sort()[1] };
}

async function visit(
  { roster, line }: Context,
  member: Member,
  stage: ExpiryStage,
  cursor: AuditCursor,
  floor: string,
): Promise<AuditCursor | undefined> {
  const { state } = roster;
  if (!member.contact?.isVetted) await greet(roster, line, member);
  if (!member.contact?.isVetted || member.stage.name !== "current")
    throw new Error("the shard is not in service");
  if (stage !== "expire") {
    const { unreachable, next } = await line.call(member, "audit", { stage, repair: true, cursor });
    if (unreachable !== undefined) throw new Error(`shard ${unreachable} did not answer`);
    return next;
  }
  // Stored first: a refill must know of every tombstone that may be gone.
  if (state.expiry && state.expiry.expiredBelow !== floor) {
    state.expiry = { ...state.expiry, expiredBelow: floor };
    roster.save();
  }
  const { next } = await line.call(member, "expire", { below: floor, after: cursor.after });
  return next && { after: next };
}
