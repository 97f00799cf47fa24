// The rules between a spec's fields.
import { templateError } from "../../key/check.ts";
import { readsUrlOnly } from "../../key/index.ts";
import { PINS_MAX, SHARDS_MAX } from "../../limits.ts";
import { canonicalRoute, servesOneHost } from "../../route.ts";
import type { Rules, Spec } from "../../spec.ts";
import { claimedRoutes } from "../claims.ts";
import type { Layout } from "../layout.ts";
import { placementErrors } from "../place.ts";
import { hasProxiedPort } from "../reach.ts";
import type { FieldError } from "../spec-error.ts";
import { pointerTo, quoted } from "./fields.ts";

type Errors = Generator<FieldError>;

export function specErrors(spec: Spec, pins: Layout["pins"], previous: Layout | undefined): FieldError[] {
  const errors = [
    ...modeErrors(spec),
    ...keyErrors(spec),
    ...hashErrors(spec),
    ...shardErrors(spec),
    ...sizeErrors(spec, previous),
    ...replicaErrors(spec, previous),
    ...routeErrors(spec),
    ...hostErrors(spec),
    ...portErrors(spec, previous),
    ...pinErrors(spec, pins),
  ];
  return errors.length > 0 ? errors : placementErrors(spec);
}

function at(pointer: string, detail: string): FieldError {
  return { pointer, detail };
}

function* modeErrors(spec: Spec): Errors {
  if (spec.mode === "cache") {
    if (spec.handoff === "auto") yield at("/handoff", "a cache ring has no data to hand off");
    return;
  }
  if (spec.key.length === 0)
    yield at("/key", 'a store ring must say what its key is, such as ["{segment:2}"]');
  if (spec.onMissingKey === "spread") {
    yield at("/onMissingKey", "a store ring rejects a request with no key; list such routes in keyless");
  }
  if (spec.rebalance === "auto" && spec.handoff !== "auto") {
    yield at("/rebalance", 'a store ring can rebalance by itself only with handoff: "auto"');
  }
  const leased = spec.shards.findIndex((shard) => shard.leaseMs !== undefined);
  if (leased >= 0) yield at(`/shards/${leased}/leaseMs`, "a shard that owns data cannot be leased");
}

function* keyErrors({ key }: Spec): Errors {
  const detail = key[0] === undefined ? undefined : templateError(key[0], false);
  if (detail !== undefined) yield at("/key/0", detail);
}

function* hashErrors({ hash, seed }: Spec): Errors {
  if (hash === "siphash" && typeof seed !== "string")
    yield at("/seed", "siphash takes a seed of 32 hex digits");
  if (hash === "murmur3" && typeof seed !== "number") yield at("/seed", "murmur3 takes a number as its seed");
  if ((hash === "crc32" || hash === "md5") && seed !== 0) yield at("/seed", `${hash} takes no seed`);
}

function* shardErrors({ shards, replicas }: Spec): Errors {
  if (shards.length > SHARDS_MAX)
    yield at("/shards", `the limit is ${SHARDS_MAX.toLocaleString("en")} shards a ring`);
  const ids = new Set<string>();
  let weighted = 0;
  for (let i = 0; i < shards.length; i++) {
    const { id, weight } = shards[i]!;
    if (ids.has(id)) yield at(`/shards/${i}/id`, `the id "${id}" is used twice`);
    ids.add(id);
    if (weight > 0) weighted++;
  }
  if (weighted === 0) yield at("/shards", "a ring needs at least one shard with a weight above 0");
  else if (weighted < replicas) {
    yield at(
      "/replicas",
      `${replicas} replicas need as many shards with a weight above 0, and there are ${weighted}`,
    );
  }
}

function* sizeErrors({ slotBits, shards }: Spec, previous: Layout | undefined): Errors {
  if (slotBits === undefined) return;
  if (previous && !previous.table.points && slotBits < previous.table.slotBits) {
    yield at("/slotBits", `the table has 2^${previous.table.slotBits} slots and can only grow`);
  }
  if (2 ** slotBits < shards.filter((shard) => shard.weight > 0).length) {
    yield at("/slotBits", `2^${slotBits} slots are fewer than the shards; raise slotBits or leave it out`);
  }
}

/** A store's further holders get no write from the router, nor from the owner. */
export function hasIdleReplicas({ mode, replicas, writes, shardsReplicate }: Rules): boolean {
  return mode === "store" && replicas > 1 && writes === "primary" && !shardsReplicate;
}

