// Whether one key's reads are ones that the ring's settings allow.

/** Strongest first. A `fresh` read sees every acknowledged write; an `eventual` one sees any that has begun. */
export const GUARANTEES = ["linearizable", "fresh", "eventual"] as const;
export type Guarantee = (typeof GUARANTEES)[number];

export interface Write {
  /** Null for a delete. */
  readonly value: string | null;
  readonly start: number;
  /** Infinity unless it was acknowledged: a write that failed may take effect at any later time, or never. */
  readonly end: number;
}

export interface Read {
  readonly value: string | null;
  readonly start: number;
  readonly end: number;
  readonly guarantee: Guarantee;
  /** The writes that could have left what it saw. Only a 404 can have several. */
  readonly sources: readonly Write[];
}

export type Violation = "value from nowhere" | "deleted key returned" | "stale read" | "not linearizable";

/** `writes` must start with the key's first state, as a write that ended before all else began. */
export function violations(writes: readonly Write[], reads: readonly Read[]) {
  const found = new Map<Read, Violation>();
  for (const read of reads) {
    const violation = violationOf(read, writes);
    if (violation) found.set(read, violation);
  }
  const strict = reads.filter((read) => read.guarantee === "linearizable" && !found.has(read));
  for (const read of unorderable(writes, strict)) found.set(read, "not linearizable");
  return found;
}

/** What is wrong with a read whatever the other reads saw. */
function violationOf(read: Read, writes: readonly Write[]): Violation | undefined {
  const begun = read.sources.filter(({ start }) => start < read.end);
  if (begun.length === 0) return "value from nowhere";
  if (read.guarantee === "eventual") return undefined;
  const lastEnd = Math.max(...begun.map(({ end }) => end));
  const newer = writes.findLast(({ start, end }) => start > lastEnd && end < read.start);
  if (!newer) return undefined;
  return newer.value === null && read.value !== null ? "deleted key returned" : "stale read";
}

type Operation = Read | Write;
const isRead = (operation: Operation) => "sources" in operation;

/** One way to have ordered the operations so far. */
interface Order {
  readonly last: Write | undefined;
  /** The unfinished operations that it has already placed, one bit each. */
  readonly placed: bigint;
}

/**
 * The reads that fit no order of the operations before them. It goes through time keeping every order that is still
 * possible, and places an operation only when one ends: Lowe, "Testing for linearizability" (2017).
 */
function unorderable(writes: readonly Write[], reads: readonly Read[]) {
  const operations = [...writes, ...reads];
  const events = operations
    .flatMap((operation) => [operation.start, operation.end].map((at) => ({ at, operation })))
    .filter(({ at }) => at < Infinity)
    .sort((left, right) => left.at - right.at);
  const bits = new Map(operations.map((operation, index) => [operation, 1n << BigInt(index)]));
  const open = new Map<Operation, bigint>();
  const failed = writes.reduce((all, write) => (write.end === Infinity ? all | bits.get(write)! : all), 0n);
  const misfits: Read[] = [];
  let orders: Order[] = [{ last: undefined, placed: 0n }];

  for (const { operation } of events) {
    const bit = bits.get(operation)!;
    if (!open.has(operation)) {
      open.set(operation, bit);
      continue;
    }
    const fitting = thriftiest(extend(orders, open, bit), failed);
    if (fitting.length > 0) orders = fitting.map(({ last, placed }) => ({ last, placed: placed & ~bit }));
    else misfits.push(operation as Read);
    open.delete(operation);
  }
  return misfits;
}

/** Of orders that are otherwise alike, one that has used up more failed writes can explain nothing more. */
function thriftiest(orders: readonly Order[], failed: bigint) {
  const isThriftier = (one: Order, other: Order) =>
    one !== other && one.last === other.last && (one.placed | (other.placed & failed)) === other.placed;
  return orders.filter((order) => !orders.some((other) => isThriftier(other, order)));
}

/** Every way to go on from `orders` until the operation with the bit `due` has been placed. */
function extend(orders: readonly Order[], open: ReadonlyMap<Operation, bigint>, due: bigint) {
  const reads = [...open].filter((entry): entry is [Read, bigint] => isRead(entry[0]));
  const readersOf = (write: Write | undefined) =>
    reads.reduce((all, [{ sources }, bit]) => (sources.includes(write!) ? all | bit : all), 0n);
  const seen = new Map<Write | undefined, Set<bigint>>();
  const fitting: Order[] = [];
  const queue = [...orders];

  for (const order of queue) {
    const { last } = order;
    // A read changes nothing, so it is never wrong to place it as soon as it fits.
    const placed = order.placed | readersOf(last);
    const known = seen.get(last) ?? new Set();
    if (known.has(placed)) continue;
    seen.set(last, known.add(placed));
    if (placed & due) {
      fitting.push({ last, placed });
      continue;
    }
    for (const [operation, bit] of open) {
      if (isRead(operation) || placed & bit) continue;
      // A failed write need never take effect, so it is placed only for a read that is waiting for it.
      if (operation.end < Infinity || readersOf(operation) & ~placed)
        queue.push({ last: operation, placed: placed | bit });
    }
  }
  return fitting;
}
