import * as z from "zod/mini";
import { list, type Span, span } from "../../protocol/handoff.ts";
import { spanOf } from "../scope.ts";
import type { Visit } from "../visits.ts";

export const CHANGES_MAX = 100_000;
const PAGE_ENTRIES = 500;

export const changes = z.object({
  spans: list(span),
  /** More was written than the log holds, so everything must be compared again. */
  overflowed: z.boolean(),
  /** To pass as `seen` next time. */
  seen: z.number(),
  more: z.boolean(),
  /** How long the slowest write that is still running has taken, if a pause would have to wait for it. */
  slowWriteMs: z.optional(z.number()),
});
export type Changes = z.infer<typeof changes>;

/** What was written that one receiver has yet to copy. It is kept in memory: a restart aborts the batch. */
export class ChangeLog {
  /** In the order of their latest changes. */
  readonly #entries = new Map<string, { readonly span: Span; readonly number: number }>();
  #count = 0;
  #overflowedAt = 0;

  add(write: Visit): void {
    for (const id of write.changed.size > 0 ? write.changed : [undefined]) {
      const name = JSON.stringify([write.key, id]);
      this.#entries.delete(name);
      this.#entries.set(name, { span: spanOf(write, id), number: ++this.#count });
      if (this.#entries.size < CHANGES_MAX) continue;
      this.#entries.clear();
      this.#overflowedAt = this.#count;
    }
  }

  hasNothingAfter(seen: number): boolean {
    return seen === this.#count;
  }

  /** Forgets what the receiver has seen. */
  since(seen: number): Changes {
    const spans: Span[] = [];
    let last = Math.max(seen, this.#overflowedAt);
    for (const [name, { span, number }] of this.#entries) {
      if (number <= seen) this.#entries.delete(name);
      else if (spans.length === PAGE_ENTRIES) break;
      else {
        spans.push(span);
        last = number;
      }
    }
    return { spans, overflowed: this.#overflowedAt > seen, seen: last, more: last < this.#count };
  }
}
