export type Cells = Uint8Array | Uint16Array;

/**
 * Slot → holders. Slots are the 2^`slotBits` equal parts of the hash space, unless the table has `points`:
 * then slot `i` is the arc that ends at `points[i]`, and hashes above the last point wrap to slot 0.
 */
export interface Table {
  /** With `points`, this is the number of top bits that `index` goes by. */
  readonly slotBits: number;
  readonly replicas: number;
  /** Indexes into the ring's shards. One column per replica, owners first: `replica * slots + slot`. */
  readonly cells: Cells;
  /** Ascending. */
  readonly points?: Uint32Array;
  /** For each value of a hash's top bits, the first point at or after the least such hash. */
  readonly index?: Uint32Array;
}

export function slotCount(table: Table): number {
  return table.cells.length / table.replicas;
}

export function cellsFor(shardCount: number): Uint8ArrayConstructor | Uint16ArrayConstructor {
  return shardCount <= 255 ? Uint8Array : Uint16Array;
}

/** `hash` may be signed or unsigned. */
export function slotOf(table: Table, hash: number): number {
  // High bits pick the slot, so doubling the table splits slots without moving a key.
  const top = hash >>> (32 - table.slotBits);
  const { points } = table;
  if (points === undefined) return top;
  const unsigned = hash >>> 0;
  let slot = table.index![top]!;
  while (slot < points.length && points[slot]! < unsigned) slot++;
  return slot === points.length ? 0 : slot;
}

/** Part-way through a change of `replicas`, a slot with fewer holders repeats its owner in the spare cells. */
export function holdersOf(table: Table, slot: number): number[] {
  const slots = slotCount(table);
  const holders: number[] = [];
  for (let cell = slot; cell < table.cells.length; cell += slots) {
    if (!holders.includes(table.cells[cell]!)) holders.push(table.cells[cell]!);
  }
  return holders;
}
