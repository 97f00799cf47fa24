import type * as z from "zod";
import type { Layout } from "../../ring/build/layout.ts";
import type { Handlers } from "../api/call.ts";
import type { autoProgress, handoffOperations } from "../contract/handoff.ts";
import type { Plane } from "../plane.ts";
import type { Job } from "../scheduler.ts";
import type { RingState } from "../state/ring-state.ts";

export const handoffHandlers: Handlers<keyof typeof handoffOperations> = {};
export const handoffJob: Job = { name: "handing off", dueAt: () => Infinity, run: () => {} };

export function mayPublish(_plane: Plane, _ring: RingState): boolean {
  return true;
}

export function handoffStatus(_plane: Plane, _ring: RingState): z.infer<typeof autoProgress> | undefined {
  return undefined;
}

export async function guardOnlyCopies(
  _plane: Plane,
  _ring: RingState,
  _target: Layout,
  _terms: { force: boolean; dryRun: boolean },
): Promise<void> {}

export function forgetHandoff(_plane: Plane, _ring: string): void {}
