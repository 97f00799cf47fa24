// Times one contender on one kind of key. Each call gets an isolate of its own, in Node or in workerd.
import calculateSlot from "cluster-key-slot";
import ConsistentHash from "consistent-hash";
import HashRing from "hashring";
import { buildRing } from "../../ring/build/ring.ts";
import { hasher } from "../../ring/hash/index.ts";
import { median } from "../support/figures.ts";
import { KEYS, type KeyKind } from "./keys.ts";

const KEY_COUNT = 65_536;
const PIN_COUNT = 100_000;
const SPREAD_COUNT = 100;
const REDIS_SLOTS = 16_384;
/** A short batch can slip between other processes, but workerd's clock moves in whole milliseconds. */
const BATCH_MS = "WebSocketPair" in globalThis ? 30 : 1;
const CELL_MS = 200;
const ALLOCATION_KEYS = 4_000;
const ALLOCATION_PASSES = 1_000;

type Find = (key: string) => string;
type Contender = (ids: string[], keys: string[], kind: KeyKind) => Find;

function ringway(ids: string[], rules: object = {}, previous?: ReturnType<typeof buildRing>) {
  const shards = ids.map((id) => ({ id, url: `https://${id}.example.net` }));
  return buildRing({ mode: "cache", shards, ...rules }, previous);
}

function finder(ring: ReturnType<typeof buildRing>): Find {
  return (key) => ring.owner(key).id;
}

function pinning(ids: string[], keys: string[]): Find {
  return finder(ringway(ids, { pins: Object.fromEntries(keys.map((key, i) => [key, ids[i % ids.length]])) }));
}

const CONTENDERS = {
  Ringway: (ids) => finder(ringway(ids)),
  "consistent-hash": (ids) => {
    const ring = new ConsistentHash();
    for (const id of ids) ring.add(id);
    return (key) => ring.get(key);
  },
  "cluster-key-slot": (ids) => {
    const owners = Array.from({ length: REDIS_SLOTS }, (_, slot) => ids[slot % ids.length]!);
    return (key) => owners[calculateSlot(key)]!;
  },
  hashring: (ids) => {
    const ring = new HashRing(ids);
    return (key) => ring.get(key);
  },
  // Copies, since a request's key is never the very string that was pinned.
  "100,000 pins, all hit": (ids, keys, kind) =>
    pinning(ids, [...structuredClone(keys), ...KEYS[kind](PIN_COUNT - keys.length)]),
  "100,000 pins, none hit": (ids, _, kind) => pinning(ids, KEYS[kind](PIN_COUNT)),
  "100 spread keys": (ids, keys) => {
    const hash = hasher("murmur3", 0);
    const spread = keys
      .slice(0, SPREAD_COUNT)
      .map((key) => ({ hash: hash(key) >>> 0, shards: ids.slice(0, 3) }));
    return finder(ringway(ids, {}, { ...ringway(ids), spread }));
  },
  siphash: (ids) => finder(ringway(ids, { hash: "siphash" })),
  "as nginx": (ids) => finder(ringway(ids, { placement: "nginx" })),
  "as libketama": (ids) => finder(ringway(ids, { placement: "libketama" })),
  "as hashring": (ids) => finder(ringway(ids, { placement: "hashring" })),
} satisfies Record<string, Contender>;

export interface Cell {
  readonly contender: keyof typeof CONTENDERS;
  readonly keys: KeyKind;
  readonly shards: number;
}

function pass(find: Find, keys: string[], prefix: string): number {
  let sum = 0;
  if (prefix === "") for (let i = 0; i < keys.length; i++) sum += find(keys[i]!).length;
  else for (let i = 0; i < keys.length; i++) sum += find(prefix + keys[i]!).length;
  return sum;
}

function prepare(cell: Cell): { find: Find; keys: string[] } {
  const keys = KEYS[cell.keys](KEY_COUNT);
  const ids = Array.from({ length: cell.shards }, (_, i) => `shard-${i}`);
  return { keys, find: (CONTENDERS[cell.contender] as Contender)(ids, keys, cell.keys) };
}

/** Heap bytes a lookup, in Node. The median, since a collection during a pass hides what it allocated. */
export function allocation(cell: Cell): number {
  const { find, keys } = prepare(cell);
  const some = keys.slice(0, ALLOCATION_KEYS);
  const grown = Array.from({ length: ALLOCATION_PASSES }, () => {
    const before = process.memoryUsage().heapUsed;
    pass(find, some, "");
    return process.memoryUsage().heapUsed - before;
  });
  return median(grown) / some.length;
}

/** Nanoseconds a lookup, in the best batch. */
export function measure(cell: Cell): number {
  const { find, keys } = prepare(cell);
  const prefix = cell.keys.includes("joined") ? "example.com" : "";
  const deadline = performance.now() + CELL_MS;
  let bestNs = Infinity;
  for (let batch = 0; batch < 2 || performance.now() < deadline; batch++) {
    const start = performance.now();
    let lookups = 0;
    do {
      if (pass(find, keys, prefix) === 0) throw new Error(`${cell.contender} found no shard`);
      lookups += keys.length;
    } while (performance.now() - start < BATCH_MS);
    bestNs = Math.min(bestNs, ((performance.now() - start) * 1e6) / lookups);
  }
  return bestNs;
}
