// One bounded step of `ringway verify`. The caller keeps the cursor, so a ring of any size fits in requests.
import type * as z from "zod";
import type { AuditCursor } from "../../../protocol/handoff.ts";
import type { verification } from "../../api/contract/handoff.ts";
import { changed } from "../../core/change/proposal.ts";
import { describeLosses } from "../../core/change/summary.ts";
import { messageOf, Problem } from "../../core/problem.ts";
import type { Context } from "./context.ts";
import type { Driver } from "./driver.ts";
import { greet } from "./greeting.ts";
import { beginMending, prospectOf } from "./mending.ts";
import { oldCopiesAreSpare } from "./next-action.ts";
import { Superseded } from "./roster.ts";
import type { Member } from "./state.ts";
import { settleStrays } from "./strays.ts";
import { NEEDS_UPGRADE, troubleOf, whyUnrouted } from "./trouble.ts";
import { FOREIGN } from "./vetting.ts";

const STEPS_PER_REQUEST = 10;
const FINDINGS_MAX = 100;
const BUSY_WAIT_MS = 100;

export type Verification = z.infer<typeof verification>;
type Cursor = NonNullable<Verification["cursor"]>;
type Stage = Cursor["stage"];

/** Every disk is looked at before any is refilled from another. Owners gather the newest records, then spread them. */
const REPAIR_STAGES: readonly Stage[] = ["greet", "mend", "disks", "strays", "gather", "spread"];
const CHECK_STAGES: readonly Stage[] = ["greet", "disks", "strays", "spread"];

export interface Order {
  /** Who gives it, for the history. */
  readonly by: string;
  readonly repair: boolean;
  readonly abandon: readonly string[];
  readonly rehome: readonly string[];
}

export async function verifyStep(
  driver: Driver,
  order: Order,
  from: Cursor | undefined,
): Promise<Verification> {
  const { plane, roster } = driver.context;
  const stages = order.repair ? REPAIR_STAGES : CHECK_STAGES;
  const result: Verification = {
    records: 0,
    found: 0,
    findings: [],
    unreachable: [],
    unmended: [],
    cursor: null,
  };
  let cursor: Cursor | undefined = from ?? { stage: "greet", shard: "" };
  if (!from) checkOrder(driver, order);
  for (let steps = 0; cursor && steps < STEPS_PER_REQUEST; steps++) {
    const here: Cursor = cursor;
    const { stage, shard, at } = here;
    const hasNews: boolean = cursor.hasNews || result.found + result.unreachable.length > 0;
    const isPending = roster.ring.pending.length > 0;
    // A damaged disk may be what the handoff waits for, so that much is mended even then.
    if (isPending && (!order.repair || stages.indexOf(stage) > stages.indexOf("disks"))) {
      if (order.repair && hasNews) return { ...result, isPartial: true };
      throw new Problem("handoff_pending", "Verify the ring once its handoff has ended.");
    }
    if (stage !== "greet" && (isPending ? driver.isMending : driver.isUnsettled)) {
      await plane.world.sleep(BUSY_WAIT_MS);
      cursor = { ...cursor, hasNews };
      break;
    }
    const members: Member[] = [...roster.state.members.values()]
      .filter(
        (member) =>
          member.address.id >= shard && (member.leftAt === undefined || member.stage.name === "unsurveyed"),
      )
      .sort((a, b) => (a.address.id < b.address.id ? -1 : 1));
    const [member, following] = members;
    const next: AuditCursor | undefined =
      member &&
      (await visit(driver, member, stage, order, member.address.id === shard ? (at ?? {}) : {}, result));
    const nextStage: Stage | undefined = stages[stages.indexOf(stage) + 1];
    const news: Pick<Cursor, "hasNews"> = {
      hasNews: hasNews || result.found + result.unreachable.length > 0,
    };
    if (member && next) cursor = { stage, shard: member.address.id, at: next, ...news };
    else if (following) cursor = { stage, shard: following.address.id, ...news };
    else cursor = nextStage && { stage: nextStage, shard: "", ...news };
    // Settling them takes many calls.
    if (order.repair && stage === "strays" && result.found + result.unmended.length > 0) break;
  }
  // Each stage meets the same trouble.
  const unreachable = result.unreachable.filter(
    ({ shard }, i, all) => all.findIndex((one) => one.shard === shard) === i,
  );
  return { ...result, unreachable, cursor: cursor ?? null };
}

function checkOrder({ context: { roster } }: Driver, { repair, abandon, rehome }: Order): void {
  const unknown = [...abandon, ...rehome].find((id) => !roster.state.members.has(id));
  if (unknown !== undefined)
    throw new Problem("invalid_request", `Ring "${roster.name}" has no shard "${unknown}".`);
  if (!repair && abandon.length + rehome.length > 0)
    throw new Problem("invalid_request", "abandon and rehome mean nothing without repair.");
}

