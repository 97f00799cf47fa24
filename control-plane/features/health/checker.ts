// Probes the shards of every ring, a limited number to an alarm, and hands verdicts to the publisher.
import { dequal } from "dequal/lite";
import pLimit from "p-limit";
import type { Plane } from "../../core/plane.ts";
import type { CallBudget } from "../../core/scheduler.ts";
import type { RingState } from "../../core/state/ring-state.ts";
import { AWAKE_MS } from "../../core/time.ts";
import { afterWrite, mayWrite } from "./allowance.ts";
import { probe } from "./probe.ts";
import { isFlapping, judge, learnOf, toggleMark } from "./verdict.ts";
import { type Candidate, type StoredWatch, Watch } from "./watch.ts";

const STATE_KEY = "health";
/** After this no further probe starts, so that slow shards do not hold up the alarm's other jobs. */
const RUN_MAX_MS = 5_000;

interface StoredChecker {
  readonly watches: readonly (readonly [ring: string, StoredWatch])[];
  readonly spentUntil: number;
}

export class Checker {
  readonly #plane: Plane;
  readonly #watches = new Map<string, Watch>();
  #spentUntil: number;
  #ranAt = 0;
  #storedAt = 0;
  #hasUnstoredStreaks = false;

  constructor(plane: Plane) {
    const stored = plane.blobs.getJson<StoredChecker>(STATE_KEY);
    this.#plane = plane;
    this.#spentUntil = stored?.spentUntil ?? 0;
    for (const [name, known] of stored?.watches ?? []) {
      const spec = plane.rings.get(name)?.layout.spec;
      if (spec?.health) this.#watches.set(name, new Watch(plane, name, spec, known));
    }
  }

  /** In step with the ring as it is now. */
  watchOf(name: string): Watch | undefined {
    const spec = this.#plane.rings.get(name)?.layout.spec;
    const watch = this.#watches.get(name);
    if (!spec?.health) this.#watches.delete(name);
    else if (watch?.spec !== spec)
      this.#watches.set(name, new Watch(this.#plane, name, spec, watch?.stored()));
    return this.#watches.get(name);
  }

  dueAt(): number {
    const dueAt = Math.min(...this.#all().map((watch) => watch.dueAt));
    return Math.max(dueAt, this.#ranAt + this.#plane.settings.probeGapMs);
  }

  /** The rings whose marks are not those of their verdicts. */
  outOfStep(): RingState[] {
    return this.#plane.rings
      .all()
      .filter(({ name, failing }) => !dequal(failing, this.watchOf(name)?.marked ?? []));
  }

  publishMarks(): void {
    this.#plane.transaction(() => {
      for (const ring of this.outOfStep())
        this.#plane.rings.markFailing(ring, this.watchOf(ring.name)?.marked ?? []);
      this.#store();
    });
  }

  async run({ calls, connections }: CallBudget): Promise<void> {
    const plane = this.#plane;
    const startedAt = plane.now();
    this.#ranAt = startedAt;
    const probed = new Set<string>();
    await pLimit(connections).map(this.#choose(calls, startedAt), async (candidate) => {
      const { watch, shard, verdict, isOutOfTurn } = candidate;
      if (plane.now() - startedAt > RUN_MAX_MS) return;
      const finding = await probe(plane, candidate);
      if (!finding || (typeof finding === "string" && learnOf(verdict, finding))) return;
      // If the shard has left or moved meanwhile, this verdict is no longer the ring's.
      verdict.probedAt = startedAt;
      verdict.wasOutOfTurn = isOutOfTurn;
      watch.hurried.delete(shard.id);
      probed.add(watch.ring);
      if (judge(verdict, finding, watch.health, plane.now())) this.#hasUnstoredStreaks = true;
    });
    this.#conclude(
      [...probed].flatMap((name) => this.watchOf(name) ?? []),
      startedAt,
    );
  }

  /** The longest overdue, except that up to half go to shards whose health is in doubt or bad. */
  #choose(count: number, now: number): Candidate[] {
    const due = this.#all()
      .flatMap((watch) => watch.due(now))
      .sort((a, b) => overdueSince(a) - overdueSince(b));
    const doubtful = due.filter(
      ({ watch, shard, verdict }) => verdict.streak > 0 || watch.hurried.has(shard.id),
    );
    const failing = due.filter(({ verdict }) => verdict.health === "failing" || verdict.isMarked);
    const urgent = [...new Set([...doubtful, ...failing])].slice(0, count >> 1);
    const inTurn = due.slice(0, count);
    return [...new Set([...urgent, ...inTurn])]
      .slice(0, count)
      .map((candidate) => ({ ...candidate, isOutOfTurn: !inTurn.includes(candidate) }));
  }

  #conclude(watches: readonly Watch[], startedAt: number): void {
    const now = this.#plane.now();
    const changes = watches.flatMap((watch) => watch.review(startedAt, now));
    const isForFlapping = changes.every((verdict) => isFlapping(verdict, now));
    const publishes = changes.length > 0 && mayWrite(this.#spentUntil, isForFlapping, now);
    if (publishes) {
      for (const verdict of changes) toggleMark(verdict, now);
      this.#spentUntil = afterWrite(this.#spentUntil, now);
    }
    for (const watch of watches) watch.summarise();

    const mayBeEvicted = this.dueAt() - now > AWAKE_MS;
    if (publishes) this.publishMarks();
    else if (mayBeEvicted || (this.#hasUnstoredStreaks && now - this.#storedAt > AWAKE_MS)) this.#store();
  }

  /** All rings in one value, so that the rows written do not grow with their number. */
  #store(): void {
    const watches = this.#all().map((watch) => [watch.ring, watch.stored()] as const);
    this.#plane.blobs.putJson(STATE_KEY, { watches, spentUntil: this.#spentUntil } satisfies StoredChecker);
    this.#storedAt = this.#plane.now();
    this.#hasUnstoredStreaks = false;
  }

  #all(): Watch[] {
    const names = new Set([...this.#watches.keys(), ...this.#plane.rings.all().map((ring) => ring.name)]);
    return [...names].flatMap((name) => this.watchOf(name) ?? []);
  }
}

function overdueSince({ watch, verdict }: Candidate): number {
  return verdict.probedAt + watch.health.intervalMs;
}
