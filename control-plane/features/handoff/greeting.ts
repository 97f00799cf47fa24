// Asks a shard how it stands, and takes note.

import { isCallLimit } from "../../../protocol/gateway.ts";
import { type Greeting, PROTOCOL } from "../../../protocol/handoff.ts";
import { furthest } from "../../../protocol/progress.ts";
import { messageOf } from "../../core/problem.ts";
import { isHolder } from "./holdings.ts";
import type { Line } from "./line.ts";
import { type Roster, Superseded } from "./roster.ts";
import { failedAgain, type Member } from "./state.ts";
import { takeIdBlock, whyUnfit } from "./tables.ts";
import { damageIn, holdsItsShare, stageAfter } from "./vetting.ts";

const RETRY_MS_MAX = 5_000;
const RETRY_DEPARTED_MS_MAX = 60_000;

export interface Heard {
  readonly greeting: Greeting;
  readonly damage: string | undefined;
}

/** Undefined if the shard does not answer. It changes no stage, so a survey can weigh the answers first. */
export async function hear(
  roster: Roster,
  line: Line,
  member: Member,
  tenures: boolean,
): Promise<Heard | undefined> {
  const { state } = roster;
  const { address, progress } = member;
  const expected = { ring: roster.name, shard: address.id, hashing: await roster.hashing(), progress };
  let greeting: Greeting;
  try {
    greeting = await line.hello(address, { claims: true, tenures });
  } catch (error) {
    if (error instanceof Superseded || isCallLimit(error)) throw error;
    if (member.address === address)
      noteSilence(roster, member, `${address.url} does not answer (${messageOf(error)})`);
    return undefined;
  }
  if (member.address !== address) return undefined;

  const damage = damageIn(greeting, expected);
  state.sequence = Math.max(state.sequence, greeting.sequence);
  member.silence = undefined;
  member.greetedAt = roster.now();
  member.hasOldKit = (greeting.protocol ?? 1) < PROTOCOL;
  member.tables = greeting.tables;
  // A shard may take a new id block while it serves.
  if (
    member.tables &&
    member.stage.name === "current" &&
    !whyUnfit(roster, address.id, member.tables, roster.ring.layout.spec)
  )
    takeIdBlock(roster, address.id, member.tables);
  if (greeting.isConfirmed === false) member.told = undefined;
  if (greeting.hadRival) member.hadRivalAt = roster.now();
  if (damage === undefined) member.progress = furthest(member.progress, greeting.progress);
  for (const [id, witnessed] of greeting.hashing === expected.hashing ? (greeting.witnessed ?? []) : []) {
    const other = state.members.get(id);
    if (other && other.stage.name !== "joining") other.progress = furthest(other.progress, witnessed);
  }
  return { greeting, damage };
}

/** From here on calls go to the instance that has answered, and the member's stage follows from its disk. */
export function accept(roster: Roster, member: Member, { greeting, damage }: Heard): void {
  const { barred, instance, peers } = greeting;
  const isNewInstance = instance !== member.instance;
  member.instance = instance;
  member.contact = {
    isVetted: true,
    isHalted: barred !== undefined,
    peers: new Set(peers.map(({ id }) => id)),
  };
  if (roster.state.releasedAt !== undefined) return;
  const holds =
    damage !== undefined || barred !== undefined ? isHolder(roster.ring.layout, member.address.id) : true;
  member.stage = stageAfter(member.stage, { damage, barred, isHolder: holds, isNewInstance });
  if (member.stage.name === "damaged") roster.state.eventfulAt = roster.now();
}

/** False if the shard does not answer. With `isThorough`, its ownership is compared with the table too. */
export async function greet(
  roster: Roster,
  line: Line,
  member: Member,
  isThorough = false,
): Promise<boolean> {
  const { state } = roster;
  const { id } = member.address;
  const { layout } = roster.ring;
  const batches = [...state.open, ...state.decisions].map(({ batch }) => batch);
  const isFirst = member.contact === undefined;
  // With no progress on record, its ownership is all that can show a disk to be old.
  const isAtRest = batches.length === 0 && member.stage.name === "current" && !state.needsSurvey;
  const checksShare = isAtRest && (isThorough || (member.progress === undefined && !member.hasOldKit));
  const heard = await hear(roster, line, member, checksShare);
  if (!heard) return false;

  const { vote, version = 0, movedTo, tenures } = heard.greeting;
  const knowsMore =
    (isFirst && version > roster.versionAtStart) ||
    (movedTo !== undefined && !member.isRetiring) ||
    (isFirst && vote && member.stage.name === "current" && !batches.includes(vote.id));
  const lacksShare = tenures && layout === roster.ring.layout && !holdsItsShare(layout, id, tenures);
  const isInDoubt =
    member.stage.name === "unsurveyed" || (heard.damage === undefined && (knowsMore || lacksShare));
  if (isInDoubt && state.releasedAt === undefined) state.needsSurvey = true;
  else accept(roster, member, heard);
  return true;
}

function noteSilence(roster: Roster, member: Member, error: string): void {
  const now = roster.now();
  const { silence, leftAt } = member;
  const waitMsMax = leftAt === undefined ? RETRY_MS_MAX : RETRY_DEPARTED_MS_MAX;
  member.silence = { ...failedAgain(silence, error, now, waitMsMax), since: silence?.since ?? now };
  if (member.contact) member.contact.isVetted = false;
  if (leftAt === undefined) roster.state.eventfulAt = now;
}
