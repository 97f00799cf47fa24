import { shardBase } from "../protocol/names.ts";
import { compileKey, type KeyReader } from "../ring/key/index.ts";
import { Lookup } from "../ring/lookup.ts";
import { Routes } from "../ring/route.ts";
import { DOWN, WEIGHTLESS } from "../ring/snapshot/format.ts";
import type { RingView } from "../ring/snapshot/read.ts";
import type { Rules, Shard } from "../ring/spec.ts";

/** A shard, with what every request to it needs worked out once. */
export interface Target {
  readonly shard: Shard;
  readonly base: string;
  /** Stays the same from one snapshot to the next, until the shard gets a new URL. */
  readonly identity: string;
  token?: string;
}

/** One version of a ring, ready to route. Shards are decoded when first used, which keeps a cold start short. */
export class Ring {
  readonly view: RingView;
  readonly rules: Rules;
  readonly lookup: Lookup;
  readonly readKey: KeyReader;
  readonly keyless: Routes<true> | undefined;
  readonly broadcastRoutes: Routes<true> | undefined;
  readonly pausedKeys: ReadonlySet<string>;
  readonly #targets: (Target | undefined)[];
  #indexes: Map<string, number> | undefined;
  #servingCount: number | undefined;

  constructor(view: RingView) {
    this.view = view;
    this.rules = view.rules;
    this.lookup = new Lookup(view);
    this.readKey = compileKey(view.rules);
    this.keyless = anyOf(view.rules.keyless);
    this.broadcastRoutes = anyOf(view.rules.broadcast?.routes);
    this.pausedKeys = new Set(view.paused?.keys);
    this.#targets = new Array(view.flags.length);
  }

  target(index: number): Target {
    return this.#targets[index] ?? this.#decode(index);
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

  /** How many shards take hashed keys. */
  get servingCount(): number {
    this.#servingCount ??= this.view.flags.filter((flags) => !(flags & (DOWN | WEIGHTLESS))).length;
    return this.#servingCount;
  }

  #decode(index: number): Target {
    const shard = this.view.shardAt(index);
    const identity = `${this.view.name} ${shard.id} ${shard.url}`;
    const target = { shard, base: shardBase(shard.url), identity, token: undefined };
    this.#targets[index] = target;
    return target;
  }
}

function anyOf(patterns: readonly string[] = []): Routes<true> | undefined {
  return patterns.length > 0 ? new Routes(patterns.map((pattern) => [pattern, true])) : undefined;
}
