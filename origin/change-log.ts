import type { Span } from "../protocol/handoff.ts";
import type { Visit } from "./gate.ts";
import { type Scope, spanOf } from "./scope.ts";

const ENTRIES_MAX = 100_000;
const PAGE_ENTRIES = 500;

export interface Changes {
  readonly spans: readonly Span[];
  /** To pass as `seen` next time. */
  readonly seen: number;
  readonly more: boolean;
}

/** What was written since a copy began. It is kept in memory: a restart aborts the batch. */
export class ChangeLog {
  private readonly entries = new Map<string, { readonly span: Span; readonly number: number }>();
  private count = 0;

  /** Nobody is reading it, or writes outran the copy. The next copy sends only what differs. */
  get overflowed(): boolean {
    return this.entries.size >= ENTRIES_MAX;
  }

  add(visit: Visit): void {
    if (visit.changed === undefined || this.overflowed) return;
    for (const id of visit.changed === "all" ? [undefined] : visit.changed) {
      const name = JSON.stringify([visit.key, id]);
      // Deleted first, so that the map stays in the order of the latest changes.
      this.entries.delete(name);
      this.entries.set(name, { span: spanOf(visit, id), number: ++this.count });
    }
  }

  since(seen: number, scope: Scope): Changes {
    const due = [...this.entries.values()].filter(
      ({ span, number }) => number > seen && scope.has({ hash: span.start, key: span.key! }),
    );
    const page = due.slice(0, PAGE_ENTRIES);
    const whole = new Set(page.filter(({ span }) => span.id === undefined).map(({ span }) => span.key));
    return {
      spans: page.map(({ span }) => span).filter((span) => span.id === undefined || !whole.has(span.key)),
      seen: page.at(-1)?.number ?? seen,
      more: due.length > page.length,
    };
  }
}
