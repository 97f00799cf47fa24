import { count } from "../../client/units.ts";
import { escapeControls } from "./terminal.ts";

export { bytes, count, duration } from "../../client/units.ts";

const NUMERIC = /^([+-]?[\d.,]+( ?(%|x|ms|[KMG]?i?B))?|-|)$/;

export function percent(fraction: number): string {
  const digits = fraction > 0 && fraction < 0.001 ? 4 : 2;
  return `${(100 * fraction).toFixed(digits)}%`;
}

export function ratio(value: number): string {
  return `${value.toFixed(2)}x`;
}

/** Someone's text, kept to one line. */
export function inline(text: string): string {
  return /^[ -~]*$/.test(text) ? text : escapeControls(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");
}

/** A word for a command that the user may paste. */
export function shellWord(text: string): string {
  return /^[\w./:@=-]+$/.test(text) ? text : `'${inline(text).replaceAll("'", "'\\''")}'`;
}

/** Aligned columns, numbers to the right. A column that is empty in every row is left out. */
export function table(head: readonly string[], rows: readonly (readonly (string | undefined)[])[]): string[] {
  const columns = head.flatMap((title, i) => {
    const cells = rows.map((row) => inline(row[i] ?? ""));
    if (!cells.some(Boolean)) return [];
    const width = cells.reduce((widest, cell) => Math.max(widest, cell.length), title.length);
    const pad = i > 0 && cells.every((cell) => NUMERIC.test(cell)) ? "padStart" : "padEnd";
    return [[title, ...cells].map((cell) => cell[pad](width))];
  });
  return (columns[0] ?? []).map((_, row) =>
    columns
      .map((cells) => cells[row])
      .join("  ")
      .trimEnd(),
  );
}

/** The first of a long list, and a line for the rest. */
export function abridged<Item>(
  items: readonly Item[],
  shownMax: number,
  total = items.length,
): [Item[], string[]] {
  const shown = items.slice(0, shownMax);
  return [shown, total > shown.length ? [`… and ${count(total - shown.length)} more (see --json)`] : []];
}
