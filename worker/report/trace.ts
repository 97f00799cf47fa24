import { causeOf, type Failure, requestIdOf } from "../errors.ts";
import type { Call, Incident } from "./log.ts";

/** A log line stays short, even for a broadcast. */
const FAILURES_MAX = 8;
const NOT_FOUND = 404;

/** What `onAttempt` is told of a call to a shard, once it has been answered or has failed. */
export interface AttemptReport extends Call {
  readonly requestId: string;
  readonly ring: string;
  readonly version: number;
  /** From 1, in the order in which the request's calls ended. */
  readonly attempt: number;
  /** What `fetch` threw. Its text may quote the shard's URL, and so a key. */
  readonly error?: unknown;
}

/** What has happened to one request. */
export class Trace {
  /** Absent until a route has matched. */
  ring: { readonly name: string; readonly version: number } | undefined;
  /** Some call got no answer. */
  hasFailures = false;
  readonly #request: Request;
  readonly #onAttempt: ((report: AttemptReport) => void) | undefined;
  #requestId: string | undefined;
  #attempts = 0;
  #shard: string | undefined;
  /** Also the answers that a quorum cannot count, which may be why the request fails. */
  readonly #failures: Call[] = [];

  constructor(request: Request, onAttempt?: (report: AttemptReport) => void) {
    this.#request = request;
    this.#onAttempt = onAttempt;
  }

  get requestId(): string {
    this.#requestId ??= requestIdOf(this.#request);
    return this.#requestId;
  }

  add(shard: string, result: Response | Failure, latencyMs: number, error?: unknown): void {
    this.#attempts++;
    this.#shard = shard;
    const hasFailed = "code" in result;
    const isNoted = hasFailed || result.status > NOT_FOUND;
    this.hasFailures ||= hasFailed;
    if (!isNoted && !this.#onAttempt) return;
    const call: Call = hasFailed
      ? { shard, latencyMs, code: result.code, cause: causeOf(result) }
      : { shard, latencyMs, status: result.status };
    if (isNoted && this.#failures.length < FAILURES_MAX) this.#failures.push(call);
    const { name, version } = this.ring!;
    this.#onAttempt?.({
      requestId: this.requestId,
      ring: name,
      version,
      attempt: this.#attempts,
      ...call,
      error,
    });
  }

  /** `status` is what the client gets, and `failure` is why, unless a shard answered. */
  incident(status: number, failure?: Failure): Incident {
    const failures = this.#failures;
    return {
      requestId: this.requestId,
      ring: this.ring?.name,
      version: this.ring?.version,
      shard: this.#shard,
      status,
      code: failure?.code,
      cause: failure ? causeOf(failure) : failures.find(({ cause }) => cause)?.cause,
      attempts: this.#attempts,
      failures,
    };
  }
}
