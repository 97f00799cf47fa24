import type * as z from "zod";
import { memoized } from "../../../ring/build/memoized.ts";
import { movesBetween } from "../../../ring/build/moves.ts";
import type { autoProgress } from "../../api/contract/handoff.ts";
import { pendingLayout, type RingState } from "../../core/state/ring-state.ts";
import type { Desk } from "./desk.ts";

export function trackProgress({ state, ring }: Desk): void {
  const staged = pendingLayout(ring);
  if (!staged) state.progress = undefined;
  else if (state.progress?.staged !== staged.version) {
    state.progress = { staged: staged.version, slotsTotal: slotsLeft(ring), bytes: 0 };
  }
}

export function progressOf(desk: Desk, error: string | undefined): z.infer<typeof autoProgress> {
  const { ring, plane, state, troubles } = desk;
  const { version, at } = pendingLayout(ring)!;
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

const slotsLeft = memoized((ring: RingState): number => {
  return new Set(Array.from(movesBetween(ring.layout, pendingLayout(ring)!.layout), ({ slot }) => slot)).size;
});
