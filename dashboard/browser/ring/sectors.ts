// The geometry of a ring's picture. Angles are in turns, clockwise from the top.
import type { ShardStatus } from "../api.ts";
import { greatest, sum } from "../totals.ts";

/** Any more would be too thin to see, so past this many shards a sector stands for a run of them. */
const SECTORS_MAX = 150;

export interface Span {
  readonly start: number;
  readonly end: number;
}

export interface Sector {
  readonly shards: readonly ShardStatus[];
  readonly held: Span;
  readonly due: Span;
  /** The worst of its shards, so that one in trouble among thousands still shows. */
  readonly load: number;
  readonly state: "serving" | "down" | "failing";
}

export function sectorsOf(all: readonly ShardStatus[]): Sector[] {
  const drawn = all.filter((shard) => shard.share > 0 || shard.fairShare > 0);
  const run = Math.ceil(drawn.length / SECTORS_MAX);
  const sectors: Sector[] = [];
  const after = (last: Span | undefined, size: number): Span => {
    const start = last?.end ?? 0;
    return { start, end: start + size };
  };
  for (let first = 0; first < drawn.length; first += run) {
    const shards = drawn.slice(first, first + run);
    const isFailing = shards.some((shard) => shard.health === "failing" && !shard.down);
    sectors.push({
      shards,
      held: after(
        sectors.at(-1)?.held,
        sum(shards, (shard) => shard.share),
      ),
      due: after(
        sectors.at(-1)?.due,
        sum(shards, (shard) => shard.fairShare),
      ),
      load: greatest(shards, (shard) => shard.load ?? 0),
      state: isFailing ? "failing" : shards.some((shard) => shard.down) ? "down" : "serving",
    });
  }
  return sectors;
}

export function point(turn: number, radius: number): string {
  const angle = turn * 2 * Math.PI;
  return `${(radius * Math.sin(angle)).toFixed(2)} ${(-radius * Math.cos(angle)).toFixed(2)}`;
}

/** In two halves, because one SVG arc cannot be a whole circle. */
function arcTo(from: number, to: number, radius: number): string {
  const arc = `A${radius} ${radius} 0 0 ${to > from ? 1 : 0}`;
  return `${arc} ${point((from + to) / 2, radius)}${arc} ${point(to, radius)}`;
}

/** A piece of a ring between two radii, as SVG path data, a little short of its neighbours. */
export function band({ start, end }: Span, inner: number, outer: number): string {
  const gap = Math.min(0.002, (end - start) * 0.14);
  const [from, to] = [start + gap, end - gap];
  return `M${point(from, outer)}${arcTo(from, to, outer)}L${point(to, inner)}${arcTo(to, from, inner)}z`;
}

/** A line for a label to follow, turned so that the text is never upside down. */
export function baseline({ start, end }: Span, radius: number): string {
  const middle = (start + end) / 2;
  const [from, to] = middle > 0.25 && middle < 0.75 ? [end, start] : [start, end];
  return `M${point(from, radius)}${arcTo(from, to, radius)}`;
}

export function turnAt(x: number, y: number): number {
  return (Math.atan2(x, -y) / (2 * Math.PI) + 1) % 1;
}
