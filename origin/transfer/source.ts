// A shard's part in a batch as the one that is copied from.
import * as z from "zod/mini";
import type { Batch } from "../../protocol/handoff.ts";
import { conflict } from "../refusal.ts";
import type { Place, Scope } from "../scope.ts";
import type { Visit } from "../visits.ts";
import { partnersOf } from "./batch.ts";
import { ChangeLog, type Changes } from "./change-log.ts";
import type { Pause } from "./pause.ts";

export const agreement = z.object({ batch: z.number(), seen: z.number() });
/** `closing`: the receiver has copied all else. `final`: no change may follow those that the answer lists. */
export const changesQuery = z.extend(agreement, { stage: z.enum(["copying", "closing", "final"]) });

interface Follower {
  readonly scope: Scope;
  readonly log: ChangeLog;
  /** The last change that it has stored and read back. */
  agreedAt?: number;
}

export class Source {
  readonly #self: string;
  readonly #pause: Pause;
  readonly #followers = new Map<string, Follower>();

  constructor(self: string, batch: Batch, pause: Pause) {
    this.#self = self;
    this.#pause = pause;
    for (const [id, scope] of partnersOf(batch, self, "sources"))
      this.#followers.set(id, { scope, log: new ChangeLog() });
  }

  /** Every receiver has every write. */
  get isAgreed(): boolean {
    return [...this.#followers.values()].every(({ log, agreedAt }) => log.hasNothingAfter(agreedAt ?? -1));
  }

  note(write: Visit): void {
    for (const { scope, log } of this.#followers.values()) if (scope.has(write)) log.add(write);
  }

  sends(receiver: string, place: Place): boolean {
    return this.#followers.get(receiver)?.scope.has(place) ?? false;
  }

  async changes(receiver: string, { seen, stage }: z.infer<typeof changesQuery>): Promise<Changes> {
    const { log } = this.#follower(receiver);
    const slowWriteMs = stage === "closing" ? await this.#pause.awaitSlowWrites() : undefined;
    if (stage === "final") await this.#pause.freeze();
    this.#pause.checkAlive();
    return { ...log.since(seen), slowWriteMs };
  }

  agree(receiver: string, seen: number): void {
    this.#pause.checkAlive();
    const follower = this.#follower(receiver);
    if (!this.#pause.isStill || !follower.log.hasNothingAfter(seen))
      throw conflict("not_agreed", `${receiver} lacks some changes`);
    follower.agreedAt = seen;
  }

  #follower(id: string): Follower {
    const follower = this.#followers.get(id);
    if (!follower) throw conflict("not_a_receiver", `${id} copies nothing from ${this.#self}`);
    return follower;
  }
}
