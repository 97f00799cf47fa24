// What two shards exchange to find the records in which they differ, and the source's side of it.
import { sha256 } from "@noble/hashes/sha2";
import { concatBytes, utf8ToBytes } from "@noble/hashes/utils";
import { base64nopad } from "@scure/base";
import * as z from "zod/mini";
import { parseMessage } from "../../protocol/call.ts";
import { list, type Position, position, span } from "../../protocol/handoff.ts";
import type { Window } from "../scope.ts";
import { positionOf, type StoredRecord, sizeOf } from "../storage.ts";

const PRINT_BYTES = 16;
/** A larger record travels alone. */
const PAGE_BYTES = 1024 * 1024;
const PAGE_RECORDS = 2048;

const selection = z.object({
  spans: list(span),
  after: z.optional(position),
  /** The source has handed these spans to the caller, who has lost them. */
  isLeftover: z.optional(z.boolean()),
});
export type Selection = z.infer<typeof selection>;

export const comparison = z.extend(selection, {
  /** Runs of the receiver's records. Each begins where the one before it ends. */
  chunks: list(z.object({ until: z.optional(position), count: z.number(), digest: z.string() })),
});
export type Comparison = z.infer<typeof comparison>;

export const pull = z.extend(selection, {
  until: z.optional(position),
  /** The fingerprints of the receiver's records in the window. */
  have: list(z.string()),
  /** Send no values: the receiver only wants to know what differs. */
  bare: z.optional(z.boolean()),
});
export type Pull = z.infer<typeof pull>;

type Row = [hash: number, key: string, id: string, stamp: string, valueLength: number];
const ROW_TYPES = ["number", "string", "string", "string", "number"];

const pageHead = z.object({
  // One check for all, since a schema for each row slows a copy down.
  rows: z.custom<Row[]>(
    (rows) =>
      Array.isArray(rows) && rows.every((row) => ROW_TYPES.every((type, i) => typeof row?.[i] === type)),
  ),
  same: z.array(z.number()),
  next: z.optional(position),
});

export interface Page {
  readonly records: readonly StoredRecord[];
  /** Indexes into `have` of the records that the source has too. */
  readonly same: readonly number[];
  /** Where the page ends, if that is before the window does. */
  readonly next?: Position;
}

export type Reader = (window: Window) => AsyncIterable<StoredRecord[]>;

export function fingerprint({ key, id, stamp, value }: StoredRecord): Uint8Array {
  const fields = [key, id, stamp].map((text) => utf8ToBytes(text));
  const head = `${fields.map((field) => field.length).join()},${value?.length ?? -1}:`;
  const hash = sha256.create().update(head);
  for (const field of fields) hash.update(field);
  if (value) hash.update(value);
  return hash.digest().subarray(0, PRINT_BYTES);
}

export function printText(print: Uint8Array): string {
  return base64nopad.encode(print);
}

export function digestOf(prints: readonly Uint8Array[]): string {
  return printText(sha256(concatBytes(...prints)).subarray(0, PRINT_BYTES));
}

/** For each chunk, whether the source's records in its window are the same. */
export async function answerComparison(read: Reader, { after, chunks }: Comparison): Promise<boolean[]> {
  const same: boolean[] = [];
  for (const [index, { until, count, digest }] of chunks.entries()) {
    const prints: Uint8Array[] = [];
    for await (const page of read({ after: chunks[index - 1]?.until ?? after, until })) {
      prints.push(...page.map(fingerprint));
      if (prints.length > count) break;
    }
    same.push(prints.length === count && digestOf(prints) === digest);
  }
  return same;
}

export async function answerPull(read: Reader, pull: Pull): Promise<Page> {
  const have = new Map(pull.have.map((print, index) => [print, index]));
  const records: StoredRecord[] = [];
  const same: number[] = [];
  let bytes = 0;
  let last: Position | undefined;
  for await (const page of read(pull)) {
    for (const record of page) {
      // A first copy has nothing to compare with, and so costs no hashing.
      const index = have.size > 0 ? have.get(printText(fingerprint(record))) : undefined;
      if (index !== undefined) same.push(index);
      else {
        bytes += sizeOf(record);
        const isFull = records.length === PAGE_RECORDS || (records.length > 0 && bytes > PAGE_BYTES);
        if (last && isFull) return { records, same, next: positionOf(last) };
        records.push(pull.bare ? { ...record, value: null } : record);
      }
      last = record;
    }
  }
  return { records, same };
}

/** A line of JSON, then the values one after another. */
export function encodePage({ records, same, next }: Page): Uint8Array<ArrayBuffer> {
  const rows = records.map(({ hash, key, id, stamp, value }) => [hash, key, id, stamp, value?.length ?? -1]);
  const head = utf8ToBytes(`${JSON.stringify({ rows, same, next })}\n`);
  return concatBytes(
    head,
    ...records.flatMap(({ value }) => (value ? [value] : [])),
  ) as Uint8Array<ArrayBuffer>;
}

export function decodePage(bytes: Uint8Array): Page {
  let at = bytes.indexOf(0x0a) + 1;
  const { rows, same, next } = parseMessage(pageHead, bytes.subarray(0, at));
  const records = rows.map(([hash, key, id, stamp, length]): StoredRecord => {
    const value = length < 0 ? null : bytes.subarray(at, at + length);
    at += value ? length : 0;
    return { hash, key, id, stamp, value };
  });
  if (at !== bytes.length) throw new Error("a page of records was cut short");
  return { records, same, next };
}
