import type { Client } from "../client/index.ts";
import { Lookup } from "../ring/lookup.ts";
import { openRing, openSnapshot, type RingView } from "../ring/snapshot/read.ts";

/** A ring as routers have it, for lookups that need no further call. */
export interface LocalRing {
  readonly view: RingView;
  readonly lookup: Lookup;
  /** By shard index. */
  readonly ids: readonly string[];
}

export async function fetchRing(client: Client, ring: string): Promise<LocalRing> {
  const response = await client.send("GET /v1/rings/{ring}/snapshot", { params: { ring } });
  const { rings } = await openSnapshot(await response.arrayBuffer());
  const view = await openRing(rings[0]!);
  return {
    view,
    lookup: new Lookup(view),
    ids: Array.from(view.flags, (_, index) => view.shardAt(index).id),
  };
}
