import type { Position, Span } from "../protocol/handoff.ts";
import { firstNot } from "../ring/search.ts";
import { comparePositions, compareText, type Storage, type StoredRecord, sizeOf } from "./storage.ts";

const SCAN_RECORDS_FIRST = 16;
const SCAN_RECORDS_MAX = 512;
const SCAN_BYTES = 512 * 1024;

/** A key and its hash. */
export type Place = Pick<Position, "hash" | "key">;

/** The records after one position, up to and including another. */
export interface Window {
  readonly after?: Position;
  readonly until?: Position;
}

export function spanOf({ hash, key }: Place, id?: string): Span {
  return { start: hash, end: hash, key, id };
}

/** Spans that do not overlap. A range leaves out the keys that are pinned; a span with a key names its own. */
export class Scope {
  readonly #spans: Span[] = [];
  readonly #isPinned: (key: string) => boolean;

  constructor(spans: readonly Span[], isPinned: (key: string) => boolean = () => false) {
    const sorted = spans.toSorted(
      (a, b) =>
        a.start - b.start || compareText(a.key ?? "", b.key ?? "") || compareText(a.id ?? "", b.id ?? ""),
    );
    for (const { start, end, key, id } of sorted) {
      const last = this.#spans.at(-1);
      const joins = key === undefined && last?.key === undefined && last?.end === start - 1;
      this.#spans.push({ start: joins ? this.#spans.pop()!.start : start, end, key, id });
    }
    this.#isPinned = isPinned;
  }

  has({ hash, key }: Place): boolean {
    for (let i = firstNot(this.#spans, (span) => span.end < hash); i < this.#spans.length; i++) {
      const span = this.#spans[i]!;
      if (span.start > hash) break;
      if (this.#takes(span, key)) return true;
    }
    return false;
  }

  spansIn({ after, until }: Window): readonly Span[] {
    const first = after ? firstNot(this.#spans, (span) => span.end < after.hash) : 0;
    return this.#spans.slice(first, until && firstNot(this.#spans, (span) => span.start <= until.hash));
  }

  /** The stored records, in order, a page at a time. */
  async *pages(storage: Storage, window: Window, bare = false): AsyncGenerator<StoredRecord[]> {
    const { after, until } = window;
    const isDue = (record: Position): boolean => !until || comparePositions(record, until) <= 0;
    let limit = SCAN_RECORDS_FIRST;
    for (const span of this.spansIn(window)) {
      if (span.id !== undefined) {
        const record = await storage.get({ hash: span.start, key: span.key!, id: span.id });
        if (record && isDue(record) && (!after || comparePositions(record, after) > 0)) yield [record];
        continue;
      }
      const end = Math.min(span.end, until?.hash ?? span.end);
      for (let last = after; ; ) {
        const page = await storage.scan(
          span.start,
          end,
          last && last.hash >= span.start ? last : undefined,
          limit,
          bare,
        );
        last = page.at(-1);
        if (last === undefined) break;
        limit = nextLimit(page, limit);
        yield page.filter((record) => this.#takes(span, record.key) && isDue(record));
        if (until && comparePositions(last, until) >= 0) break;
      }
    }
  }

  #takes(span: Span, key: string): boolean {
    return span.key === undefined ? !this.#isPinned(key) : span.key === key;
  }
}

/** Sizes are not known until records are read, so each scan goes by the largest record of the one before. */
function nextLimit(page: readonly StoredRecord[], limit: number): number {
  const largest = page.reduce((most, record) => Math.max(most, sizeOf(record)), 1);
  return Math.min(SCAN_RECORDS_MAX, 8 * limit, Math.ceil(SCAN_BYTES / largest));
}
