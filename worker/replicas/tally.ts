import { type Answer, discard, type Outcome } from "../attempt.ts";

/** Statuses that say more about one holder's state than about the request. */
const BUSY = [408, 421, 429];
/** No shard has this id. */
const WHOLE_QUORUM = "";

export function isAbsent({ status }: Response): boolean {
  return status === 404 || status === 410;
}

/** Counts the holders' answers to one request, until `needed` of them settle it. */
export class Tally {
  /** By shard: during a handoff, two holders can forward to the same one, and that is still one copy. */
  readonly #accepted = new Map<string, Answer>();
  readonly #others: Answer[] = [];
  readonly #needed: number;
  readonly #accepts: (response: Response) => boolean;
  #isClosed = false;

  constructor(needed: number, accepts: (response: Response) => boolean) {
    this.#needed = needed;
    this.#accepts = accepts;
  }

  /** How many more must accept. */
  get missing(): number {
    return this.#accepted.has(WHOLE_QUORUM) ? 0 : this.#needed - this.#accepted.size;
  }

  get accepted(): Answer[] {
    return [...this.#accepted.values()];
  }

  /** The request itself is at fault, say enough holders in the same way, and none has accepted it. */
  get refusal(): Answer | undefined {
    if (this.#accepted.size > 0) return undefined;
    return this.#others.find(
      ({ response: { status } }) =>
        status < 500 &&
        !BUSY.includes(status) &&
        this.#others.filter((other) => other.response.status === status).length >= this.#needed,
    );
  }

  /** The latest answer that was not accepted. */
  get lastOther(): Answer | undefined {
    return this.#others.at(-1);
  }

  add(outcome: Outcome): void {
    if (!outcome.response) return;
    const voter = outcome.isQuorum ? WHOLE_QUORUM : outcome.shard;
    if (this.#isClosed || this.#accepted.has(voter)) discard(outcome.response);
    else if (this.#accepts(outcome.response)) this.#accepted.set(voter, outcome);
    else this.#others.push(outcome);
  }

  /** Drops every answer but the one for the client, also those still to come. */
  closeWith(chosen: Outcome): Outcome {
    this.#isClosed = true;
    for (const answer of [...this.accepted, ...this.#others]) if (answer !== chosen) discard(answer.response);
    return chosen;
  }
}
