import { openRing, openSnapshot } from "../../../ring/snapshot/read.ts";
import type { Sim } from "./index.ts";

/** Starts shards that answer with their ids, and gives their entries for a spec. */
export function shardsOf(sim: Sim, ids: Iterable<string>) {
  return Array.from(ids, (id) => ({ id, url: sim.network.serve(id).url }));
}

/** The first ring of a snapshot, by default the last to have landed in KV. */
export async function inKv(sim: Sim, value = sim.kv.value) {
  const { version, members, shardAt } = await openRing((await openSnapshot(value!)).rings[0]!);
  return { version, ids: Array.from({ length: members }, (_, index) => shardAt(index).id) };
}
