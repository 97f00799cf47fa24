// What each shard holds, turned inside out once for each table, so that enrolling 10,000 shards is linear.

import { type Enrolment, HASH_MAX, type Pin } from "../../../protocol/handoff.ts";
import { indexById, type Layout } from "../../../ring/build/layout.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import { arcEnd } from "../../../ring/build/moves.ts";
import { hasher } from "../../../ring/hash/index.ts";
import { holdersOf, slotCount, slotOf, type Table } from "../../../ring/table.ts";

interface Index {
  readonly shards: ReadonlyMap<string, number>;
  /** Shard `i` has the slots from `slots[starts[i]]` up to `slots[starts[i + 1]]`. */
  readonly starts: Uint32Array;
  readonly slots: Uint32Array;
  /** For each shard, its own pins and those of keys in its slots. */
  readonly pins: ReadonlyMap<string, readonly Pin[]>;
}

const indexed = memoized(indexOf);

/** By the pins, not the layout: each batch makes a new layout with the same pins. */
const hashedPins = new WeakMap<Layout["pins"], readonly Pin[]>();

export function pinsOf({ spec, pins }: Layout): readonly Pin[] {
  if (pins.size === 0) return [];
  if (!hashedPins.has(pins)) {
    const hash = hasher(spec.hash, spec.seed);
    hashedPins.set(
      pins,
      Array.from(pins, ([key, holder]) => ({ hash: hash(key) >>> 0, key, holder })),
    );
  }
  return hashedPins.get(pins)!;
}

export function holdersAt({ spec, table }: Layout, hash: number): string[] {
  return holdersOf(table, slotOf(table, hash)).map((index) => spec.shards[index]!.id);
}

export function holdersOfKey(layout: Layout, key: string, hash: number): string[] {
  const pin = layout.pins.get(key);
  return pin === undefined ? holdersAt(layout, hash) : [pin];
}

export function holdingsOf(layout: Layout, id: string): Pick<Enrolment, "groups" | "pins"> {
  const { table } = layout;
  const { shards, starts, slots, pins } = indexed(layout);
  const index = shards.get(id);
  const arcs = index === undefined ? [] : [...new Set(slots.slice(starts[index], starts[index + 1]).sort())];
  if (table.points && arcs[0] === 0) arcs.push(slotCount(table));

  const groups = new Map<string, { holders: string[]; ranges: number[] }>();
  for (const arc of arcs) {
    const [start, end] = [arc === 0 ? 0 : arcEnd(table, arc - 1) + 1, arcEnd(table, arc)];
    if (start > Math.min(end, HASH_MAX)) continue;
    const holders = holdersAt(layout, end);
    const group = groups.get(holders.join()) ?? { holders, ranges: [] };
    groups.set(holders.join(), group);
    if (group.ranges.at(-1) === start - 1) group.ranges[group.ranges.length - 1] = end;
    else group.ranges.push(start, end);
  }
  return { groups: [...groups.values()], pins: pins.get(id) ?? [] };
}

export function isHolder(layout: Layout, id: string): boolean {
  const { groups, pins } = holdingsOf(layout, id);
  return groups.length > 0 || pins.some(({ holder }) => holder === id);
}

function indexOf(layout: Layout): Index {
  const pins = new Map<string, Pin[]>();
  for (const pin of pinsOf(layout)) {
    for (const id of new Set([pin.holder, ...holdersAt(layout, pin.hash)])) {
      if (!pins.get(id)?.push(pin)) pins.set(id, [pin]);
    }
  }
  return {
    shards: indexById(layout.spec.shards),
    ...slotsByShard(layout.table, layout.spec.shards.length),
    pins,
  };
}

function slotsByShard(table: Table, shardCount: number): Pick<Index, "starts" | "slots"> {
  const { cells } = table;
  const count = slotCount(table);
  const starts = new Uint32Array(shardCount + 1);
  for (const shard of cells) starts[shard + 1]!++;
  for (let shard = 0; shard < shardCount; shard++) starts[shard + 1]! += starts[shard]!;
  const next = starts.slice();
  const slots = new Uint32Array(cells.length);
  for (let cell = 0; cell < cells.length; cell++) slots[next[cells[cell]!]!++] = cell % count;
  return { starts, slots };
}
