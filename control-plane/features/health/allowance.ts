// The KV writes that verdicts may cost, over all rings. The Free plan has 1,000 a day, and operators need some.

const WRITES_PER_DAY = 300;
const SAVED_MAX = 40;
/** Kept for first failures and first recoveries, however many other shards flap. */
const RESERVED = 20;
const MS_PER_WRITE = 86_400_000 / WRITES_PER_DAY;

/** `spentUntil` is when all that has been spent will have been earned again. */
export function mayWrite(spentUntil: number, isForFlapping: boolean, now: number): boolean {
  const saved = SAVED_MAX - Math.max(0, spentUntil - now) / MS_PER_WRITE;
  return saved >= 1 + (isForFlapping ? RESERVED : 0);
}

export function afterWrite(spentUntil: number, now: number): number {
  return Math.max(spentUntil, now) + MS_PER_WRITE;
}
