// The receiver's side of a copy. Digests of chunks find where two shards differ, and the fingerprints of
// each record there find exactly what. No step is probabilistic, short of a collision in 128 bits.
import * as z from "zod/mini";
import { parseMessage } from "../../protocol/call.ts";
import type { Finding, Position } from "../../protocol/handoff.ts";
import { firstNot } from "../../ring/search.ts";
import type { Scope, Window } from "../scope.ts";
import { comparePositions, positionOf, type Storage, type StoredRecord, sizeOf } from "../storage.ts";
import {
  type Comparison,
  decodePage,
  digestOf,
  fingerprint,
  type Page,
  type Pull,
  printText,
} from "./summary.ts";

const CHUNK_RECORDS = 256;
const STEP_CHUNKS = 8;
const STEP_PAGES = 16;

const verdicts = z.object({ same: z.array(z.boolean()) });

/** `mirror` ends with the source's records and no others; `merge` takes those that are newer. */
export type Mode = "mirror" | "merge";

export interface Reconciliation {
  readonly storage: Storage;
  readonly scope: Scope;
  readonly mode: Mode;
  /** In a merge, also take a different record with the same stamp. */
  readonly yieldsTies?: boolean;
  /** In a merge, whether a record of its own that the source lacks is to go. */
  isDeleted?(own: Position & { readonly stamp: string }): boolean;
  /** Change nothing. */
  readonly dryRun?: boolean;
  ask(name: "compare" | "pull", body: Comparison | Pull): Promise<Uint8Array>;
  found?(problem: Finding["problem"], position: Position): void;
}

/** What the receiver has stored. */
export interface Taken {
  readonly records: number;
  readonly bytes: number;
}

interface Step extends Taken {
  /** Where to go on. Absent at the end. */
  readonly next?: Position;
}

interface Held extends Position {
  readonly stamp: string;
  readonly print: Uint8Array;
}

interface HeldChunk extends Window {
  readonly held: readonly Held[];
}

/** A bounded part of the work, in memory and in calls to the source. */
export async function reconcileStep(task: Reconciliation, after?: Position): Promise<Step> {
  const chunks = await readChunks(task, after);
  const same = chunks.length > 1 ? await compare(task, chunks) : [];
  let [records, bytes, pages] = [0, 0, 0];
  for (const [index, chunk] of chunks.entries()) {
    let rest = chunk;
    for (let coming = same[index] ? undefined : pull(task, rest); coming; ) {
      const page: Page = await coming;
      const { next } = page;
      const covered = next
        ? firstNot(rest.held, (held) => comparePositions(held, next) <= 0)
        : rest.held.length;
      const held = rest.held.slice(0, covered);
      rest = { after: next, until: chunk.until, held: rest.held.slice(covered) };
      // The source reads the next page while this one is written.
      coming = next && ++pages < STEP_PAGES ? pull(task, rest) : undefined;
      coming?.catch(() => {});
      // A synchronous storage would keep the request from leaving.
      if (coming) await new Promise((resolve) => setTimeout(resolve, 0));
      for (const record of await apply(task, held, page)) {
        records++;
        bytes += sizeOf(record);
      }
      if (next && !coming) return { next, records, bytes };
    }
  }
  return { next: chunks.at(-1)?.until, records, bytes };
}

export async function reconcile(task: Reconciliation): Promise<Taken> {
  let total = await reconcileStep(task);
  while (total.next) {
    const step = await reconcileStep(task, total.next);
    total = { ...step, records: total.records + step.records, bytes: total.bytes + step.bytes };
  }
  return total;
}

async function readChunks({ storage, scope }: Reconciliation, after?: Position): Promise<HeldChunk[]> {
  const chunks: HeldChunk[] = [];
  let held: Held[] = [];
  for await (const page of scope.pages(storage, { after })) {
    for (const record of page) {
      held.push({ ...positionOf(record), stamp: record.stamp, print: fingerprint(record) });
      if (held.length < CHUNK_RECORDS) continue;
      chunks.push({ after: chunks.at(-1)?.until ?? after, until: positionOf(record), held });
      if (chunks.length === STEP_CHUNKS) return chunks;
      held = [];
    }
  }
  return [...chunks, { after: chunks.at(-1)?.until ?? after, held }];
}

async function compare(task: Reconciliation, chunks: readonly HeldChunk[]): Promise<boolean[]> {
  const after = chunks[0]?.after;
  const answer = await task.ask("compare", {
    spans: task.scope.spansIn({ after, until: chunks.at(-1)?.until }),
    after,
    chunks: chunks.map(({ until, held }) => ({
      until,
      count: held.length,
      digest: digestOf(held.map(({ print }) => print)),
    })),
  });
  return parseMessage(verdicts, answer).same;
}

async function pull(task: Reconciliation, { after, until, held }: HeldChunk): Promise<Page> {
  const spans = task.scope.spansIn({ after, until });
  const have = held.map(({ print }) => printText(print));
  return decodePage(await task.ask("pull", { spans, after, until, have, bare: task.dryRun === true }));
}

/** Returns the records that it has stored. */
async function apply(task: Reconciliation, held: readonly Held[], page: Page): Promise<StoredRecord[]> {
  const { storage, scope, mode, found } = task;
  const same = new Set(page.same);
  const unmatched = new Map(held.filter((_, index) => !same.has(index)).map((own) => [nameOf(own), own]));
  const taken: StoredRecord[] = [];
  const dropped: Position[] = [];
  for (const record of page.records) {
    if (!scope.has(record)) throw new Error("the source sent a record that was not asked for");
    const own = unmatched.size > 0 ? unmatched.get(nameOf(record)) : undefined;
    if (own) unmatched.delete(nameOf(own));
    if (
      own &&
      mode === "merge" &&
      (own.stamp > record.stamp || (own.stamp === record.stamp && !task.yieldsTies))
    ) {
      continue;
    }
    // `put` would keep the greater stamp.
    if (own && own.stamp > record.stamp) dropped.push(own);
    found?.(own ? "differs" : "missing", record);
    taken.push(record);
  }
  for (const own of unmatched.values()) {
    if (mode === "merge" && !task.isDeleted?.(own)) continue;
    found?.("extra", own);
    dropped.push(own);
  }
  if (task.dryRun) return [];
  if (dropped.length > 0) await storage.remove(dropped.map(positionOf));
  if (taken.length > 0) await storage.put(taken);
  return taken;
}

function nameOf({ key, id }: Position): string {
  return `${key.length}:${key}${id}`;
}
