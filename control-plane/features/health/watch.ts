// The health checks of one ring.
import type { Health, Shard, Spec } from "../../../ring/spec.ts";
import type { Plane } from "../../core/plane.ts";
import { canProbe } from "./probe.ts";
import { mayUnmark, noVerdict, type Verdict } from "./verdict.ts";

const RECENT_MIN_MS = 10_000;

export interface StoredWatch {
  readonly verdicts: readonly (readonly [id: string, Verdict])[];
  readonly isSuspect: boolean;
}

export interface Candidate {
  readonly watch: Watch;
  readonly shard: Shard;
  readonly verdict: Verdict;
  readonly isOutOfTurn?: boolean;
}

export class Watch {
  readonly ring: string;
  readonly spec: Spec;
  readonly health: Health;
  /** Of the shards that are probed, by id. */
  readonly verdicts = new Map<string, Verdict>();
  /** Shards on which routers have met errors since their last probe. */
  readonly hurried = new Set<string>();
  isSuspect: boolean;
  /** The ids that the snapshot should mark. */
  marked: readonly string[] = [];
  dueAt = Infinity;

  /** Keeps what is `known` of the shards that are still at the same address. */
  constructor(plane: Plane, ring: string, spec: Spec, known: StoredWatch | undefined) {
    this.ring = ring;
    this.spec = spec;
    this.health = spec.health!;
    this.isSuspect = known?.isSuspect ?? false;
    const earlier = new Map(known?.verdicts);
    for (const shard of spec.shards) {
      if (shard.down || !canProbe(plane, shard)) continue;
      const address = `${shard.url} ${shard.binding ?? ""}`;
      const verdict = earlier.get(shard.id);
      this.verdicts.set(shard.id, verdict?.address === address ? verdict : noVerdict(address));
    }
    this.summarise();
  }

  stored(): StoredWatch {
    return { verdicts: [...this.verdicts], isSuspect: this.isSuspect };
  }

  /** Call it after verdicts change. */
  summarise(): void {
    const marked: string[] = [];
    this.dueAt = Infinity;
    for (const [id, { isMarked, probedAt }] of this.verdicts) {
      if (isMarked) marked.push(id);
      this.dueAt = Math.min(this.dueAt, probedAt + this.health.intervalMs);
    }
    this.marked = marked;
  }

  due(now: number): Candidate[] {
    if (this.dueAt > now) return [];
    return this.spec.shards.flatMap((shard) => {
      const verdict = this.verdicts.get(shard.id);
      return verdict && verdict.probedAt + this.health.intervalMs <= now
        ? [{ watch: this, shard, verdict }]
        : [];
    });
  }

  /** The verdicts whose marks should change, after a run of probes that started at `startedAt`. */
  review(startedAt: number, now: number): Verdict[] {
    const verdicts = [...this.verdicts.values()];
    const wasSuspect = this.isSuspect;
    this.isSuspect = mostFail(verdicts, this.health, startedAt);
    // Only a failure seen since the prober was cleared counts, for an earlier one may have been its own.
    const isTrusted = !wasSuspect && !this.isSuspect;
    return verdicts.filter((verdict) =>
      verdict.isMarked
        ? mayUnmark(verdict, this.health, now)
        : isTrusted && verdict.health === "failing" && verdict.streak === 0 && verdict.probedAt >= startedAt,
    );
  }
}

/** Goes by the probes made in the time that a verdict takes, leaving out shards that are known to be dead. */
function mostFail(verdicts: readonly Verdict[], { intervalMs, fall }: Health, now: number): boolean {
  const since = now - Math.max(RECENT_MIN_MS, intervalMs * Math.max(1, fall - 1));
  const unmarked = verdicts.filter(({ isMarked }) => !isMarked);
  const recent = unmarked.filter(({ probedAt }) => probedAt >= since);
  // In a ring that is probed a part at a time, only the shards whose turn had come are a fair sample.
  const sample =
    recent.length < unmarked.length ? recent.filter(({ wasOutOfTurn }) => !wasOutOfTurn) : recent;
  return sample.filter(({ last }) => !last?.isGood).length > Math.max(1, sample.length / 2);
}
