import type { Draft } from "./draft.ts";

export const NOBODY = -1;

/** The rules by which shards may hand something on: a copy, or the ownership of a slot. */
export interface Exchange {
  /** How many more a shard should give; negative for how many more it should take. */
  surplus(shard: number): number;
  /** Lists the cells that may change hands, those best given first. It is called many times. */
  offer(visit: (cell: number) => void): void;
  /** Makes a function that names one of `shards`, still open, that may take a cell; else `NOBODY`. */
  takerAmong(shards: readonly number[], isOpen: (shard: number) => boolean): (cell: number) => number;
  /** Hands the cell over, unless an earlier link of the chain has made that wrong. */
  move(cell: number, taker: number): void;
}

/** Each shard's cells are `cells[starts[shard]]` up to `cells[starts[shard + 1]]`. */
interface Offers {
  readonly starts: Int32Array;
  readonly cells: Int32Array;
}

/**
 * Moves surplus to the shards that are short, through go-betweens where no direct move is allowed:
 * A gives to B, and B gives something else to C. This is Dinic's maximum flow, so it takes the
 * shortest chains first and stops only when none is left.
 */
export function passAlongChains(draft: Draft, exchange: Exchange): void {
  const shards = [...draft.held.keys()];
  for (let left = Infinity; ; ) {
    const givers = shards.filter((shard) => exchange.surplus(shard) > 0);
    const takers = shards.filter((shard) => exchange.surplus(shard) < 0);
    const surplus = givers.reduce((total, shard) => total + exchange.surplus(shard), 0);
    if (surplus === 0 || takers.length === 0 || surplus >= left) return;
    left = surplus;
    passOnce(exchange, gather(draft, exchange), givers, takers);
  }
}

function gather(draft: Draft, exchange: Exchange): Offers {
  const { cells, held } = draft;
  const starts = new Int32Array(held.length + 1);
  exchange.offer((cell) => starts[cells[cell]! + 1]!++);
  for (let shard = 0; shard < held.length; shard++) starts[shard + 1]! += starts[shard]!;
  const offered = draft.scratch(starts[held.length]!);
  const next = starts.slice();
  exchange.offer((cell) => {
    offered[next[cells[cell]!]!++] = cell;
  });
  return { starts, cells: offered };
}

function passOnce(exchange: Exchange, { starts, cells }: Offers, givers: number[], takers: number[]): void {
  const UNREACHED = -1;
  const SPENT = -2;
  /** How many moves lie between a shard and one that is short. */
  const distance = new Int32Array(starts.length - 1).fill(UNREACHED);
  const next = starts.slice();
  const takerAt: ((cell: number) => number)[] = [];

  /** Skips a shard's cells that nobody at `level` can take, and names the taker of the first that is left. */
  const nextTaker = (shard: number, level: number): number => {
    for (; next[shard]! < starts[shard + 1]!; next[shard]!++) {
      const taker = takerAt[level]!(cells[next[shard]!]!);
      if (taker !== NOBODY) return taker;
    }
    return NOBODY;
  };

  let unreached = [...distance.keys()];
  for (let reached = takers, level = 0; reached.length > 0; level++) {
    for (const shard of reached) distance[shard] = level;
    if (givers.every((shard) => distance[shard] !== UNREACHED)) break;
    takerAt.push(exchange.takerAmong(reached, (shard) => distance[shard] === level));
    unreached = unreached.filter((shard) => distance[shard] === UNREACHED);
    reached = unreached.filter((shard) => {
      next[shard] = starts[shard]!;
      return nextTaker(shard, level) !== NOBODY;
    });
  }

  const giveOne = (shard: number): boolean => {
    const level = distance[shard]! - 1;
    for (let taker = nextTaker(shard, level); taker !== NOBODY; taker = nextTaker(shard, level)) {
      if (level === 0 ? exchange.surplus(taker) < 0 : giveOne(taker)) {
        exchange.move(cells[next[shard]!++]!, taker);
        return true;
      }
      distance[taker] = SPENT;
    }
    return false;
  };
  for (const giver of givers.sort((a, b) => distance[a]! - distance[b]!)) {
    while (distance[giver]! > 0 && exchange.surplus(giver) > 0) {
      if (!giveOne(giver)) distance[giver] = SPENT;
    }
  }
}
