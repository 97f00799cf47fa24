// A decision is one stored entry, by which the fence reads the keys' states. This writes it into each key afterwards.
import { conflict } from "../../origin/refusal.ts";
import { extentOf, type Move, phaseEntry } from "../entries.ts";
import type { TableShard } from "../shard.ts";

const WAIT_MS = 3_000;

export async function tidy(shard: TableShard): Promise<void> {
  if (!endedMove(shard)) return;
  // A copy that is still running must end first.
  const isDone = await shard.database.withWriters(WAIT_MS, async () => {
    await shard.claim.catchUp();
    const move = endedMove(shard);
    if (!move) return;
    const { nonce } = shard;
    if (move.source === shard.id) await tidySource(shard, move, nonce);
    if (move.receiver === shard.id) await tidyReceiver(shard, move, nonce);
    const cleared = ["move", "copy", "detours"].map((name) => [name, null] as const);
    await shard.state.note(() => (shard.nonce === nonce ? [...cleared, phaseEntry("idle")] : []));
  });
  if (!isDone && endedMove(shard)) throw conflict("busy", `shard ${shard.id} is still ending its last move`);
}

function endedMove(shard: TableShard): Move | undefined {
  return shard.openMove ? undefined : shard.entry("move");
}

async function tidySource(shard: TableShard, move: Move, phase: string): Promise<void> {
  const { keys } = shard.database;
  const leaving = { states: ["leaving"] } as const;
  if (shard.phase === "committed")
    await keys.changeAll(leaving, "guests" in move ? "spare" : "leftover", { phase, shard: move.receiver });
  else await keys.changeAll(leaving, "guests" in move ? "guest" : "held", { phase });
  await keys.forgetChanges();
}

async function tidyReceiver(shard: TableShard, move: Move, phase: string): Promise<void> {
  const { keys } = shard.database;
  if (shard.phase !== "committed")
    return keys.changeAll({ states: ["arriving"] }, "copied", { phase, shard: move.source });
  const { spans, except } = extentOf(move);
  const elsewhere = shard.detours.filter((detour) => shard.scope?.has(detour));
  await keys.changeAll({ states: ["arriving"] }, "held", { phase });
  await keys.changeAll({ states: ["guest"], within: { spans, except } }, "held", { phase });
  // These left once, and the source no longer had them.
  const within = { spans, except: [...except, ...elsewhere.map(({ key }) => key)] };
  await keys.changeAll({ states: ["left"], within }, null, { phase });
  if (elsewhere.length > 0) await keys.change(elsewhere, { from: [], to: "left", adds: true, phase });
}
