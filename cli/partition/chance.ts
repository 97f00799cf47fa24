// How uneven distinct keys would be by luck alone. Shards' counts are taken as independent binomials.

/** Beyond this many standard deviations, a count has no chance worth adding. */
const DEVIATIONS = 8;

interface Distribution {
  readonly mean: number;
  readonly least: number;
  /** The chance of at most `least + i`. */
  readonly atMost: readonly number[];
}

function binomial(trials: number, chance: number): Distribution {
  const mean = trials * chance;
  const reach = DEVIATIONS * (1 + Math.sqrt(mean * (1 - chance)));
  const least = chance < 1 ? Math.max(0, Math.floor(mean - reach)) : trials;
  const sums = [1];
  for (let hits = least, weight = 1; hits < Math.min(trials, mean + reach); hits++) {
    weight *= ((trials - hits) * chance) / ((hits + 1) * (1 - chance));
    sums.push(sums.at(-1)! + weight);
  }
  return { mean, least, atMost: sums.map((sum) => sum / sums.at(-1)!) };
}

/** For each quantile, the busiest shard's count over its due, if each key fell on each shard with its chance. */
export function busiestByChance(
  keys: number,
  chances: readonly number[],
  quantiles: readonly number[],
): number[] {
  const byChance = new Map([...new Set(chances)].map((chance) => [chance, binomial(keys, chance)]));
  const shards = chances.filter((chance) => chance > 0).map((chance) => byChance.get(chance)!);
  const chanceWithin = (ratio: number): number =>
    shards.reduce((all, { mean, least, atMost }) => all * (atMost[Math.floor(ratio * mean) - least] ?? 1), 1);
  return quantiles.map((quantile) => {
    let [low, high] = [1, 2];
    while (chanceWithin(high) < quantile) high *= 2;
    while (high - low > 1e-5 * low) {
      const middle = (low + high) / 2;
      if (chanceWithin(middle) < quantile) low = middle;
      else high = middle;
    }
    return high;
  });
}
