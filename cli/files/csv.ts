// CSV. The column's name shows both where the header is and which separator the file uses.
import Papa from "papaparse";
import type { Reader, Source } from "./rows.ts";

const SEPARATORS = [",", ";", "\t", "|"];
const TITLE_ROWS_MAX = 20;

interface CsvRecord {
  readonly fields: string[];
  readonly text: string;
  readonly line: number;
  readonly isMisquoted: boolean;
}

interface Header extends CsvRecord {
  readonly separator: string;
  readonly titles: readonly CsvRecord[];
}

/** Splits text into records, each with its own text, counting lines from one call to the next. */
function splitter(
  separator: string,
  newline: Source["newline"],
  take: (record: CsvRecord) => void,
): Reader["read"] {
  let line = 1;
  return (chunk, isLast) => {
    let start = 0;
    const step = ({ data, errors, meta }: Papa.ParseStepResult<string[][]>): void => {
      const fields = data[0]!;
      const text = chunk.slice(start, meta.cursor);
      // Rows are split at LF alone, so that a file may mix its line endings.
      if (fields.at(-1)!.endsWith("\r") && !/\r"\s*$/.test(text)) fields.push(fields.pop()!.slice(0, -1));
      take({ fields, text, line, isMisquoted: errors.length > 0 });
      for (let at = text.indexOf(newline); at >= 0; at = text.indexOf(newline, at + 1)) line++;
      start = meta.cursor;
    };
    new Papa.Parser({ delimiter: separator, newline, step }).parse(chunk, 0, !isLast);
    return start;
  };
}

const isFilled = (field: string): boolean => field.trim() !== "";
const width = ({ fields }: CsvRecord): number => fields.filter(isFilled).length;

/** The exact name if the header has it, else any spelling that differs only in case and spaces. */
function indexesOf(name: string, { fields }: CsvRecord): number[] {
  const fold = fields.includes(name) ? String : (text: string): string => text.trim().toLowerCase();
  return fields.flatMap((field, i) => (fold(field) === fold(name) ? [i] : []));
}

function findHeader({ head, newline, keyColumn, failure }: Source): Header {
  const candidates = SEPARATORS.flatMap((separator) => {
    const records: CsvRecord[] = [];
    splitter(separator, newline, (record) => {
      if (records.length <= TITLE_ROWS_MAX && width(record) > 0) records.push(record);
    })(head, true);
    // A title is narrower than the header, so a row of data cannot be taken for one.
    return records
      .map((record, i): Header => ({ ...record, separator, titles: records.slice(0, i) }))
      .filter((header) => header.titles.every((title) => width(title) < width(header)));
  }).sort((left, right) => width(right) - width(left));

  const header = candidates.find((candidate) => indexesOf(keyColumn, candidate).length > 0);
  if (header) return header;
  if (!candidates[0]) throw failure(1, "the file is empty.");
  const { line, fields } = candidates[0];
  throw failure(
    line,
    `there is no column "${keyColumn}".`,
    `Choose one with --column: ${fields.slice(0, 20).join(", ").slice(0, 400)}`,
  );
}

export function csvReader(source: Source): Reader {
  const header = findHeader(source);
  const [keyAt, valueAt] = [{ name: source.keyColumn, isRequired: true }, source.valueColumn].map(
    (column) => {
      if (!column) return undefined;
      const { name, isRequired } = column;
      const indexes = indexesOf(name, header);
      if (indexes.length === 1 || (indexes.length === 0 && !isRequired)) return indexes[0];
      throw source.failure(
        header.line,
        `there is ${indexes.length ? "more than one" : "no"} column "${name}".`,
        `The columns are: ${header.fields.join(", ")}`,
      );
    },
  );
  if (header.titles.length > 0)
    source.note(header.line, "this is the header; the lines above it are left out.");
  const columns = header.fields.findLastIndex(isFilled) + 1;

  const read = splitter(header.separator, source.newline, ({ fields, text, line, isMisquoted }) => {
    if (line <= header.line || !fields.some(isFilled)) return;
    if (isMisquoted)
      throw source.failure(line, "a quoted field is not closed properly.", 'Inside quotes, write " as "".');
    // Any other count may mean that the fields have shifted, and the key with them.
    if (
      fields.length < columns ||
      (fields.length > header.fields.length && fields.slice(header.fields.length).some(isFilled))
    ) {
      throw source.failure(
        line,
        `the header has ${columns} fields and this row has ${fields.length}.`,
        "Quote any field that holds the separator, and remove rows that are not data.",
      );
    }
    if (columns > 1 && text === header.text)
      return source.note(line, "the header is repeated here, and left out.");
    source.add(fields[keyAt!]!, valueAt === undefined ? undefined : fields[valueAt], text, line);
  });
  return { header: header.text.endsWith(source.newline) ? header.text : header.text + source.newline, read };
}
