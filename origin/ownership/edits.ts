// How an enrolment and a commit change a shard's tenures.
import {
  type Batch,
  type Enrolment,
  type Pin,
  rangesOf,
  type Span,
  type Tenure,
  type Transfer,
} from "../../protocol/handoff.ts";
import { Scope, spanOf } from "../scope.ts";
import type { RangeEdit, TenureEdits, Tenures, Terms } from "./tenures.ts";

/** An older holder than these is refused, and the router then asks this shard itself. */
const CALLERS_MAX = 8;

/** The shard holds what the enrolment lists and nothing else. It still forwards what it gave away. */
export function enrolled(
  tenures: Tenures,
  self: string,
  enrolment: Enrolment,
  keepsPast: boolean,
): TenureEdits {
  const { version, groups } = enrolment;
  // The holders that it shared a span with know where that went, and have its records.
  const lose = (old: Tenure): Tenure =>
    old.holders.includes(self)
      ? { ...old, holders: old.holders.filter((id) => id !== self), since: version, wasHeld: true }
      : old;
  const ranges: RangeEdit[] = [];
  for (const { holders, ranges: bounds } of groups) {
    const change = (old?: Terms): Terms => ({
      holders,
      version,
      batch: old?.batch,
      since: version,
      callers: callersOf(old, []),
    });
    for (const range of rangesOf(bounds)) ranges.push({ ...range, change });
  }
  const held = new Scope(ranges);
  const pins = new Map<string, Tenure | null>();
  for (const [key, old] of tenures.pins) {
    pins.set(key, keepsPast && !held.has({ hash: old.start, key }) ? lose(old) : null);
  }
  for (const pin of enrolment.pins)
    pins.set(pin.key, pinned(self, pin, version, keepsPast ? tenures.of(pin) : undefined));
  return { everyRange: (old) => (keepsPast ? [lose(old)] : []), ranges, pins };
}

/** Notes who holds what the shard is about to copy, so that a copy left by an abort is never taken for the only one. */
export function expecting(tenures: Tenures, self: string, { transfers }: Batch): TenureEdits {
  const ranges: RangeEdit[] = [];
  const pins = new Map<string, Tenure>();
  for (const { spans, from } of transfers.filter(({ from }) => !from.includes(self))) {
    const change = (old?: Terms): Terms =>
      old?.successor === undefined
        ? { version: 0, since: 0, callers: [], ...old, holders: from, successor: from[0] }
        : old;
    for (const span of spans) {
      const { start, end, key } = span;
      if (key === undefined) ranges.push({ start, end, change });
      else pins.set(key, { ...change(tenures.of({ hash: start, key })), ...span });
    }
  }
  return { ranges, pins };
}

export function committed(tenures: Tenures, self: string, batch: Batch, version: number): TenureEdits {
  const ranges: RangeEdit[] = [];
  const pins = new Map<string, Tenure | null>();
  const gained: Span[] = [];
  for (const transfer of batch.transfers) {
    const change = (old?: Terms): Terms => ({ ...moved(self, transfer, version, old), batch: batch.id });
    for (const span of transfer.spans) {
      const { start, end, key } = span;
      if (key === undefined) {
        ranges.push({ start, end, change });
        if (!transfer.from.includes(self)) gained.push(span);
      } else if (batch.unpins && transfer.to.includes(self)) {
        // The key is part of its range again. That takes a note of its former holder, who will forward.
        pins.set(key, null);
        if (!ranges.some((edit) => edit.start === start)) ranges.push({ start, end, change });
      } else pins.set(key, { ...change(tenures.of({ hash: start, key })), ...span });
    }
  }
  // A holder of a range knows exactly which of its keys are pinned.
  const scope = new Scope(gained);
  for (const [key, { start: hash, holders }] of gained.length > 0 ? tenures.pins : []) {
    if (!holders.includes(self) && scope.has({ hash, key })) pins.set(key, null);
  }
  for (const pin of batch.pins)
    if (pin.holder !== self && scope.has(pin))
      pins.set(pin.key, pinned(self, pin, version, tenures.pins.get(pin.key)));
  return { ranges, pins };
}

function moved(self: string, { from, to, reseats }: Transfer, version: number, old?: Terms): Terms {
  const keepsSeat = old !== undefined && from.includes(self) && !reseats;
  return {
    holders: to,
    version,
    since: keepsSeat ? old.since : version,
    successor: to.includes(self) ? undefined : (to.find((id) => !from.includes(id)) ?? to[0]),
    callers: callersOf(old, from),
  };
}

/** Whether records under this tenure are copies that a handoff has left. A mere note of another's pin says no such thing. */
export function isGivenUp(self: string, { holders, successor, wasHeld }: Terms): boolean {
  return !holders.includes(self) && (successor !== undefined || wasHeld === true);
}

function pinned(self: string, pin: Pin, version: number, old: Terms | undefined): Tenure {
  const wasHeld = old && (old.holders.includes(self) || isGivenUp(self, old));
  return {
    ...spanOf(pin),
    holders: [pin.holder],
    version,
    since: version,
    wasHeld,
    callers: callersOf(old, []),
  };
}

function callersOf(old: Terms | undefined, latest: readonly string[]): string[] {
  return [...new Set([...latest, ...(old?.callers ?? [])])].slice(0, CALLERS_MAX);
}
