// How shards are reached, which places no key.
import type { Shard, Spec } from "../spec.ts";
import { patched } from "./difference.ts";
import type { Layout } from "./layout.ts";

export type ShardAddress = Pick<Shard, "id" | "url" | "binding">;

export interface AddressChange {
  readonly from: ShardAddress;
  readonly to: ShardAddress;
}

/** The same text for every spelling of one address. */
export function addressOf({ url, binding }: Omit<ShardAddress, "id">): string {
  const base = new URL(url).href.replace(/\/$/, "");
  return binding === undefined ? base : `${base} through ${binding}`;
}

export function sameAddress(a: Omit<ShardAddress, "id">, b: Omit<ShardAddress, "id">): boolean {
  return a.binding === b.binding && (a.url === b.url || addressOf(a) === addressOf(b));
}

/** The shards that both specs have, at different addresses. */
export function addressChanges(before: Spec, after: Spec): AddressChange[] {
  if (before.shards === after.shards) return [];
  const old = new Map(before.shards.map((shard) => [shard.id, shard]));
  return after.shards.flatMap((to) => {
    const from = old.get(to.id);
    return from && !sameAddress(from, to) ? { from, to } : [];
  });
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
