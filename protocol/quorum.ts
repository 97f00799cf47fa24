// Reads and writes that go to several holders. The router and the kit both count them here.
import { STAMP_HEADER } from "./names.ts";

/** On a read that serves a quorum. `stamp`: only the stamp is wanted. `settle`: give a majority what is read. */
export const QUORUM_HEADER = "ringway-quorum";
/** The newest holder may fail, or hand the key over, between a read's two rounds. */
export const SETTLE_TRIES = 2;

const TOO_MANY_REQUESTS = 429;
/** Statuses that say more about one holder's state than about the request. */
const BUSY = [408, 421, TOO_MANY_REQUESTS];
const CONDITIONS = ["if-match", "if-none-match", "if-unmodified-since", "if"];
/** No shard has this id. */
const WHOLE_QUORUM = "";

export interface Vote {
  readonly response: Response;
  /** The id of the shard that answered. */
  readonly shard: string;
  /** The shard gathered a quorum itself, because the caller's view of the holders is out of date. */
  readonly isQuorum?: boolean;
}

export function isRead(method: string): boolean {
  return method === "GET" || method === "HEAD" || method === "OPTIONS";
}

export function majorityOf(count: number): number {
  return (count >> 1) + 1;
}

export function stampOf({ response }: Pick<Vote, "response">): string {
  return response.headers.get(STAMP_HEADER) ?? "";
}

/** Each holder applies a write by itself, so one that depends on what is held would give different copies. */
export function whyNoFanOut(
  { method, headers }: Pick<Request, "method" | "headers">,
  wholeWrites = false,
): "conditional_write" | "partial_write" | undefined {
  if (CONDITIONS.some((name) => headers.has(name))) return "conditional_write";
  const isPartial = method === "POST" || method === "PATCH" || headers.has("content-range");
  return isPartial && !wholeWrites ? "partial_write" : undefined;
}

/** Counts the holders' answers to one request, until `needed` of them decide it. */
export class Quorum<Cast extends Vote = Vote> {
  /** By shard: during a handoff, two holders can forward to the same one, and that is still one copy. */
  readonly #accepted = new Map<string, Cast>();
  readonly #others: Cast[] = [];
  readonly #method: string;
  readonly #needed: number;
  #isClosed = false;

  constructor(method: string, needed: number) {
    this.#method = method;
    this.#needed = needed;
  }

  /** How many more must accept. */
  get missing(): number {
    return this.#accepted.has(WHOLE_QUORUM) ? 0 : Math.max(0, this.#needed - this.#accepted.size);
  }

  /** The answer for the client, once enough have accepted: the newest, and of those one that found the key. */
  get winner(): Cast | undefined {
    if (this.missing > 0) return undefined;
    return this.#accepted.get(WHOLE_QUORUM) ?? [...this.#accepted.values()].reduce(newer);
  }

  /** Whether every later quorum is sure to meet a holder that is as new as the winner. */
  get isAgreed(): boolean {
    const { winner } = this;
    if (!winner || winner.isQuorum) return winner !== undefined;
    return (
      [...this.#accepted.values()].filter((vote) => stampOf(vote) === stampOf(winner)).length >= this.#needed
    );
  }

  /** The request itself is at fault, say enough holders in the same way, and none has accepted it. */
  get refusal(): Cast | undefined {
    return this.#refusedWith((status) => status < 500 && !BUSY.includes(status));
  }

  /** The same once no holder is left to ask, when a rate limit is worth passing on too. */
  get finalRefusal(): Cast | undefined {
    return this.refusal ?? this.#refusedWith((status) => status === TOO_MANY_REQUESTS);
  }

  /** The latest answer that was not accepted. */
  get lastOther(): Cast | undefined {
    return this.#others.at(-1);
  }

  add(vote: Cast): void {
    const voter = vote.isQuorum ? WHOLE_QUORUM : vote.shard;
    if (this.#isClosed || this.#accepted.has(voter)) drop(vote);
    else if (this.#accepts(vote)) this.#accepted.set(voter, vote);
    else this.#others.push(vote);
  }

  /** Drops every answer but the one for the client, also those still to come. */
  closeWith<Chosen>(chosen: Chosen): Chosen {
    this.#isClosed = true;
    for (const vote of [...this.#accepted.values(), ...this.#others])
      if (!Object.is(vote, chosen)) drop(vote);
    return chosen;
  }

  #refusedWith(counts: (status: number) => boolean): Cast | undefined {
    if (this.#accepted.size > 0) return undefined;
    return this.#others.find(({ response: { status }, isQuorum }) => {
      const alike = this.#others.filter((other) => other.response.status === status);
      return counts(status) && (isQuorum || alike.length >= this.#needed);
    });
  }

  /** For a read, a delete counts as an answer, and so does never having had the key. */
  #accepts(vote: Cast): boolean {
    const { status } = vote.response;
    if (isRead(this.#method)) return status < 400 || isAbsent(vote) || (status < 500 && stampOf(vote) !== "");
    return status < 400 || (this.#method === "DELETE" && isAbsent(vote));
  }
}

/** Whether the answer to `settle` may stand in for `newest`. */
export function isSettled(answer: Vote, newest: Vote): boolean {
  const quorum = new Quorum("GET", 1);
  quorum.add(answer);
  return quorum.missing === 0 && (answer.isQuorum === true || stampOf(answer) >= stampOf(newest));
}

/** Frees the connection of an answer that nobody will read. */
export function drop({ response }: Pick<Vote, "response">): void {
  response.body?.cancel().catch(() => {});
}

function isAbsent({ response: { status } }: Vote): boolean {
  return status === 404 || status === 410;
}

function newer<Cast extends Vote>(left: Cast, right: Cast): Cast {
  if (stampOf(left) === stampOf(right)) return isAbsent(left) ? right : left;
  return stampOf(left) > stampOf(right) ? left : right;
}
