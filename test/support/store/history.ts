// What clients asked and were told, and whether one copy of each key could have told them that.

/** A write that failed may still land, but not later than this. */
const LANDS_WITHIN_MS = 30_000;

interface Write {
  /** Null for a delete. */
  readonly value: string | null;
  readonly start: number;
  end: number;
  isAcknowledged: boolean;
}

interface Read {
  readonly value: string | null;
  readonly start: number;
  readonly end: number;
  readonly isFinal: boolean;
}

export type Send = (path: string, init?: RequestInit) => Promise<Response>;
export type Fault = "lost write" | "stale read" | "deleted key returned" | "value from nowhere";

export class History {
  readonly keys = new Map<string, { writes: Write[]; reads: Read[] }>();
  readonly errors: string[] = [];
  requests = 0;
  longestWriteMs = 0;

  constructor(private readonly now: () => number) {}

  /** `value` must be one that no other write has. */
  async write(send: Send, key: string, value: string | null) {
    const write: Write = { value, start: this.now(), end: Infinity, isAcknowledged: false };
    this.#of(key).writes.push(write);
    const answer = await this.#ask(
      send,
      key,
      value === null ? { method: "DELETE" } : { method: "PUT", body: value },
      [204],
    );
    write.isAcknowledged = answer !== undefined;
    write.end = this.now() + (answer ? 0 : LANDS_WITHIN_MS);
    if (answer) this.longestWriteMs = Math.max(this.longestWriteMs, write.end - write.start);
    return write.isAcknowledged;
  }

  async read(send: Send, key: string, isFinal = false) {
    const start = this.now();
    const answer = await this.#ask(send, key, {}, [200, 404]);
    if (!answer) return false;
    this.#of(key).reads.push({
      value: answer.status === 200 ? answer.text : null,
      start,
      end: this.now(),
      isFinal,
    });
    return true;
  }

  /** A read may give any write that had begun, unless a later one had been acknowledged before the read began. */
  faults() {
    const faults: { fault: Fault; key: string; read: Read; newer?: Write }[] = [];
    for (const [key, { writes, reads }] of this.keys) {
      for (const read of reads) {
        const seen = writes.filter(({ value, start }) => value === read.value && start <= read.end);
        const latestEnd = Math.max(...seen.map(({ end }) => end));
        const newer = writes.findLast(
          (write) => write.isAcknowledged && write.start > latestEnd && write.end < read.start,
        );
        if (seen.length === 0) faults.push({ fault: "value from nowhere", key, read });
        else if (newer?.value === null) faults.push({ fault: "deleted key returned", key, read, newer });
        else if (newer) faults.push({ fault: read.isFinal ? "lost write" : "stale read", key, read, newer });
      }
    }
    return faults;
  }

  #of(key: string) {
    const absent: Write = { value: null, start: -Infinity, end: -1, isAcknowledged: true };
    if (!this.keys.has(key)) this.keys.set(key, { writes: [absent], reads: [] });
    return this.keys.get(key)!;
  }

  async #ask(send: Send, key: string, init: RequestInit, statuses: number[]) {
    this.requests++;
    const answer = await send(`/kv/${key}`, init)
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch((error) => ({ status: 0, text: String(error) }));
    if (statuses.includes(answer.status)) return answer;
    this.errors.push(`${init.method ?? "GET"} ${key}: ${answer.status} ${answer.text}`);
    return undefined;
  }
}
