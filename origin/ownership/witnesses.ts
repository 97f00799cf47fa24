// A disk cannot tell by itself that it is an old copy. So a shard reports its progress to a few others as it
// writes, and asks them after each start.
import * as z from "zod/mini";
import { parseMessage } from "../../protocol/call.ts";
import type { Bar } from "../../protocol/handoff.ts";
import { furthest, isBehind, type Progress, progress } from "../../protocol/progress.ts";
import type { Peers } from "../peers.ts";
import type { KitState } from "./state.ts";

const TIMEOUT_MS = 1_000;
/** Reports are this far apart under steady writes. After a quiet time, a few may follow at once. */
const REPORT_GAP_MS = 1_000;
const REPORT_BURST = 5;
const QUIET_MS = 5_000;
const RECHECK_MS = 250;

export const report = z.object({ progress: z.optional(progress) });
const testimony = z.extend(report, { oustedAt: z.number() });

export class Witnesses {
  /** Enough witnesses, or the control plane, have vouched for this disk since the start. */
  isConfirmed = false;
  /** Not stored: the next start asks again. */
  barred: Extract<Bar, "ousted" | "outdated"> | undefined;
  /** The furthest that they have known this shard to be. */
  known: Progress | undefined;
  readonly #state: KitState;
  readonly #peers: Peers;
  readonly #onBarred: () => void;
  /** With those that the disk has had since its last report, whom an image from then would ask. */
  readonly #owed = new Set<string>();
  #asking: Promise<void> | undefined;
  #rechecking: Promise<void> | undefined;
  #usedAt = Date.now();
  #hasUnmarkedWrites = false;
  #hasNews = false;
  #isReporting = false;
  #spentUntil = 0;

  constructor(state: KitState, peers: Peers, onBarred: () => void) {
    this.#state = state;
    this.#peers = peers;
    this.#onBarred = onBarred;
    for (const id of this.#ids) this.#owed.add(id);
    state.onProgress = () => this.#schedule();
  }

  /** Half of them will do, so that one dead shard never keeps another from starting. */
  confirm(): Promise<void> {
    const ids = this.#ids;
    this.#asking ??= this.#ask(ids)
      .then((answered) => {
        if (answered.length > 0 && answered.length >= ids.length / 2) this.isConfirmed = true;
      })
      .finally(() => {
        this.#asking = undefined;
      });
    return this.#asking;
  }

  /**
   * For each request. One that ends a quiet time waits briefly for the witnesses: this may be a standby on a copy
   * of the disk, which has fallen behind since it was confirmed.
   */
  recheck(): Promise<void> | undefined {
    const now = Date.now();
    const wasQuiet = now - this.#usedAt > QUIET_MS;
    this.#usedAt = now;
    if (wasQuiet && this.isConfirmed && this.#mayReport) {
      this.#rechecking ??= new Promise<void>((resolve) => {
        setTimeout(resolve, RECHECK_MS);
        void this.confirm().then(resolve);
      }).finally(() => {
        this.#rechecking = undefined;
      });
    }
    return this.#rechecking;
  }

  compareWith(known: Progress | undefined): void {
    const own = this.#state.progress;
    if (!own || !isBehind(own, known)) return;
    this.known = known;
    this.bar("outdated");
  }

  /** The control plane has enrolled the shard, which settles whatever was said of it before. */
  reset(): void {
    this.isConfirmed = true;
    this.barred = undefined;
    this.known = undefined;
  }

  bar(reason: "ousted" | "outdated"): void {
    if (this.barred === reason || this.barred === "outdated") return;
    this.barred = reason;
    this.#onBarred();
  }

  noteWrite(): void {
    this.#hasUnmarkedWrites = true;
    this.#schedule();
  }

  /** As a witness. */
  async testify(caller: string, { progress }: z.infer<typeof report>): Promise<z.infer<typeof testimony>> {
    const state = this.#state;
    const known = state.witnessed.get(caller);
    if (progress && furthest(known, progress) !== known)
      await state.note(() => [[`witnessed/${caller}`, furthest(state.witnessed.get(caller), progress)]]);
    const oustedAt = state.profile.directory?.ousted.find(([id]) => id === caller)?.[1] ?? 0;
    return { progress: known, oustedAt };
  }

  get #ids(): readonly string[] {
    return this.#state.profile.directory?.witnesses ?? [];
  }

  /** A disk that is being refilled already has its new number, and must not outdate the one that still serves. */
  get #mayReport(): boolean {
    const { barred, directory } = this.#state.profile;
    return directory !== undefined && directory.releasedAt === undefined && !barred && !this.barred;
  }

  #schedule(): void {
    this.#hasNews = true;
    for (const id of this.#ids) this.#owed.add(id);
    if (this.#isReporting || !this.#mayReport) return;
    this.#isReporting = true;
    const waitMs = Math.min(REPORT_GAP_MS, this.#spentUntil - REPORT_BURST * REPORT_GAP_MS - Date.now());
    setTimeout(() => void this.#report(), Math.max(0, waitMs));
  }

  async #report(): Promise<void> {
    const now = Date.now();
    this.#spentUntil =
      Math.min(Math.max(this.#spentUntil, now), now + REPORT_BURST * REPORT_GAP_MS) + REPORT_GAP_MS;
    try {
      if (this.#hasUnmarkedWrites && this.#mayReport) {
        this.#hasUnmarkedWrites = false;
        await this.#state.update();
      }
      this.#hasNews = this.#hasUnmarkedWrites;
      for (const id of await this.#ask([...this.#owed])) if (!this.#ids.includes(id)) this.#owed.delete(id);
    } catch {
      // The mark could not be stored. The next write tries again, and the control plane's calls name the cause.
      this.#hasUnmarkedWrites = true;
      this.#hasNews = false;
    }
    this.#isReporting = false;
    if (this.#hasNews) this.#schedule();
  }

  /** Returns those that answered. */
  async #ask(ids: readonly string[]): Promise<string[]> {
    const body = { progress: this.#mayReport ? this.#state.progress : undefined };
    const answers = await Promise.allSettled(
      ids.map(async (id) => {
        const answer = await this.#peers.call(id, "standing", body, { timeoutMs: TIMEOUT_MS });
        // Another process of this shard may have reported a later mark.
        await this.#state.claim.catchUp?.();
        this.#hear(parseMessage(testimony, answer));
        return id;
      }),
    );
    return answers.flatMap((answer) => (answer.status === "fulfilled" ? answer.value : []));
  }

  #hear({ progress: known, oustedAt }: z.infer<typeof testimony>): void {
    this.compareWith(known);
    if (oustedAt > (this.#state.profile.enrolled?.sequence ?? 0)) this.bar("ousted");
  }
}
