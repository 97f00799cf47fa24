import { md5 } from "../../hash/md5.ts";
import { sum } from "../balanced/shares.ts";
import type { PointScheme } from "./point-ring.ts";

const DIGESTS_PER_SHARD = 40;
const POINTS_PER_DIGEST = 4;
const { fround } = Math;

/** The C library works in single precision, which gives 61 equal servers 39 digests each. */
export const libketama = ketama((weight, totalWeight, shardCount) =>
  fround(fround(fround(weight) / fround(totalWeight)) * DIGESTS_PER_SHARD * shardCount),
);

/** The npm package, with its default options. The order of the operations decides the rounding. */
export const hashring = ketama(
  (weight, totalWeight, shardCount) => (weight / totalWeight) * DIGESTS_PER_SHARD * shardCount,
);

function ketama(digests: (weight: number, totalWeight: number, shardCount: number) => number): PointScheme {
  return {
    counts(shards) {
      const weights = shards.map((shard) => shard.weight);
      const totalWeight = sum(weights);
      // Neither program has weightless servers, so they must not change the others' points.
      const shardCount = weights.filter((weight) => weight > 0).length;
      return weights.map(
        (weight) => POINTS_PER_DIGEST * Math.floor(digests(weight, totalWeight, shardCount)),
      );
    },
    fill(label, points) {
      for (let i = 0; i < points.length; i += POINTS_PER_DIGEST) {
        points.set(md5(`${label}-${i / POINTS_PER_DIGEST}`), i);
      }
    },
  };
}
