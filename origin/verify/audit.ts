// A shard's part in `ringway verify`. Each call does a bounded step, and says where to go on.
import { base64 } from "@scure/base";
import {
  type AnswerOf,
  type Audit,
  type AuditCursor,
  type BodyOf,
  type Finding,
  HASH_MAX,
  type Stray,
  type Tenure,
} from "../../protocol/handoff.ts";
import { PeerFailure } from "../peers.ts";
import type { RecordShard } from "../record-shard.ts";
import { conflict } from "../refusal.ts";
import { Scope } from "../scope.ts";
import type { Server } from "../serve/server.ts";
import { positionOf, sizeOf } from "../storage.ts";
import type { Participant } from "../transfer/participant.ts";
import { reconcileStep } from "../transfer/reconcile.ts";
import { isLeftover } from "../transfer/sweep.ts";

const STEP_RECORDS = 4_096;
const STEP_STRAYS = 256;
const STEP_STRAY_BYTES = 1024 * 1024;
const FINDINGS_MAX = 20;
const NOTHING: Audit = { records: 0, findings: [], found: 0, strays: [] };

export const EVERYTHING = new Scope([{ start: 0, end: HASH_MAX }]);

export async function audit(
  shard: RecordShard,
  participant: Participant,
  order: BodyOf<"audit">,
): Promise<Audit> {
  shard.requireService();
  if (participant.session || shard.state.vote)
    throw conflict("in_handoff", `shard ${shard.id} is in a handoff`);
  return order.stage === "strays" ? findStrays(shard, participant, order) : compareWithPeer(shard, order);
}

/** Says for each stray whether this shard has one as new, after storing those that come with their values. */
export async function deliver(
  shard: RecordShard,
  server: Server,
  strays: readonly Stray[],
): Promise<AnswerOf<"deliver">> {
  shard.requireService();
  const has: boolean[] = [];
  for (const { value, ...stray } of strays) {
    const isHere = await server.run(stray, async (access) => {
      access.wrote(stray.id);
      const held = await shard.storage.get(positionOf(stray));
      if (held && held.stamp >= stray.stamp) return true;
      if (value === undefined) return false;
      await shard.storage.put([{ ...stray, value: value === null ? null : base64.decode(value) }]);
      return true;
    });
    has.push(isHere);
  }
  return { has };
}

export async function discard(
  shard: RecordShard,
  participant: Participant,
  { positions }: BodyOf<"discard">,
): Promise<void> {
  shard.requireService();
  await shard.storage.remove(positions.filter((position) => !participant.needs(position)));
}

async function findStrays(
  shard: RecordShard,
  participant: Participant,
  order: BodyOf<"audit">,
): Promise<Audit> {
  const findings: Finding[] = [];
  const strays: Stray[] = [];
  let [records, bytes] = [0, 0];
  const result = (next?: AuditCursor): Audit => ({ records, ...sample(findings), strays, next });
  for await (const page of EVERYTHING.pages(shard.storage, order.cursor)) {
    for (const record of page) {
      records++;
      if (!shard.holds(record)) {
        const { key, id, stamp, value } = record;
        findings.push({ problem: "misplaced", key, id });
        if (order.repair && isLeftover(shard, participant, record))
          await shard.storage.remove([positionOf(record)]);
        else if (order.repair) {
          strays.push({
            ...positionOf(record),
            stamp,
            value: order.withValues ? value && base64.encode(value) : undefined,
          });
          bytes += sizeOf(record);
        }
      }
      const isFull = records >= STEP_RECORDS || strays.length >= STEP_STRAYS || bytes >= STEP_STRAY_BYTES;
      if (isFull) return result({ after: positionOf(record) });
    }
  }
  return result();
}

/**
 * In `gather` an owner takes the newest records from the other holders. In `spread` they take them from it.
 * Neither deletes anything: a delete travels as its tombstone.
 */
async function compareWithPeer(
  shard: RecordShard,
  { stage, repair, cursor }: BodyOf<"audit">,
): Promise<Audit> {
  const { id, state, storage, peers } = shard;
  const sourcesOf = ({ holders }: Tenure): readonly string[] => {
    if (stage === "spread") return holders.slice(0, 1);
    return holders[0] === id ? holders : [];
  };
  const held = state.tenures.ranges().filter(({ holders }) => holders.includes(id));
  const sources = [...new Set(held.flatMap(sourcesOf))].filter((source) => source !== id).sort();
  const peer = cursor.peer ?? sources[0];
  if (peer === undefined) return NOTHING;
  const following = sources.find((other) => other > peer);
  const nextPeer = following === undefined ? undefined : { peer: following };
  const findings: Finding[] = [];
  try {
    const step = await reconcileStep(
      {
        storage,
        scope: shard.scopeOf(held.filter((tenure) => sourcesOf(tenure).includes(peer))),
        // A mirror finds every difference, and a dry run makes none.
        mode: repair ? "merge" : "mirror",
        dryRun: !repair,
        yieldsTies: stage === "spread",
        ask: (name, body) => peers.call(peer, name, body),
        found: (problem, { key, id }) => findings.push({ problem, key, id, peer }),
      },
      cursor.after,
    );
    if (step.records > 0) shard.witnesses.noteWrite();
    return { ...NOTHING, ...sample(findings), next: step.next ? { peer, after: step.next } : nextPeer };
  } catch (error) {
    if (error instanceof PeerFailure) return { ...NOTHING, unreachable: peer, next: nextPeer };
    throw error;
  }
}

function sample(findings: readonly Finding[]): Pick<Audit, "findings" | "found"> {
  return { findings: findings.slice(0, FINDINGS_MAX), found: findings.length };
}
