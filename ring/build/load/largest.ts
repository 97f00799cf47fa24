/** The indexes of the `limit` largest values above `floor`, largest first. Cheaper than a sort when they are few. */
export function largest(values: Float32Array | Float64Array, limit: number, floor: number): number[] {
  const best: number[] = [];
  let bar = floor;
  for (let index = 0; index < values.length && limit > 0; index++) {
    const value = values[index]!;
    if (value <= bar) continue;
    best.splice(best.findLastIndex((other) => values[other]! >= value) + 1, 0, index);
    if (best.length > limit) best.pop();
    if (best.length === limit) bar = values[best[limit - 1]!]!;
  }
  return best;
}
