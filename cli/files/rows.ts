// Files of keys: CSV, JSON Lines, or a key a line. Read a chunk at a time, so memory does not grow with the file.

import { checkedKey } from "../../ring/key/index.ts";
import { KEY_BYTES_MAX } from "../../ring/limits.ts";
import { Failure } from "../failure.ts";
import type { Terminal } from "../output/terminal.ts";
import { csvReader } from "./csv.ts";
import { jsonLinesReader, linesReader } from "./lines.ts";
import { openText } from "./text.ts";

/** Enough to find a header below a title. */
const HEAD_CHARS = 64 * 1024;
const ROW_CHARS_MAX = 32 * 2 ** 20;

/** How a spreadsheet names its last row. It could also be a real key. */
export const TOTAL = /^(grand )?(totals?|sum):?$/i;

export interface ReadOptions {
  readonly column?: string;
  readonly format?: "csv" | "jsonl" | "lines";
  readonly encoding?: string;
  readonly spaces?: "trim" | "keep";
}

export interface ValueColumn {
  readonly name: string;
  readonly isRequired: boolean;
}

export interface Row {
  readonly key: string;
  /** From the value column, where one was asked for and the file has it. */
  readonly value: string | undefined;
  /** The row as the file has it, with its line ending. */
  readonly text: string;
  readonly line: number;
}

export interface Reader {
  /** The header row as the file has it. */
  readonly header: string;
  /** Gives `Source.add` each whole row, and returns how many characters those took. */
  read(text: string, isLast: boolean): number;
}

/** What a reader is told, and how it answers. */
export interface Source {
  readonly head: string;
  readonly newline: "\n" | "\r";
  readonly keyColumn: string;
  readonly valueColumn: ValueColumn | undefined;
  add(key: string, value: string | undefined, text: string, line: number): void;
  note(line: number, text: string): void;
  failure(line: number, problem: string, next?: string): Failure;
}

export interface RowFile extends Pick<Source, "failure"> {
  readonly format: NonNullable<ReadOptions["format"]>;
  readonly header: string;
  readonly batches: AsyncIterable<readonly Row[]>;
  fractionRead(): number;
}

const READERS = { csv: csvReader, jsonl: jsonLinesReader, lines: linesReader };

export async function openRows(
  path: string,
  options: ReadOptions,
  terminal: Terminal,
  valueColumn?: ValueColumn,
): Promise<RowFile> {
  const { name, chunks, fractionRead } = await openText(path, terminal, options.encoding);
  const iterator = chunks[Symbol.asyncIterator]();
  let text = "";
  let isLast = false;
  const fill = async (chars: number): Promise<void> => {
    while (!isLast && text.length < chars) {
      const { done = false, value = "" } = await iterator.next();
      text += value;
      isLast = done;
    }
  };
  await fill(HEAD_CHARS);

  let rows: Row[] = [];
  let last: Row | undefined;
  const failure: Source["failure"] = (line, problem, next) =>
    new Failure(`${name}:${line}: ${problem}`, next);
  if (isLast && text.trim() === "") throw failure(1, "the file is empty.");
  const source: Source = {
    head: text,
    newline: /^[^\n]*\r[^\n]/.test(text.slice(0, HEAD_CHARS)) && !/\r\n/.test(text) ? "\r" : "\n",
    keyColumn: options.column ?? "key",
    valueColumn,
    failure,
    note: (line, note) => terminal.note(`${name}:${line}: ${note}`),
    add(given, value, row, line): void {
      const key = options.spaces === "keep" ? given : given.trim();
      if (key !== given && key !== "" && !options.spaces) {
        throw failure(
          line,
          `the key ${JSON.stringify(given.slice(0, 80))} has spaces around it.`,
          'Say whether they are part of it, with "--spaces keep" or "--spaces trim".',
        );
      }
      if (key === "") throw failure(line, "the key is empty.", "Give the row a key, or remove it.");
      if (checkedKey(key) !== key)
        throw failure(line, `the key is too long: the limit is ${KEY_BYTES_MAX / 1024} KiB.`);
      last = { key, value, text: row.endsWith(source.newline) ? row : row + source.newline, line };
      rows.push(last);
    },
  };
  const format =
    options.format ?? formatOf(path, text, options.column !== undefined || valueColumn?.isRequired === true);
  let reader: Reader;
  try {
    reader = READERS[format](source);
  } catch (error) {
    await iterator.return?.();
    throw error;
  }

  async function* batches(): AsyncGenerator<readonly Row[]> {
    try {
      for (;;) {
        text = text.slice(reader.read(text, isLast));
        yield rows;
        rows = [];
        if (isLast) break;
        if (text.length > ROW_CHARS_MAX) {
          throw failure(
            (last?.line ?? 0) + 1,
            "the row is too long: the limit is 32 MiB.",
            "Look for a quote that is never closed.",
          );
        }
        // Doubling keeps a long row from being scanned again for every chunk.
        await fill(2 * text.length + 1);
      }
      if (format === "csv" && last && TOTAL.test(last.key)) {
        source.note(
          last.line,
          `"${last.key}" was taken as a key. If this row is a sum, remove it and run this again.`,
        );
      }
    } finally {
      await iterator.return?.();
    }
  }
  return { format, header: reader.header, batches: batches(), fractionRead, failure };
}

function formatOf(path: string, head: string, hasColumns: boolean): RowFile["format"] {
  if (/\.(jsonl?|ndjson)$/i.test(path) || (hasColumns && /^\s*\{\s*"/.test(head))) return "jsonl";
  return hasColumns || /\.[ct]sv$/i.test(path) ? "csv" : "lines";
}