async function visit(
  driver: Driver,
  member: Member,
  stage: Stage,
  order: Order,
  cursor: AuditCursor,
  result: Verification,
): Promise<AuditCursor | undefined> {
  const { roster, line } = driver.context;
  const shard = member.address.id;
  try {
    if (stage === "greet") {
      await greet(roster, line, member, true);
      // Whatever it is owed need not wait for the next retry.
      if (!member.silence) member.failure = undefined;
    } else if (stage === "mend") startMending(driver, member, order, result);
    else if (stage === "disks") {
      const error =
        troubleOf(roster, member) ?? (member.hasOldKit ? NEEDS_UPGRADE : whyUnrouted(roster, shard));
      if (error !== undefined) result.unreachable.push({ shard, error });
    } else return await audit(driver, member, stage, order, cursor, result);
  } catch (error) {
    if (error instanceof Superseded) throw error;
    result.unreachable.push({ shard, error: messageOf(error) });
  } finally {
    driver.wake();
  }
  return undefined;
}

function startMending(
  { context }: Driver,
  member: Member,
  { abandon, by }: Order,
  result: Verification,
): void {
  const { roster } = context;
  const shard = member.address.id;
  const isAbandoned = abandon.includes(shard);
  if (member.stage.name === "unsurveyed" && isAbandoned && member.silence) {
    const detail = "it does not answer, and may have taken over keys that the control plane does not know of";
    note(context, by, `gave up ${describeLosses([{ shard, detail }])}`);
    Object.assign(member, { stage: { name: "behind" }, oustedAt: roster.nextSequence() });
    roster.state.needsSurvey = true;
  } else if (member.stage.name === "damaged" && !member.silence && !member.hasOldKit) {
    const { isWhole } = prospectOf(roster, shard);
    if ((!isWhole && !isAbandoned) || member.stage.cause === FOREIGN) return;
    const detail = `it ${member.stage.cause}, and goes on without what it has lost`;
    note(
      context,
      by,
      isWhole ? `refill ${shard}` : `refill ${shard}; gave up ${describeLosses([{ shard, detail }])}`,
    );
    beginMending(roster, member, isAbandoned);
  } else return;
  roster.save();
  result.found++;
  result.findings.push({ shard, problem: "disk", key: "", id: "" });
}

/** Makes a version that moves nothing, so that the history says what was done. */
function note({ roster, changes }: Context, by: string, summary: string): void {
  const { ring } = roster;
  changes.make({ ...changed(ring, { ...ring }), summary }, by);
}

async function audit(
  driver: Driver,
  member: Member,
  stage: "strays" | "gather" | "spread",
  order: Order,
  cursor: AuditCursor,
  result: Verification,
): Promise<AuditCursor | undefined> {
  const { roster, line } = driver.context;
  const shard = member.address.id;
  // An earlier stage has said why.
  if (member.hasOldKit) return undefined;
  if (!member.contact?.isVetted && !member.silence) await greet(roster, line, member);
  if (member.silence || member.stage.name !== "current")
    throw new Error(troubleOf(roster, member) ?? "it is not in service");
  // An old copy is not deleted while it may be the last.
  const repair = order.repair && (stage !== "strays" || oldCopiesAreSpare(roster));
  const body = {
    stage,
    repair,
    cursor,
    withValues: order.rehome.includes(shard),
    dropsStrays: order.abandon.includes(shard),
  };
  const answer = await line.call(member, "audit", body).catch(async (error: unknown) => {
    // A shard that is a Durable Object may have been evicted since the last step.
    const { instance } = member;
    if (
      !(await greet(roster, line, member)) ||
      member.instance === instance ||
      member.stage.name !== "current"
    )
      throw error;
    return line.call(member, "audit", body);
  });
  const left = repair ? await settleStrays(driver.context, member, answer.strays, order) : 0;
  if (answer.unmended !== undefined) result.unmended.push({ shard, error: answer.unmended });
  if (stage === "strays" && !member.tables) {
    member.hasStrays = (repair ? left : answer.found) > 0 || (cursor.after && member.hasStrays);
    roster.save();
  } else if (stage === "strays" && answer.unmended === undefined) member.hasStrays = undefined;
  result.records += answer.records;
  result.found += answer.found - left;
  result.findings.push(
    ...answer.findings.slice(0, FINDINGS_MAX - result.findings.length).map((one) => ({ shard, ...one })),
  );
  if (answer.unreachable !== undefined)
    result.unreachable.push({
      shard: answer.unreachable,
      error: `shard ${shard} could not compare records with it`,
    });
  if (order.repair && !repair && answer.found > 0) {
    result.found -= answer.found;
    result.unmended.push({ shard, error: "its misplaced records stay until every shard has a sound disk" });
  } else if (left > 0) {
    const repeat = `ringway verify ${roster.name} --repair`;
    const error =
      "it has misplaced records that their holders lack. They may be the only copy, or may have been deleted since. " +
      `Move them with "${repeat} --rehome ${shard}", or delete them with "${repeat} --abandon ${shard}"`;
    result.unmended.push({ shard, error });
  }
  return answer.next;
}
