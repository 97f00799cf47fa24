// Weighted highest-random-weight, slot by slot. docs/moving-in.md gives the formula for other languages.
import { finish, mix, murmur3 } from "../../hash/murmur3.ts";
import type { Shard, Spec } from "../../spec.ts";
import { cellsFor, slotCount, type Table } from "../../table.ts";
import type { Layout } from "../layout.ts";

/** It cannot follow the number of shards: a new size would draw every slot anew. */
const DEFAULT_SLOT_BITS = 18;

export function rendezvousSeed(shard: Shard): number {
  return murmur3(shard.id, 0);
}

/** `previous` only saves time. The table depends on the spec alone. */
export function rendezvous(spec: Spec, previous?: Layout): Table {
  const { shards, replicas, slotBits = DEFAULT_SLOT_BITS } = spec;
  const slots = 2 ** slotBits;
  const table = { slotBits, replicas, cells: new (cellsFor(shards.length))(slots * replicas) };
  const everyone = [...shards.keys()].filter((index) => shards[index]!.weight > 0);
  const before = previous && isReusable(previous, table) ? previous : undefined;
  const survivors = before ? unchangedShards(before.spec.shards, shards) : [];
  const survived = new Set(survivors);
  // Where a slot's holders are all unchanged, they still beat every other unchanged shard.
  const rematch = [
    ...new Array<number>(replicas).fill(0),
    ...everyone.filter((index) => !survived.has(index)),
  ];

  const contest = new Contest(shards, replicas);
  for (let slot = 0; slot < slots; slot++) {
    let intact = before !== undefined;
    for (let replica = 0; intact && replica < replicas; replica++) {
      rematch[replica] = survivors[before!.table.cells[replica * slots + slot]!]!;
      intact = rematch[replica]! >= 0;
    }
    const winners = contest.run(slot, intact ? rematch : everyone);
    for (let replica = 0; replica < replicas; replica++)
      table.cells[replica * slots + slot] = winners[replica]!;
  }
  return table;
}

function isReusable({ spec, table: old, partial, tuning }: Layout, table: Table): boolean {
  const sameShape = !old.points && old.replicas === table.replicas && slotCount(old) === slotCount(table);
  return spec.placement === "rendezvous" && !partial && !tuning && sameShape;
}

/** For each old shard, its new index if it has the same id and weight, else -1. */
function unchangedShards(before: readonly Shard[], after: readonly Shard[]): number[] {
  const identity = (shard: Shard): string => `${shard.id} ${shard.weight}`;
  const indexes = new Map(after.map((shard, index) => [identity(shard), index]));
  return before.map((shard) => indexes.get(identity(shard)) ?? -1);
}

/** Each shard draws an exponential cost at the rate of its weight. The lowest win, and a tie goes to the first id. */
class Contest {
  private readonly seeds: Int32Array;
  private readonly weights: Float64Array;
  private readonly costs: Float64Array;
  private readonly winners: Int32Array;

  constructor(shards: readonly Shard[], places: number) {
    this.seeds = Int32Array.from(shards, rendezvousSeed);
    this.weights = Float64Array.from(shards, (shard) => shard.weight);
    this.costs = new Float64Array(places);
    this.winners = new Int32Array(places);
  }

  run(slot: number, entrants: readonly number[]): Int32Array {
    const { seeds, weights, costs, winners } = this;
    const last = costs.length - 1;
    for (let place = 0; place <= last; place++) costs[place] = Infinity;
    let costToBeat = Infinity;
    for (let i = 0; i < entrants.length; i++) {
      const shard = entrants[i]!;
      const draw = ((finish(mix(seeds[shard]!, slot), 0, 4) >>> 0) + 0.5) / 2 ** 32;
      // -ln(x) is at least 1 - x, so most entrants lose without a logarithm.
      if (1 - draw > costToBeat * weights[shard]!) continue;
      const cost = -Math.log(draw) / weights[shard]!;
      let place = last;
      while (place >= 0 && (cost < costs[place]! || (cost === costs[place] && shard < winners[place]!))) {
        if (place < last) {
          costs[place + 1] = costs[place]!;
          winners[place + 1] = winners[place]!;
        }
        costs[place] = cost;
        winners[place--] = shard;
      }
      costToBeat = costs[last]!;
    }
    return winners;
  }
}
