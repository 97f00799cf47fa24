import { parseJson } from "../protocol/handoff.ts";
import type { Shard } from "./shard.ts";

const WITNESS_TIMEOUT_MS = 1_000;

/** An owner may have been replaced while it was dead, so after a start it asks other shards before it serves. */
export class Standing {
  private readonly shard: Shard;
  private readonly enrolmentAtStart: number | undefined;
  private isConfirmed = false;
  private asking: Promise<void> | undefined;

  constructor(shard: Shard) {
    this.shard = shard;
    this.enrolmentAtStart = shard.ledger.profile.enrolled?.sequence;
  }

  /** An enrolment since the start is word from the control plane itself. */
  get isKnown(): boolean {
    return this.isConfirmed || this.shard.ledger.profile.enrolled?.sequence !== this.enrolmentAtStart;
  }

  find(): Promise<void> {
    this.asking ??= this.ask().finally(() => {
      this.asking = undefined;
    });
    return this.asking;
  }

  /** As a witness. */
  oustedAt(caller: string): number {
    return this.shard.ledger.profile.directory?.ousted.find(([id]) => id === caller)?.[1] ?? 0;
  }

  private async ask(): Promise<void> {
    const { shard } = this;
    const { witnesses, policy } = shard.ledger.profile.directory!;
    const answers = await Promise.allSettled(
      witnesses.map((id) => shard.call(id, "standing", {}, WITNESS_TIMEOUT_MS)),
    );
    const sequences = answers.flatMap((answer) =>
      answer.status === "fulfilled" ? [parseJson<{ oustedAt: number }>(answer.value).oustedAt] : [],
    );
    const isOusted = (): boolean => Math.max(...sequences) > shard.ledger.profile.enrolled!.sequence;
    if (isOusted()) {
      await shard.inTurn(async () => {
        if (isOusted()) await shard.ledger.update({ profile: { barred: "ousted" } });
      });
    }
    // An only copy is given up by force alone, so its holder need not wait for a witness to be up.
    this.isConfirmed = sequences.length > 0 || witnesses.length === 0 || policy.replicas === 1;
  }
}
