import { shardBase } from "../protocol/names.ts";
import type { Address } from "../ring/address.ts";
import { compileKey, headersIn, type KeyReader, readsUrlOnly } from "../ring/key/index.ts";
import { Lookup } from "../ring/lookup.ts";
import { Routes, servesOneHost } from "../ring/route.ts";
import { DOWN, WEIGHTLESS } from "../ring/snapshot/format.ts";
import type { RingView } from "../ring/snapshot/read.ts";
import type { Rules, Shard } from "../ring/spec.ts";
import { ProxyCheck } from "./trusted-proxy.ts";

/** A shard, with what every request to it needs worked out once. */
export class Target {
  readonly shard: Shard;
  readonly base: string;
  /** Stays the same from one snapshot to the next, until the shard gets a new URL. */
  readonly identity: string;
  token: string | undefined;
  #url: URL | undefined;

  constructor(ring: string, shard: Shard) {
    this.shard = shard;
    this.base = shardBase(shard.url);
    this.identity = `${ring} ${shard.id} ${shard.url}`;
  }

  get url(): URL {
    this.#url ??= new URL(this.shard.url);
    return this.#url;
  }
}

/** One version of a ring, ready to route. Shards are decoded when first used, which keeps a cold start short. */
export class Ring {
  readonly view: RingView;
  readonly rules: Rules;
  readonly lookup: Lookup;
  readonly readKey: KeyReader;
  /** The headers that a store reads keys from. */
  readonly keyHeaders: readonly string[];
  readonly trustedProxy: ProxyCheck | undefined;
  readonly pausedKeys: ReadonlySet<string>;
  readonly #keyless: Routes<true> | undefined;
  readonly #broadcastRoutes: Routes<true> | undefined;
  readonly #targets: (Target | undefined)[];
  #indexes: Map<string, number> | undefined;
  #servingCount: number | undefined;
  #acceptsCachedAnswers: boolean | undefined;

  constructor(view: RingView) {
    this.view = view;
    this.rules = view.rules;
    this.lookup = new Lookup(view);
    this.readKey = compileKey(view.rules);
    const { mode, key, keyless, trustedProxy } = view.rules;
    this.keyHeaders = mode === "store" ? key.flatMap(headersIn) : [];
    this.trustedProxy = trustedProxy && new ProxyCheck(trustedProxy);
    this.#keyless = anyOf(keyless);
    this.#broadcastRoutes = anyOf(view.rules.broadcast?.routes);
    this.pausedKeys = new Set(view.paused?.keys);
    this.#targets = new Array(view.flags.length);
  }

  target(index: number): Target {
    this.#targets[index] ??= new Target(this.view.name, this.view.shardAt(index));
    return this.#targets[index];
  }

  /** However the shard reads the path: otherwise `/login/..%2Ft/acme` would take a tenant's request to any shard. */
  isKeyless(address: Address): boolean {
    return Boolean(this.#keyless?.match(address) && this.#keyless.matchLoosely(address, true));
  }

  /** If there is any way for the shard to read the path so. */
  isBroadcastRoute(address: Address): boolean {
    return Boolean(
      this.#broadcastRoutes?.match(address) ?? this.#broadcastRoutes?.matchLoosely(address, undefined),
    );
  }

  isDown(index: number): boolean {
    return (this.view.flags[index]! & DOWN) !== 0;
  }

  indexOf(id: string): number | undefined {
    this.#indexes ??= new Map(
      Array.from(this.view.flags, (_, index) => [this.view.shardAt(index).id, index]),
    );
    return this.#indexes.get(id);
  }

  /** A cache that goes by the shard's URL cannot mix up this ring's keys or hosts, and no write is read back. */
  get acceptsCachedAnswers(): boolean {
    const { mode, key, routes, keyless } = this.rules;
    this.#acceptsCachedAnswers ??=
      mode === "cache" && key.every(readsUrlOnly) && servesOneHost(routes, keyless);
    return this.#acceptsCachedAnswers;
  }

  /** How many shards take hashed keys. */
  get servingCount(): number {
    this.#servingCount ??= this.view.flags.filter((flags) => !(flags & (DOWN | WEIGHTLESS))).length;
    return this.#servingCount;
  }
}

function anyOf(patterns: readonly string[] = []): Routes<true> | undefined {
  return patterns.length > 0 ? new Routes(patterns.map((pattern) => [pattern, true])) : undefined;
}
