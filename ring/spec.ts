// A spec once it has been checked and its defaults filled in. docs/spec.md explains each field.

export type HashName = "murmur3" | "siphash" | "crc32" | "md5";
export type PlacementName = "balanced" | "rendezvous" | "nginx" | "nginx-modulo" | "libketama" | "hashring";

/** An unsigned 32-bit number, or 32 hex digits for `siphash`. */
export type Seed = number | string;

export interface Shard {
  readonly id: string;
  readonly url: string;
  readonly weight: number;
  readonly zone?: string;
  readonly down?: boolean;
  readonly binding?: string;
  readonly label?: string;
  readonly leaseMs?: number;
}

export interface Retry {
  readonly attempts: number;
  readonly on: readonly number[];
  readonly unprocessed: readonly number[];
  readonly ejectOnTimeout: boolean;
  readonly bodyBytes: number;
}

export interface Health {
  readonly path: string;
  readonly intervalMs: number;
  readonly timeoutMs: number;
  readonly fall: number;
  readonly rise: number;
}

export interface Broadcast {
  readonly methods: readonly string[];
  readonly routes: readonly string[];
  readonly tokenSha256: string;
}

/** Another CDN in front of the router. */
export interface TrustedProxy {
  readonly ipHeader: string;
  readonly secretHeader: string;
  /** Several, while the secret is being changed. */
  readonly secretSha256: string | readonly string[];
}

/** Everything in a spec but its shards and pins. */
export interface Rules {
  readonly mode: "cache" | "store";
  readonly routes: readonly string[];
  readonly keyless: readonly string[];
  readonly key: readonly string[];
  readonly keyBodyBytes: number;
  readonly onMissingKey: "reject" | "spread";
  readonly onUnpinned: "hash" | "reject";
  readonly placement: PlacementName;
  readonly hash: HashName;
  readonly seed: Seed;
  /** Present only when the operator fixed the table's size. The size in use is `Table.slotBits`. */
  readonly slotBits?: number;
  readonly replicas: number;
  readonly writes: "primary" | "majority" | "all";
  readonly reads: "primary" | "any" | "majority";
  readonly shardsReplicate: boolean;
  /** POST and PATCH carry the whole new value, so they may be sent to several holders. */
  readonly wholeWrites?: boolean;
  readonly timeoutMs: number;
  readonly retry: Retry;
  readonly health?: Health;
  readonly exposeShard: boolean;
  readonly edgeCache: boolean;
  readonly preserveHost: boolean;
  /** The Cloudflare zone (`example.com`) inside which `preserveHost` can use `resolveOverride`. */
  readonly dnsZone?: string;
  readonly trustedProxy?: TrustedProxy;
  readonly broadcast?: Broadcast;
  readonly handoff: "manual" | "auto";
  readonly rebalance: "manual" | "auto";
}

export interface Spec extends Rules {
  /** In table order: sorted by id, except for the placements in which the given order counts. */
  readonly shards: readonly Shard[];
}

/** A key too hot for one shard, known by its hash alone, and the ids of the shards that share it. */
export interface SpreadKey {
  readonly hash: number;
  readonly shards: readonly string[];
}

/** The same, with indexes into the ring's shards. */
export interface IndexedSpreadKey {
  readonly hash: number;
  readonly shards: readonly number[];
}
