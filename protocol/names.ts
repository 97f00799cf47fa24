// Names that the router, the control plane and the shards must agree on. docs/protocol.md has the formats.

export const SNAPSHOT_KEY = "snapshot";
/** The name of the one Durable Object. */
export const CONTROL_OBJECT = "ringway";

export const ROUTE_HEADER = "ringway-route";
export const TOKEN_HEADER = "ringway-token";
export const MOVED_HEADER = "ringway-moved";
export const SHARD_HEADER = "ringway-shard";
export const STAMP_HEADER = "ringway-stamp";
export const HOLDERS_HEADER = "ringway-holders";
export const REQUEST_ID_HEADER = "ringway-request-id";
/** Names the shard at which a broadcast goes on. */
export const RESUME_HEADER = "ringway-resume";
/** Marks a health probe that is meant for a shard but names the router's host. A router refuses it. */
export const PROBE_HEADER = "ringway-probe";
/** A query parameter with a random value, which gets a request past a cache that cannot be bypassed. */
export const FRESH_PARAMETER = "ringway-fresh";

/** Bindings that `ringway dev` and tests set. A deployed Worker has neither. */
export interface LocalEnv {
  /** Allows shards at IP addresses, which only a local runtime can fetch. */
  readonly RINGWAY_LOCAL?: string;
  /** How often a router looks for a new snapshot. */
  readonly RINGWAY_REFRESH_MS?: string;
}

/** Where a call for `path` goes. Appended, not resolved: `//other.test/x` must not change the host. */
export function shardBase(url: string): string {
  return url.endsWith("/") ? url.slice(0, -1) : url;
}

/** `target` is a path or a query, or both. */
export function withFreshParameter(target: string): string {
  return `${target}${target.includes("?") ? "&" : "?"}${FRESH_PARAMETER}=${crypto.randomUUID()}`;
}
