import { forgetUpTo, setLast } from "./by-age.ts";
import type { Platform } from "./platform.ts";
import type { Target } from "./ring.ts";

const FAILURES_TO_EJECT = 5;
/** Fewer keys than this may be at fault themselves, as with a URL that crashes its handler. */
const KEYS_TO_EJECT = 3;
const PAUSE_MS_MIN = 1_000;
const PAUSE_MS_MAX = 16_000;
/** So that shards which have left their ring do not pile up. */
const FORGET_MS = 600_000;
const KEYS_PER_SHARD_MAX = 64;

/** Failures in a row, and the growing pauses that they earn. */
class Streak {
  failures = 0;
  isEjected = false;
  #pauseMs = PAUSE_MS_MIN;
  #pausedUntil = 0;

  add(now: number, mayEject: boolean): void {
    if (++this.failures < FAILURES_TO_EJECT || !mayEject || this.isEjected) return;
    this.isEjected = true;
    this.#pausedUntil = now + this.#pauseMs;
  }

  admit(now: number): boolean {
    if (!this.isEjected) return true;
    if (now < this.#pausedUntil) return false;
    // The next pause starts now: the request that is let through may be cancelled and never report back.
    this.#pauseMs = Math.min(2 * this.#pauseMs, PAUSE_MS_MAX);
    this.#pausedUntil = now + this.#pauseMs;
    return true;
  }
}

interface Troubles {
  /** Since the shard's last answer to anyone. */
  overall: Streak;
  readonly recentKeys: Set<number>;
  /** The path of all those failures, if they had just one. It may be at fault itself, whatever the key. */
  path?: string;
  /** Since its last answer for that key. The key that failed longest ago comes first. */
  readonly byKey: Map<number, Streak>;
  failedAt: number;
}

/** A request, as far as blame goes. */
interface Subject {
  readonly subject: number;
  readonly address: { readonly path: string };
}

/** The shards that keep failing, for everyone, for one path or for one key, as one isolate sees them. */
export class Ejections {
  readonly #platform: Platform;
  /** The shard that failed longest ago comes first. */
  readonly #shards = new Map<string, Troubles>();

  constructor(platform: Platform) {
    this.#platform = platform;
  }

  /** Whether to try the shard in its turn. After each pause this lets one request through, so ask only to send. */
  admit(target: Target, request: Subject): boolean {
    const troubles = this.#troublesOf(target);
    if (!troubles) return true;
    const { overall, byKey, path = request.address.path } = troubles;
    const streak = overall.isEjected && path === request.address.path ? overall : byKey.get(request.subject);
    return streak?.admit(this.#platform.now()) ?? true;
  }

  succeeded(target: Target, request: Subject): void {
    const troubles = this.#troublesOf(target);
    if (!troubles) return;
    const { path } = request.address;
    troubles.byKey.delete(request.subject);
    // What failed while the whole shard did is no fault of its key.
    if ((troubles.overall.isEjected && (troubles.path ?? path) === path) || troubles.byKey.size === 0)
      this.#shards.delete(target.identity);
    else if (troubles.overall.failures > 0) {
      troubles.overall = new Streak();
      troubles.recentKeys.clear();
    }
  }

  failed(target: Target, { subject, address: { path } }: Subject): void {
    const now = this.#platform.now();
    const troubles: Troubles = this.#troublesOf(target) ?? {
      overall: new Streak(),
      recentKeys: new Set(),
      byKey: new Map(),
      failedAt: now,
    };
    const { overall, recentKeys, byKey } = troubles;
    if (recentKeys.size < KEYS_TO_EJECT) recentKeys.add(subject);
    troubles.path = overall.failures === 0 || troubles.path === path ? path : undefined;
    overall.add(now, recentKeys.size === KEYS_TO_EJECT);

    const streak = byKey.get(subject) ?? new Streak();
    streak.add(now, true);
    setLast(byKey, subject, streak);
    if (byKey.size > KEYS_PER_SHARD_MAX) byKey.delete(byKey.keys().next().value!);

    troubles.failedAt = now;
    setLast(this.#shards, target.identity, troubles);
  }

  #troublesOf({ identity }: Target): Troubles | undefined {
    if (this.#shards.size === 0) return undefined;
    forgetUpTo(this.#shards, this.#platform.now() - FORGET_MS);
    return this.#shards.get(identity);
  }
}
