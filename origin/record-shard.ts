import pLimit from "p-limit";
import { HASH_MAX } from "../protocol/handoff.ts";
import type { KitOptions } from "./options.ts";
import type { KitState } from "./ownership/state.ts";
import { Shard } from "./shard.ts";
import type { Storage } from "./storage.ts";

/** A shard whose data are the records of a `Storage`. */
export class RecordShard extends Shard {
  readonly storage: Storage;
  readonly repeatsReads = true;
  readonly inTurn = pLimit(1);

  constructor(options: KitOptions, state: KitState) {
    super(options, state);
    this.storage = options.storage;
  }

  async hasData(): Promise<boolean> {
    return (await this.storage.scan(0, HASH_MAX, undefined, 1, true)).length > 0;
  }
}
