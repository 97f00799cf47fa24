// What clients asked and were told, recorded so that each answer can be traced to the write that caused it.
import { type Guarantee, type Read, type Violation, violations, type Write } from "./consistency.ts";

/** Gives each write an identity that the shards can see, which a delete would otherwise lack. */
export const WRITE_HEADER = "x-write";
/** The router's errors which promise that the request was not carried out. */
const NOT_CARRIED_OUT = /details="(no_route|no_snapshot|no_shard|ring_deleted|key_paused|key_moved)"/;

export type Send = (path: string, init?: RequestInit) => Promise<Response>;
export type Fault = Violation | "lost write";

interface Attempt extends Write {
  end: number;
  isRefused: boolean;
  /** The stamps of the tombstones that a delete was seen to leave, and undefined where it may have left none. */
  readonly traces: Set<string | undefined>;
  line: string;
}

interface Sighting extends Omit<Read, "sources"> {
  readonly stamp: string | undefined;
  readonly isFinal: boolean;
  readonly line: string;
}

interface Options {
  /** Every delete that gets to a shard's storage is reported to `witness`, so one that is not had no effect. */
  readonly isWitnessed?: boolean;
}

export class History {
  readonly keys = new Map<string, { writes: Attempt[]; reads: Sighting[] }>();
  readonly errors: string[] = [];
  requests = 0;
  longestWriteMs = 0;
  /** What the ring promises of a read that ends now. */
  guarantee: Guarantee = "linearizable";
  readonly #attempts: Attempt[] = [];
  /** Orders events exactly, even within a millisecond. */
  #tick = 0;

  constructor(
    private readonly now: () => number,
    private readonly options: Options = {},
  ) {}

  /** `value` must be one that no other write of the key has. Null deletes. */
  async write(send: Send, key: string, value: string | null, via = "") {
    const write = attempt(value, ++this.#tick, Infinity);
    this.#of(key).writes.push(write);
    const headers = { [WRITE_HEADER]: `${this.#attempts.push(write) - 1}` };
    const init = value === null ? { method: "DELETE", headers } : { method: "PUT", headers, body: value };
    const answer = await this.#ask(send, key, init, [204], via);
    write.line = answer.line;
    write.isRefused = answer.isRefused;
    if (!answer.isGood) return false;
    write.end = ++this.#tick;
    this.longestWriteMs = Math.max(this.longestWriteMs, answer.tookMs);
    return true;
  }

  /** A final read comes after all writes, so what it misses is lost. */
  async read(send: Send, key: string, isFinal = false, via = "") {
    const start = ++this.#tick;
    const { isGood, status, text, stamp, line } = await this.#ask(send, key, {}, [200, 404], via);
    if (!isGood) return false;
    const guarantee = isFinal && this.guarantee === "eventual" ? "fresh" : this.guarantee;
    const value = status === 200 ? text : null;
    this.#of(key).reads.push({ value, start, end: ++this.#tick, guarantee, stamp, isFinal, line });
    return true;
  }

  /** A shard is about to carry out the delete whose `WRITE_HEADER` is `id`, with this tombstone if that is known. */
  witness(id: string, stamp?: string) {
    this.#attempts[Number(id)]!.traces.add(stamp);
  }

  faults() {
    return [...this.keys].flatMap(([key, { writes, reads }]) => {
      const traced = reads.map((read) => ({ ...read, sources: this.#sourcesOf(read, writes) }));
      const found = violations(writes, traced);
      return traced.flatMap((read) => {
        const violation = found.get(read);
        const fault: Fault | undefined =
          violation === "stale read" && read.isFinal ? "lost write" : violation;
        return fault ? [{ fault, key, read: read.line, tick: read.end }] : [];
      });
    });
  }

  /** The last operations on a fault's key that began before its read ended. */
  leadingTo({ key, tick }: { key: string; tick: number }, count = 14) {
    const { writes, reads } = this.#of(key);
    const lastWrite = writes.findLast(({ end }) => end < tick);
    return [...writes, ...reads]
      .filter(({ start }) => start < tick)
      .sort((left, right) => left.start - right.start)
      .filter((each, index, all) => index >= all.length - count || each === lastWrite)
      .map(({ line, end }) => (end === tick ? `${line}  <-- this read` : line));
  }

  #sourcesOf({ value, stamp }: Sighting, writes: readonly Attempt[]) {
    const alike = writes.filter((write) => write.value === value && !write.isRefused);
    if (value !== null) return alike;
    const stamped = stamp === undefined ? [] : alike.filter(({ traces }) => traces.has(stamp));
    if (stamped.length > 0) return stamped;
    return alike.filter(
      ({ end, traces }) => end < Infinity || !this.options.isWitnessed || traces.has(undefined),
    );
  }

  #of(key: string) {
    if (!this.keys.has(key))
      this.keys.set(key, { writes: [{ ...attempt(null, -2, -1), line: "absent at first" }], reads: [] });
    return this.keys.get(key)!;
  }

  async #ask(send: Send, key: string, init: RequestInit, statuses: number[], via: string) {
    this.requests++;
    const startMs = this.now();
    const { status, headers, text } = await send(`/kv/${key}`, init)
      .then(async (response) => ({
        status: response.status,
        headers: response.headers,
        text: await response.text(),
      }))
      .catch((error) => ({ status: 0, headers: new Headers(), text: String(error) }));
    const routerError = /error=.*/.exec(headers.get("proxy-status") ?? "")?.[0];
    // The router's own 404 says nothing of the key.
    const isGood = statuses.includes(status) && routerError === undefined;
    const request = `${init.method ?? "GET"} ${key}`;
    if (!isGood) this.errors.push(`${request}: ${status} ${text}`);
    const stamp = headers.get("ringway-stamp") ?? undefined;
    const said = /"code":"(\w+)"/.exec(text)?.[1] ?? text.slice(0, 60);
    const during = `${Math.round(startMs)}..${Math.round(this.now())}`;
    const line = [during, request, init.body, via && `via ${via}`, "->", `${status}`, said, stamp]
      .filter(Boolean)
      .join(" ");
    const isRefused = NOT_CARRIED_OUT.test(routerError ?? "");
    return { status, text, stamp, isGood, isRefused, line, tookMs: this.now() - startMs };
  }
}

function attempt(value: string | null, start: number, end: number): Attempt {
  return { value, start, end, isRefused: false, traces: new Set(), line: `unanswered: ${value ?? "DELETE"}` };
}
