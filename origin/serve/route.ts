import { type Dictionary, parseDictionary, serializeDictionary } from "structured-headers";
import { Refusal } from "../refusal.ts";
import type { Place } from "../scope.ts";

/** What `Ringway-Route` says of a request with a key, and what the shards on its way have added. */
export interface Route extends Place {
  readonly fields: Dictionary;
  readonly ring: string | undefined;
  readonly version: number;
  /** The ring hands off through the kit. */
  readonly auto: boolean;
  /** The router's view of the holders is too old to make a quorum from. */
  readonly stale: boolean;
  readonly hops: number;
}

export interface Caller {
  readonly shard: string;
  readonly grant: string;
  readonly hops: number;
  readonly stale: boolean;
}

/** Undefined for a request with no key. */
export function parseRoute(header: string | null, caller: Caller | undefined): Route | undefined {
  const fields = parseFields("Ringway-Route", header ?? "");
  const [ring, hash, key, version] = ["ring", "hash", "key", "version"].map((name) => fields.get(name)?.[0]);
  if (key === undefined) return undefined;
  if (typeof key !== "string" || typeof hash !== "number" || typeof version !== "number")
    throw malformed("Ringway-Route");
  const { stale = false, hops = 0 } = caller ?? {};
  try {
    return {
      fields,
      ring: typeof ring === "string" ? ring : undefined,
      hash: hash >>> 0,
      key: decodeURIComponent(key),
      version,
      auto: fields.has("auto"),
      stale,
      hops,
    };
  } catch {
    throw malformed("Ringway-Route");
  }
}

export function routeHeader({ fields, version }: Route, shard: string): string {
  return serializeDictionary(
    new Map(fields).set("version", [version, new Map()]).set("shard", [shard, new Map()]),
  );
}

export function parseCaller(header: string): Caller {
  const fields = parseFields("Ringway-Peer", header);
  const [shard, grant, hops, stale] = ["shard", "grant", "hops", "stale"].map(
    (name) => fields.get(name)?.[0],
  );
  if (typeof shard !== "string" || typeof grant !== "string") throw malformed("Ringway-Peer");
  return { shard, grant, hops: typeof hops === "number" ? hops : 0, stale: stale === true };
}

export function movedHeader(version: number, shard?: string): string {
  return serializeDictionary(shard === undefined ? { version } : { shard, version });
}

/** The shard that a `Ringway-Moved` names. */
export function movedTo(header: string): string | undefined {
  const shard = parseFields("Ringway-Moved", header).get("shard")?.[0];
  return typeof shard === "string" ? shard : undefined;
}

function parseFields(name: string, header: string): Dictionary {
  try {
    return parseDictionary(header);
  } catch {
    throw malformed(name);
  }
}

export function malformed(name: string): Refusal {
  return new Refusal(400, "malformed_header", `${name} is malformed`);
}
