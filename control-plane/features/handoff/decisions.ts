// The second phase: a decision is repeated until it is acknowledged, and only then is a copy deleted.
import type { Position } from "../../../protocol/handoff.ts";
import type { Shard } from "../../../ring/spec.ts";
import { type Desk, without } from "./desk.ts";
import type { Decision, Sweep } from "./state.ts";

/** Where each sweep has got to. After a restart it begins again. */
const cursors = new WeakMap<Sweep, Position>();

/** The shards that have yet to hear a decision, or to clean up after one. */
export function owing({ state }: Desk): Shard[] {
  return state.decisions.flatMap((decision) => [
    ...decision.unacknowledged,
    ...dueSweeps(decision).map(({ shard }) => shard),
  ]);
}

export async function announce(
  desk: Desk,
  decision: Decision,
  mayCall: (id: string) => boolean,
): Promise<void> {
  const { batch, commit, receivers } = decision;
  const shards = decision.unacknowledged.filter(({ id }) => mayCall(id));
  for (const isFirst of [true, false]) {
    const wave = shards
      .filter(({ id }) => receivers.includes(id) === isFirst)
      .slice(0, Math.max(0, desk.calls));
    await desk.withEach(wave, async (shard) => {
      await (commit
        ? desk.call(shard, "commit", { batch, ...commit })
        : desk.call(shard, "abort", { batch }));
      decision.unacknowledged = without(decision.unacknowledged, shard.id);
    });
  }
}

export async function settle(desk: Desk): Promise<void> {
  const { state } = desk;
  for (const decision of state.decisions) await announce(desk, decision, (id) => desk.mayCall(id));
  for (const decision of state.decisions) {
    const due = dueSweeps(decision).filter(({ shard }) => desk.mayCall(shard.id));
    await desk.withEach(
      due.slice(0, Math.max(0, desk.calls)).map(({ shard }) => shard),
      async (shard) => {
        const sweep = due.find((one) => one.shard === shard)!;
        const { next } = await desk.call(shard, "sweep", { spans: sweep.spans, after: cursors.get(sweep) });
        if (next) cursors.set(sweep, next);
        else decision.sweeps = decision.sweeps.filter((one) => one !== sweep);
      },
    );
  }
  state.decisions = state.decisions.filter(
    ({ unacknowledged, sweeps }) => unacknowledged.length + sweeps.length > 0,
  );
}

function dueSweeps({ commit, unacknowledged, sweeps }: Decision): Sweep[] {
  if (commit) return unacknowledged.length === 0 ? sweeps : [];
  return sweeps.filter(({ shard }) => !unacknowledged.some(({ id }) => id === shard.id));
}
