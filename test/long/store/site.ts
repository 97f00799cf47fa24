// One host of a shard, with the application watched and fenced as the simulation needs.
import type { Storage, StoredRecord } from "../../../origin/index.ts";
import type { Sim } from "../../support/sim/index.ts";
import { type History, WRITE_HEADER } from "../../support/store/history.ts";
import { startShard } from "../../support/store/shard.ts";

export type Site = Awaited<ReturnType<typeof startSite>>;

/** `onCopy` hears of each key that the kit, rather than the application, stores here. */
export async function startSite(
  sim: Sim,
  history: History,
  id: string,
  name: string,
  onCopy: (key: string) => void,
) {
  const site = Object.assign(await startShard(sim, id, name), {
    /** How many changes the application has made. */
    writes: 0,
    /** How many records the kit has stored. */
    copies: 0,
    /** For each key that was moved by hand, the least version that a request for it must have. */
    fences: new Map<string, number>(),
  });
  const { application } = site;
  const written = new WeakSet<readonly StoredRecord[]>();

  site.application = (request, { storage, access }) => {
    const version = Number(/version=(\d+)/.exec(request.headers.get("ringway-route") ?? "")?.[1]);
    if (access && version < (site.fences.get(access.key) ?? 0))
      return new Response("fenced", { status: 503 });
    const deleteId = request.method === "DELETE" ? request.headers.get(WRITE_HEADER) : null;
    const change = async (stamp: string | undefined, make: () => unknown) => {
      if (deleteId !== null) history.witness(deleteId, stamp);
      await make();
      site.writes++;
    };
    const watched: Partial<Storage> = {
      put(records) {
        written.add(records);
        return change(records[0]!.stamp, () => storage.put(records));
      },
      remove: (positions) => change(undefined, () => storage.remove(positions)),
    };
    return application(request, { storage: Object.setPrototypeOf(watched, storage), access });
  };

  site.onPut = (records) => {
    if (written.has(records)) return;
    site.copies += records.length;
    for (const { key } of records) onCopy(key);
  };
  return site;
}
