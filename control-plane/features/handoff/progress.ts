import type * as z from "zod";
import { memoized } from "../../../ring/build/memoized.ts";
import { movesBetween } from "../../../ring/build/moves.ts";
import type { autoProgress } from "../../api/contract/handoff.ts";
import type { RingState } from "../../core/state/ring-state.ts";
import type { Desk } from "./desk.ts";

export function trackProgress({ state, ring }: Desk): void {
  if (!ring.staged) state.progress = undefined;
  else if (state.progress?.staged !== ring.staged.version) {
    state.progress = { staged: ring.staged.version, slotsTotal: slotsLeft(ring), bytes: 0 };
  }
}

export function progressOf(desk: Desk, error: string | undefined): z.infer<typeof autoProgress> {
  const { ring, plane, state, troubles } = desk;
  const { version, at } = ring.staged!;
  const left = slotsLeft(ring);
  const { slotsTotal, bytes } =
    state.progress?.staged === version ? state.progress : { slotsTotal: left, bytes: 0 };
  const slotsDone = Math.max(0, slotsTotal - left);
  const timeLeftMs = slotsDone > 0 ? Math.round(((plane.now() - at) * left) / slotsDone) : null;
  const trouble = [...troubles].find(([id]) => desk.members.has(id));
  return {
    slotsDone,
    slotsTotal,
    bytes,
    timeLeftMs,
    error: trouble ? `shard ${trouble[0]}: ${trouble[1].error}` : error,
  };
}

const slotsLeft = memoized(({ layout, staged }: RingState): number => {
  return new Set(Array.from(movesBetween(layout, staged!.layout), ({ slot }) => slot)).size;
});
