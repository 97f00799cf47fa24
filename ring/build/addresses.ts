// How shards are reached, which places no key.
import type { Shard, Spec } from "../spec.ts";
import { patched } from "./difference.ts";
import { indexById, type Layout } from "./layout.ts";
import { memoized } from "./memoized.ts";

export type ShardAddress = Pick<Shard, "id" | "url" | "binding">;

export interface AddressChange {
  readonly from: ShardAddress;
  readonly to: ShardAddress;
}

const indexes = memoized(indexById);

/** Already spelt as `URL` would spell it, which spares a large ring 10,000 parses. */
const PLAIN_URL = /^https?:\/\/[a-z\d.-]*\.[a-z]+$/;

/** The same text for every spelling of one address. */
export function addressOf({ url, binding }: Omit<ShardAddress, "id">): string {
  const base = PLAIN_URL.test(url) ? url : new URL(url).href.replace(/\/$/, "");
  return binding === undefined ? base : `${base} through ${binding}`;
}

export function sameAddress(a: Omit<ShardAddress, "id">, b: Omit<ShardAddress, "id">): boolean {
  return a.binding === b.binding && (a.url === b.url || addressOf(a) === addressOf(b));
}

/** The shards that both specs have, at different addresses. */
export function addressChanges(before: Spec, after: Spec): AddressChange[] {
  if (before.shards === after.shards) return [];
  const changes: AddressChange[] = [];
  const find = shardFinder(before);
  for (const [i, to] of after.shards.entries()) {
    const from = find(to.id, i);
    if (from && !sameAddress(from, to)) changes.push({ from, to });
  }
  return changes;
}

/** The shards of `before` that `after` lacks, or has at another address. */
export function addressesLeft(before: Spec, after: Spec): ShardAddress[] {
  const find = shardFinder(after);
  return before.shards.filter((old, i) => {
    const shard = find(old.id, i);
    return !shard || !sameAddress(old, shard);
  });
}

/** Most changes keep each shard at its index, and then need no map. */
function shardFinder(spec: Spec): (id: string, likelyIndex: number) => Shard | undefined {
  const { shards } = spec;
  return (id, likelyIndex) =>
    shards[shards[likelyIndex]?.id === id ? likelyIndex : (indexes(shards).get(id) ?? -1)];
}

/** Addresses of shards that it does not have are left out. */
export function withAddresses<Placed extends Pick<Layout, "spec">>(
  placed: Placed,
  addresses: readonly ShardAddress[],
): Placed {
  if (addresses.length === 0) return placed;
  const given = new Map(addresses.map(({ id, url, binding }) => [id, { url, binding }]));
  const shards = placed.spec.shards.map((shard) => {
    const address = given.get(shard.id);
    return address ? patched(shard, address) : shard;
  });
  return { ...placed, spec: { ...placed.spec, shards } };
}
