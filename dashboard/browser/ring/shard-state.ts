// A shard's condition in words. What the operator set is kept apart from what the probes found.
import type { ShardStatus, Status } from "../api.ts";
import type { Tone } from "../parts/notice.tsx";

/** Sampling alone makes smaller differences. */
const OVERLOADED = 1.25;

export interface Words {
  readonly text: string;
  readonly tone: Tone;
}

export function isOverloaded(load: number): boolean {
  return load > OVERLOADED;
}

export function stateOf({ id, down, weight }: ShardStatus, leaving: ReadonlySet<string>): Words {
  if (down) return { text: "Marked down", tone: "warn" };
  if (leaving.has(id)) return { text: "Leaving", tone: "info" };
  return { text: weight === 0 ? "No weight" : "Active", tone: "plain" };
}

export function healthOf({ health }: ShardStatus, { healthChecks }: Status): Words {
  if (health === "up") return { text: "Healthy", tone: "good" };
  if (health === "failing") return { text: "Failing", tone: "bad" };
  return { text: healthChecks ? "Unknown" : "Not checked", tone: "plain" };
}
