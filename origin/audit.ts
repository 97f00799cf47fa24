// A shard's part in `ringway verify`. Each call does a bounded step, and says where to go on.
import { base64 } from "@scure/base";
import {
  type Audit,
  type AuditCursor,
  type ControlCalls,
  type Finding,
  HASH_MAX,
  type Stray,
  type Tenure,
} from "../protocol/handoff.ts";
import type { Participant } from "./participant.ts";
import { reconcileStep } from "./reconcile.ts";
import { conflict } from "./refusal.ts";
import { Scope } from "./scope.ts";
import type { Server } from "./serve.ts";
import { PeerFailure, type Shard } from "./shard.ts";
import { positionOf } from "./storage.ts";
import { sizeOf } from "./summary.ts";

const STEP_RECORDS = 4_096;
const STEP_STRAYS = 32;
const STEP_STRAY_BYTES = 1024 * 1024;
const FINDINGS_MAX = 20;
const NOTHING: Audit = { records: 0, findings: [], found: 0, strays: [] };

type Order = ControlCalls["audit"][0];

export async function audit(shard: Shard, participant: Participant, order: Order): Promise<Audit> {
  const isRecovering = order.stage === "recover";
  if (!isRecovering) shard.checkInService();
  else if (shard.ledger.profile.barred !== "recovering") return NOTHING;
  if (participant.session || shard.ledger.vote)
    throw conflict("in_handoff", `shard ${shard.id} is in a handoff`);
  return order.stage === "strays" ? findStrays(shard, order) : compareWithPeer(shard, order, isRecovering);
}

/** Takes the records that it lacks, or has older. */
export async function deliver(shard: Shard, server: Server, strays: readonly Stray[]): Promise<void> {
  shard.checkInService();
  for (const { value, ...stray } of strays) {
    await server.run(stray, async () => {
      const held = await shard.storage.get(positionOf(stray));
      if (held && held.stamp >= stray.stamp) return;
      await shard.storage.put([{ ...stray, value: value === null ? null : base64.decode(value) }]);
    });
  }
}

async function findStrays(shard: Shard, { repair, cursor }: Order): Promise<Audit> {
  const findings: Finding[] = [];
  const strays: Stray[] = [];
  let [records, bytes] = [0, 0];
  const result = (next?: AuditCursor): Audit => ({ records, ...sample(findings), strays, next });
  for await (const page of new Scope([{ start: 0, end: HASH_MAX }]).pages(shard.storage, cursor)) {
    for (const record of page) {
      records++;
      if (!shard.holds(record)) {
        findings.push({ problem: "misplaced", key: record.key, id: record.id });
        // What a handoff has copied elsewhere, or given up by force, is out of date, and could bring a deleted record back.
        const isLeftover = shard.ledger.tenureOf(record) !== undefined;
        if (repair && isLeftover) await shard.storage.remove([positionOf(record)]);
        else if (repair) {
          strays.push({
            ...positionOf(record),
            stamp: record.stamp,
            value: record.value && base64.encode(record.value),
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

/** In `gather` an owner takes the newest records from the other holders. In `spread` they take them from it. */
async function compareWithPeer(
  shard: Shard,
  { stage, repair, cursor }: Order,
  isRecovering: boolean,
): Promise<Audit> {
  const { id, ledger, storage } = shard;
  const followsOwner = ledger.profile.directory!.policy.writes === "primary";
  const sourcesOf = ({ holders }: Tenure): readonly string[] => {
    if (stage === "spread") return holders.slice(0, 1);
    return isRecovering || (holders[0] === id && !followsOwner) ? holders : [];
  };
  const held = ledger.ranges().filter(({ holders }) => holders.includes(id));
  const peers = [...new Set(held.flatMap(sourcesOf))].filter((peer) => peer !== id).sort();
  const peer = cursor.peer ?? peers[0];
  const following = peers.find((other) => other > peer!);
  let result = NOTHING;
  if (peer !== undefined) {
    const findings: Finding[] = [];
    const spans = held
      .filter((tenure) => sourcesOf(tenure).includes(peer))
      .map(({ start, end }) => ({ start, end }));
    try {
      const step = await reconcileStep(
        {
          storage,
          scope: new Scope(spans, (key) => ledger.pins.has(key)),
          mode: stage === "spread" && (followsOwner || !repair) ? "mirror" : "merge",
          yieldsTies: stage === "spread",
          dryRun: !repair,
          ask: (name, body) => shard.call(peer, name, body),
          found: (problem, { key, id }) => findings.push({ problem, key, id, peer }),
        },
        cursor.after,
      );
      const next = step.next
        ? { peer, after: step.next }
        : following === undefined
          ? undefined
          : { peer: following };
      result = { ...NOTHING, ...sample(findings), next };
    } catch (error) {
      // A shard that has lost its records must hear from every peer before it serves again.
      if (!(error instanceof PeerFailure) || isRecovering) throw error;
      return {
        ...NOTHING,
        unreachable: peer,
        next: following === undefined ? undefined : { peer: following },
      };
    }
  }
  if (isRecovering && repair && !result.next) await ledger.update({ profile: { barred: undefined } });
  return result;
}

function sample(findings: readonly Finding[]): Pick<Audit, "findings" | "found"> {
  return { findings: findings.slice(0, FINDINGS_MAX), found: findings.length };
}
