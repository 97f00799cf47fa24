// What probes have shown of one shard, and when routers should be told.
import type { Health } from "../../../ring/spec.ts";
import type { Finding, Obstacle } from "./probe.ts";

const HOLD_GROWTH = 4;
const HOLD_MAX_MS = 3_600_000;
const FORGIVEN_AFTER_MS = 2 * HOLD_MAX_MS;

/** Plain JSON. */
export interface Verdict {
  /** The URL and binding that were probed. A shard at another address starts afresh. */
  readonly address: string;
  health: "up" | "failing" | "unknown";
  changedAt: number;
  last?: Finding;
  probedAt: number;
  wasOutOfTurn?: boolean;
  obstacles?: Obstacle[];
  /** Probes in a row that went against `health`. */
  streak: number;
  /** The snapshot says that it is failing. */
  isMarked: boolean;
  markedAt: number;
  /** How often it has been marked, with no long calm in between. */
  marks: number;
}

export function noVerdict(address: string): Verdict {
  return {
    address,
    health: "unknown",
    changedAt: 0,
    probedAt: 0,
    streak: 0,
    isMarked: false,
    markedAt: 0,
    marks: 0,
  };
}

/** True if the obstacle is new, so that the next probe can try a way round it. */
export function learnOf(verdict: Verdict, obstacle: Obstacle): boolean {
  const { obstacles = [] } = verdict;
  if (obstacles.includes(obstacle)) return false;
  verdict.obstacles = [...obstacles, obstacle];
  return true;
}

/** True if the health or the streak changed. */
export function judge(
  verdict: Verdict,
  finding: Finding | Obstacle,
  { fall, rise }: Health,
  now: number,
): boolean {
  const { health, streak } = verdict;
  if (typeof finding === "string") {
    verdict.last = { isGood: true, detail: `a ${finding} answered in its place, which proves nothing` };
    Object.assign(verdict, { health: health === "up" ? "unknown" : health, streak: 0 });
    return health === "up" || streak > 0;
  }
  const shown = finding.isGood ? "up" : "failing";
  verdict.last = finding;
  verdict.streak = shown === health ? 0 : streak + 1;
  const needed = finding.isGood ? (health === "unknown" ? 1 : rise) : fall;
  if (verdict.streak >= needed) Object.assign(verdict, { health: shown, streak: 0, changedAt: now });
  return verdict.health !== health || verdict.streak !== streak;
}

/** How often it will have been marked once its verdict is published. */
function marksAfter({ isMarked, marks, markedAt }: Verdict, now: number): number {
  if (isMarked) return marks;
  return now - markedAt > FORGIVEN_AFTER_MS ? 1 : marks + 1;
}

export function isFlapping(verdict: Verdict, now: number): boolean {
  return marksAfter(verdict, now) > 1;
}

/** A first recovery is published at once. After each further failure a shard must stay up for longer. */
export function mayUnmark(verdict: Verdict, { intervalMs }: Health, now: number): boolean {
  const { health, streak, marks, changedAt } = verdict;
  const holdMs = marks > 1 ? Math.min(HOLD_MAX_MS, intervalMs * HOLD_GROWTH ** (marks - 1)) : 0;
  return health === "up" && streak === 0 && now - changedAt >= holdMs;
}

export function toggleMark(verdict: Verdict, now: number): void {
  verdict.marks = marksAfter(verdict, now);
  verdict.isMarked = !verdict.isMarked;
  verdict.markedAt = now;
}
