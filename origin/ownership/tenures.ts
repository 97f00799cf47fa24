// Who holds what, as far as this shard knows.
import type { Span, Tenure } from "../../protocol/handoff.ts";
import { firstNot } from "../../ring/search.ts";
import type { Place } from "../scope.ts";

/** Ranges are stored by the top bits of their hashes, so that a commit rewrites few of them. */
const BUCKET_BITS = 24;
const BUCKETS = 2 ** (32 - BUCKET_BITS);

export type Terms = Omit<Tenure, keyof Span>;

export interface RangeEdit extends Span {
  /** Called for each part of the range that has terms of its own, or none. */
  change(old: Terms | undefined): Terms;
}

export interface TenureEdits {
  /** Applied to every range before `ranges` are. */
  readonly everyRange?: (old: Tenure) => Tenure[];
  readonly ranges?: readonly RangeEdit[];
  readonly pins?: ReadonlyMap<string, Tenure | null>;
}

export class Tenures {
  readonly pins = new Map<string, Tenure>();
  readonly buckets: Tenure[][] = Array.from({ length: BUCKETS }, () => []);

  of({ hash, key }: Place): Tenure | undefined {
    const bucket = this.buckets[hash >>> BUCKET_BITS] ?? [];
    const range = bucket[firstNot(bucket, ({ end }) => end < hash)];
    return this.pins.get(key) ?? (range && range.start <= hash ? range : undefined);
  }

  ranges(): Tenure[] {
    return this.buckets.flat();
  }

  all(): Tenure[] {
    return [...this.ranges(), ...this.pins.values()];
  }

  /** The tenures that a span meets, and `undefined` if a part of it has none. */
  within({ start, end, key }: Span): (Tenure | undefined)[] {
    if (key !== undefined) return [this.of({ hash: start, key })];
    const met = this.buckets
      .slice(start >>> BUCKET_BITS, (end >>> BUCKET_BITS) + 1)
      .flatMap((bucket) => bucket.filter((tenure) => tenure.start <= end && tenure.end >= start));
    const covered = met.reduce(
      (sum, part) => sum + Math.min(part.end, end) - Math.max(part.start, start) + 1,
      0,
    );
    return covered === end - start + 1 ? met : [...met, undefined];
  }

  /** The parts of a span that have no tenure for which `counts` is true. */
  gapsIn(span: Span, counts: (tenure: Tenure) => boolean): Span[] {
    const met = this.within(span).filter((tenure) => tenure !== undefined && counts(tenure)) as Tenure[];
    if (span.key !== undefined) return met.length > 0 ? [] : [span];
    return [...met, { start: span.end + 1 }]
      .map(({ start }, i) => ({ start: (met[i - 1]?.end ?? span.start - 1) + 1, end: start - 1 }))
      .filter(({ start, end }) => start <= end);
  }

  /** The buckets that the edits change, as they would be afterwards. */
  *editedBuckets({ everyRange, ranges = [] }: TenureEdits): Generator<[index: number, Tenure[]]> {
    if (!everyRange && ranges.length === 0) return;
    const byBucket = cutByBucket(ranges);
    for (const [index, old] of this.buckets.entries()) {
      const edits = byBucket.get(index) ?? [];
      if (edits.length > 0 || (everyRange && old.length > 0))
        yield [index, overlay(everyRange ? old.flatMap(everyRange) : old, edits)];
    }
  }
}

function cutByBucket(edits: readonly RangeEdit[]): Map<number, RangeEdit[]> {
  const buckets = new Map<number, RangeEdit[]>();
  const size = 2 ** BUCKET_BITS;
  for (const { start, end, change } of edits.toSorted((a, b) => a.start - b.start)) {
    for (let index = start >>> BUCKET_BITS; index <= end >>> BUCKET_BITS; index++) {
      const part = {
        start: Math.max(start, index * size),
        end: Math.min(end, (index + 1) * size - 1),
        change,
      };
      if (!buckets.get(index)?.push(part)) buckets.set(index, [part]);
    }
  }
  return buckets;
}

/** Both lists ascend, and neither overlaps itself. */
function overlay(tenures: readonly Tenure[], edits: readonly RangeEdit[]): Tenure[] {
  const result: Tenure[] = [];
  const rest = tenures.toReversed();
  for (const edit of edits) {
    while ((rest.at(-1)?.end ?? Infinity) < edit.start) result.push(...rest.splice(-1));
    for (let start = edit.start; start <= edit.end; ) {
      const ahead = rest.at(-1);
      const old = ahead && ahead.start <= start ? rest.pop() : undefined;
      const end = Math.min(edit.end, old ? old.end : (ahead?.start ?? Infinity) - 1);
      if (old && old.start < start) result.push({ ...old, end: start - 1 });
      if (old && old.end > end) rest.push({ ...old, start: end + 1 });
      result.push({ ...edit.change(old), start, end });
      start = end + 1;
    }
  }
  return [...result, ...rest.reverse()];
}
