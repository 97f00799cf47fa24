import { shardBase, TOKEN_HEADER } from "../../protocol/names.ts";
import { shardToken } from "../../ring/digest.ts";
import type { Shard } from "../../ring/spec.ts";
import type { Env, Fetcher, ObjectStorage, World } from "./platform.ts";
import { type Settings, settingsFor } from "./settings.ts";
import { Blobs } from "./state/blobs.ts";
import { Rings } from "./state/rings.ts";

/** One running instance of the control plane: its stored state, its settings and its ways out. */
export class Plane {
  readonly storage: ObjectStorage;
  readonly env: Env;
  readonly world: World;
  readonly blobs: Blobs;
  readonly rings: Rings;
  readonly settings: Settings;

  constructor(storage: ObjectStorage, env: Env, world: World) {
    this.storage = storage;
    this.env = env;
    this.world = world;
    this.settings = settingsFor(env);
    this.blobs = new Blobs(storage);
    this.rings = new Rings(storage, this.blobs);
  }

  now(): number {
    return this.world.now();
  }

  /** All of `run`'s writes, or none. It must not await. */
  transaction<Result>(run: () => Result): Result {
    const saves = this.rings.saves;
    try {
      return this.storage.transactionSync(run);
    } catch (error) {
      if (this.rings.saves !== saves) this.rings.reload();
      throw error;
    }
  }

  /** Calls a shard as the router would: through its binding, with its token, past the cache, following nothing. */
  async callShard(
    ring: string,
    shard: Pick<Shard, "id" | "url" | "binding">,
    path: string,
    init: RequestInit = {},
  ): Promise<Response> {
    const request = new Request(shardBase(shard.url) + path, {
      ...init,
      redirect: "manual",
      cache: "no-store",
    });
    const secret = this.env.RINGWAY_SECRET;
    if (secret) request.headers.set(TOKEN_HEADER, await shardToken(secret, ring, shard.id));
    if (shard.binding === undefined) return this.world.fetch(request);
    const binding: Partial<Fetcher> | undefined = Reflect.get(this.env, shard.binding);
    if (!binding?.fetch) throw new Error(`the control plane has no binding named ${shard.binding}`);
    return binding.fetch(request);
  }
}
