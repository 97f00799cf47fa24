import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format.ts";

interface Paged<Item> {
  readonly shown: readonly Item[];
  /** Absent when there is one page. */
  readonly pager: JSX.Element | false;
  rewind(): void;
}

export function usePages<Item>(items: readonly Item[], size: number): Paged<Item> {
  const [wanted, setPage] = useState(0);
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  const page = Math.min(wanted, last);
  const shown = items.slice(page * size, (page + 1) * size);
  // A button that became `disabled` would drop the keyboard's focus.
  const turn = (label: string, to: number): JSX.Element => {
    const exists = to >= 0 && to <= last;
    return (
      <button type="button" aria-disabled={!exists} onClick={() => exists && setPage(to)}>
        {label}
      </button>
    );
  };
  const pager = last > 0 && (
    <footer class="pager">
      <span aria-live="polite">
        {count(page * size + 1)}–{count(page * size + shown.length)} of {count(items.length)}
      </span>
      {turn("Previous", page - 1)}
      {turn("Next", page + 1)}
    </footer>
  );
  return { shown, pager, rewind: () => setPage(0) };
}
