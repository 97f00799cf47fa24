// The receiver's side of a copy. Digests of chunks find where two shards differ, and the fingerprints of
// each record there find exactly what. No step is probabilistic, short of a collision in 128 bits.
import { type Finding, type Position, parseJson } from "../protocol/handoff.ts";
import { firstNot } from "../ring/search.ts";
import type { Scope, Window } from "./scope.ts";
import { comparePositions, positionOf, type Storage, type StoredRecord } from "./storage.ts";
import {
  type Comparison,
  decodePage,
  digestOf,
  fingerprint,
  type Page,
  type Pull,
  printText,
  sizeOf,
} from "./summary.ts";

const CHUNK_RECORDS = 256;
const STEP_CHUNKS = 8;
const STEP_PAGES = 8;

export interface Reconciliation {
  readonly storage: Storage;
  readonly scope: Scope;
  /** `mirror` ends with the source's records and no others; `merge` takes those that are newer. */
  readonly mode: "mirror" | "merge";
  /** In a merge, also take a different record with the same stamp. */
  readonly yieldsTies?: boolean;
  /** Change nothing. */
  readonly dryRun?: boolean;
  ask(name: "compare" | "pull", body: Comparison | Pull): Promise<Uint8Array>;
  found?(problem: Finding["problem"], position: Position): void;
}

export interface Step {
  /** Where to go on. Absent at the end. */
  readonly next?: Position;
  readonly records: number;
  readonly bytes: number;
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
    records += chunk.held.length;
    let rest = chunk;
    for (let coming = same[index] ? undefined : pull(task, rest); coming; ) {
      const page = await coming;
      const { next } = page;
      const covered = next
        ? firstNot(rest.held, (held) => comparePositions(held, next) <= 0)
        : rest.held.length;
      const held = rest.held.slice(0, covered);
      rest = { after: next, until: chunk.until, held: rest.held.slice(covered) };
      // The source reads the next page while this one is written.
      coming = next && ++pages < STEP_PAGES ? pull(task, rest) : undefined;
      coming?.catch(() => {});
      bytes += await apply(task, held, page);
      if (next && !coming) return { next, records: records - rest.held.length, bytes };
    }
  }
  return { next: chunks.at(-1)!.until, records, bytes };
}

/** Returns the bytes taken. */
export async function reconcile(task: Reconciliation): Promise<number> {
  let [after, bytes] = [undefined as Position | undefined, 0];
  do {
    const step = await reconcileStep(task, after);
    after = step.next;
    bytes += step.bytes;
  } while (after);
  return bytes;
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
  const { after } = chunks[0]!;
  const answer = await task.ask("compare", {
    spans: task.scope.spansIn({ after, until: chunks.at(-1)!.until }),
    after,
    chunks: chunks.map(({ until, held }) => ({
      until,
      count: held.length,
      digest: digestOf(held.map(({ print }) => print)),
    })),
  });
  return parseJson<{ same: boolean[] }>(answer).same;
}

async function pull(task: Reconciliation, { after, until, held }: HeldChunk): Promise<Page> {
  const spans = task.scope.spansIn({ after, until });
  const have = held.map(({ print }) => printText(print));
  return decodePage(await task.ask("pull", { spans, after, until, have, bare: task.dryRun === true }));
}

async function apply(task: Reconciliation, held: readonly Held[], page: Page): Promise<number> {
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
  for (const own of mode === "mirror" ? unmatched.values() : []) {
    found?.("extra", own);
    dropped.push(own);
  }
  if (task.dryRun) return 0;
  if (dropped.length > 0) await storage.remove(dropped.map(positionOf));
  if (taken.length > 0) await storage.put(taken);
  return taken.reduce((sum, record) => sum + sizeOf(record), 0);
}

function nameOf({ key, id }: Position): string {
  return `${key.length}:${key}${id}`;
}
