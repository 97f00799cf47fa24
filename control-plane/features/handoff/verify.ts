// One bounded step of `ringway verify`. The caller keeps the cursor, so a ring of any size fits in requests.
import type * as z from "zod";
import type { AuditCursor, Stray } from "../../../protocol/handoff.ts";
import type { Shard } from "../../../ring/spec.ts";
import type { verification } from "../../api/contract/handoff.ts";
import { messageOf, Problem } from "../../core/problem.ts";
import type { Desk } from "./desk.ts";
import type { Driver } from "./driver.ts";
import { markBehind, toGreet } from "./enrolment.ts";
import { holdersOfKey } from "./holdings.ts";

const STEPS_PER_REQUEST = 12;
const FINDINGS_MAX = 100;
const BUSY_WAIT_MS = 100;

type Verification = z.infer<typeof verification>;
type Cursor = NonNullable<Verification["cursor"]>;
type Stage = Cursor["stage"];

/** Shards that lost their disks are taken back first. Owners gather the newest records before they spread them. */
const REPAIR_STAGES: readonly Stage[] = ["enrol", "recover", "strays", "gather", "spread"];
const CHECK_STAGES: readonly Stage[] = ["strays", "spread"];

export async function verifyStep(
  driver: Driver,
  repair: boolean,
  from: Cursor | undefined,
): Promise<Verification> {
  const { desk } = driver;
  const stages = repair ? REPAIR_STAGES : CHECK_STAGES;
  const result: Verification = {
    records: 0,
    found: 0,
    findings: [],
    unreachable: [],
    cursor: from ?? { stage: stages[0]!, shard: "" },
  };
  for (let steps = 0; result.cursor && steps < STEPS_PER_REQUEST; steps++) {
    const { pending, layout } = desk.ring;
    if (pending.length > 0)
      throw new Problem("handoff_pending", "Verify the ring once its handoff has ended.");
    if (driver.isBusy) {
      await desk.plane.world.sleep(BUSY_WAIT_MS);
      break;
    }
    const { stage, shard: id, at }: Cursor = result.cursor;
    const [shard, following] = layout.spec.shards
      .filter((one) => one.id >= id)
      .sort((a, b) => (a.id < b.id ? -1 : 1));
    const next =
      shard &&
      (await visit(desk, shard, { stage, repair, cursor: shard.id === id ? (at ?? {}) : {} }, result));
    const nextStage: Stage | undefined = stages[stages.indexOf(stage) + 1];
    if (next) result.cursor = { stage, shard: shard.id, at: next };
    else if (following) result.cursor = { stage, shard: following.id };
    else result.cursor = nextStage ? { stage: nextStage, shard: "" } : null;
    // Moving them takes many calls.
    if (repair && stage === "strays" && result.found > 0) break;
  }
  return result;
}

interface Order {
  readonly stage: Stage;
  readonly repair: boolean;
  readonly cursor: AuditCursor;
}

async function visit(
  desk: Desk,
  shard: Shard,
  { stage, repair, cursor }: Order,
  result: Verification,
): Promise<AuditCursor | undefined> {
  try {
    if (stage === "enrol") return await takeBack(desk, shard);
    const audit = await desk.call(shard, "audit", { stage, repair, cursor });
    result.records += audit.records;
    result.found += audit.found;
    result.findings.push(
      ...audit.findings
        .slice(0, FINDINGS_MAX - result.findings.length)
        .map((finding) => ({ shard: shard.id, ...finding })),
    );
    if (audit.unreachable)
      result.unreachable.push({
        shard: audit.unreachable,
        error: `shard ${shard.id} could not compare records with it`,
      });
    if (audit.strays.length > 0) await rehome(desk, shard, audit.strays);
    return audit.next;
  } catch (error) {
    result.unreachable.push({ shard: shard.id, error: messageOf(error) });
    return undefined;
  }
}

async function takeBack(desk: Desk, shard: Shard): Promise<undefined> {
  const { hashing } = await desk.call(shard, "hello", {});
  if (hashing === undefined && !desk.state.fresh.includes(shard.id)) markBehind(desk, shard);
  // It answers, so whatever it is owed need not wait for the next retry.
  if (toGreet(desk).some(({ id }) => id === shard.id)) desk.troubles.delete(shard.id);
  desk.save();
}

/** A stray is deleted only once all of its holders have it. */
async function rehome(desk: Desk, shard: Shard, strays: readonly Stray[]): Promise<void> {
  const byHolder = new Map<string, Stray[]>();
  for (const stray of strays) {
    for (const id of holdersOfKey(desk.ring.layout, stray.key, stray.hash))
      byHolder.set(id, [...(byHolder.get(id) ?? []), stray]);
  }
  for (const [id, share] of byHolder) {
    await desk.call(desk.members.get(id)!, "deliver", { strays: share }).catch((error: unknown) => {
      throw new Error(`its misplaced records could not be moved to shard ${id}: ${messageOf(error)}`);
    });
  }
  await desk.call(shard, "sweep", {
    spans: strays.map(({ hash, key, id }) => ({ start: hash, end: hash, key, id })),
  });
}
