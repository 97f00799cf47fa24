// The formats with one row a line: plain keys, and JSON Lines.
import { findNodeAtLocation, parseTree } from "jsonc-parser";
import type { Reader, Source } from "./rows.ts";

function eachLine({ newline }: Source, take: (content: string, row: string, line: number) => void): Reader {
  let line = 0;
  return {
    header: "",
    read(text: string, isLast: boolean): number {
      let start = 0;
      while (start < text.length) {
        const found = text.indexOf(newline, start);
        if (found < 0 && !isLast) break;
        const end = found < 0 ? text.length : found;
        const content = text.slice(start, text[end - 1] === "\r" ? end - 1 : end);
        line++;
        if (content.trim() !== "") take(content, text.slice(start, end + 1), line);
        start = end + 1;
      }
      return start;
    },
  };
}

export function linesReader(source: Source): Reader {
  return eachLine(source, (key, row, line) => source.add(key, undefined, row, line));
}

export function jsonLinesReader(source: Source): Reader {
  const { keyColumn, valueColumn } = source;

  function field(record: Record<string, unknown>, name: string, json: string, line: number): string {
    const value = record[name];
    if (typeof value === "string") return value;
    if (Number.isSafeInteger(value)) return String(value);
    if (typeof value === "number") {
      // A 64-bit id does not survive as a number.
      const { offset, length } = findNodeAtLocation(parseTree(json)!, [name])!;
      return json.slice(offset, offset + length);
    }
    if (Object.hasOwn(record, name)) throw source.failure(line, `"${name}" is neither text nor a number.`);
    throw source.failure(
      line,
      `there is no field "${name}".`,
      `Choose one with --column: ${Object.keys(record).slice(0, 20).join(", ")}`,
    );
  }

  return eachLine(source, (json, row, line) => {
    const record = objectIn(json);
    if (!record)
      throw source.failure(
        line,
        "the line is not a JSON object.",
        "JSON Lines has one whole object on each line.",
      );
    const hasValue = valueColumn && (valueColumn.isRequired || Object.hasOwn(record, valueColumn.name));
    const value = hasValue ? field(record, valueColumn.name, json, line) : undefined;
    source.add(field(record, keyColumn, json, line), value, row, line);
  });
}

function objectIn(json: string): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(json);
    return typeof value === "object" && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