function* replicaErrors(spec: Spec, previous: Layout | undefined): Errors {
  // A ring that is stored so can still be operated. Its status warns of it.
  const isStoredSo = previous && hasIdleReplicas(previous.spec) && spec.replicas <= previous.spec.replicas;
  if (hasIdleReplicas(spec) && spec.reads === "primary" && !isStoredSo) {
    yield at(
      "/replicas",
      `nobody would copy writes to the other holders, so only one of the ${spec.replicas} would have the data; ` +
        'set writes to "majority" or "all", or shardsReplicate to true if the shards copy writes among themselves',
    );
  }
  for (const field of ["writes", "reads"] as const) {
    if (spec.replicas === 1 && spec[field] !== "primary") {
      yield at(`/${field}`, `"${spec[field]}" needs replicas above 1`);
    }
  }
  if (spec.replicas > 1 && spec.writes === "primary" && spec.reads !== "primary" && !spec.shardsReplicate) {
    yield at(
      "/reads",
      `"${spec.reads}" would read from holders that never get the writes; set writes to "majority" or "all", ` +
        "or shardsReplicate to true if the shards copy writes among themselves",
    );
  }
}

function* routeErrors(spec: Spec): Errors {
  const seen = new Set<string>();
  for (const field of ["routes", "keyless"] as const) {
    for (const [i, route] of spec[field].entries()) {
      if (seen.has(canonicalRoute(route))) yield at(`/${field}/${i}`, `${quoted(route)} is listed twice`);
      seen.add(canonicalRoute(route));
    }
  }
  if (spec.broadcast?.methods.length === 0 && spec.broadcast.routes.length === 0) {
    yield at("/broadcast", "list at least one method or route");
  }
  if (!spec.edgeCache) return;
  const why = "the cache goes by the shard's URL and would serve one tenant's file to another";
  if (!servesOneHost(spec.routes, spec.keyless))
    yield at("/edgeCache", `the routes must name one exact host: ${why}`);
  if (!spec.key.every(readsUrlOnly)) yield at("/edgeCache", `the key must come from the URL alone: ${why}`);
}

/** Workers silently ignore a `Host` that they cannot send, so refuse wherever they would. */
function* hostErrors(spec: Spec): Errors {
  if (!spec.preserveHost) return;
  const inZone = (host: string): boolean =>
    spec.dnsZone !== undefined && `.${host}`.endsWith(`.${spec.dnsZone}`);
  const routesInZone = claimedRoutes(spec).every((route) => inZone(canonicalRoute(route).split("/")[0]!));
  for (const [i, shard] of spec.shards.entries()) {
    if (shard.binding !== undefined || (routesInZone && inZone(new URL(shard.url).hostname))) continue;
    yield at(
      `/shards/${i}`,
      `preserveHost cannot work for shard "${shard.id}": a Worker can send the client's Host only through a binding, ` +
        "or when the routes and the shard are all in dnsZone. Otherwise drop preserveHost and have the shard read X-Forwarded-Host",
    );
  }
}

/** `resolveOverride` needs a proxied host, where Cloudflare ignores most ports. */
function* portErrors({ preserveHost, shards }: Spec, previous: Layout | undefined): Errors {
  if (!preserveHost) return;
  // A ring that is stored so can still be operated.
  const stored = new Set(previous?.spec.preserveHost ? previous.spec.shards.map(({ url }) => url) : []);
  for (const [i, { id, url, binding }] of shards.entries()) {
    if (binding !== undefined || stored.has(url) || hasProxiedPort(url)) continue;
    yield at(
      `/shards/${i}/url`,
      `preserveHost cannot work for shard "${id}": Cloudflare does not proxy that port. Use 443 or 8443 for https, and 80 or 8080 for http`,
    );
  }
}

function* pinErrors(spec: Spec, pins: Layout["pins"]): Errors {
  if (pins.size === 0) return;
  if (pins.size > PINS_MAX) yield at("/pins", `the limit is ${PINS_MAX.toLocaleString("en")} pins a ring`);
  if (spec.writes !== "primary") {
    yield at("/pins", `a pinned key has one holder, so it cannot have writes: "${spec.writes}"`);
  }
  const ids = new Set(spec.shards.map((shard) => shard.id));
  for (const [key, id] of pins) {
    if (ids.has(id)) continue;
    yield at(
      pointerTo("pins", key),
      `${quoted(key)} is pinned to ${quoted(id)}, which is not among the shards; keep that shard, or remove the pin`,
    );
    ids.add(id);
  }
}
