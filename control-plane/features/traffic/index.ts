import { shardsNamed } from "../../../ring/build/reach.ts";
import type { Shard } from "../../../ring/spec.ts";
import type { trafficOperations } from "../../api/contract/traffic.ts";
import type { Feature, Status } from "../../api/feature.ts";
import type { Core } from "../../core/index.ts";
import type { Job } from "../../core/scheduler.ts";
import type { RingState } from "../../core/state/ring-state.ts";
import { republishAt, republished } from "./fleet.ts";
import { loadView, reportLoad } from "./load.ts";
import { metrics } from "./metrics.ts";
import { rebalanceJob, rebalanceRing } from "./rebalance.ts";
import { reportReceiver } from "./reports.ts";
import { TrafficStore } from "./store.ts";

interface TrafficFeature extends Feature<keyof typeof trafficOperations> {
  receiveReport(request: Request): Promise<Response>;
}

export function trafficFeature(core: Core, statusOf: (ring: RingState) => Status): TrafficFeature {
  const { plane, publisher } = core;
  const store = new TrafficStore(plane);
  const storeJob: Job = {
    name: "storing traffic",
    repeats: true,
    runsWhileForeign: true,
    dueAt: () => store.wakeAt(),
    run: () => store.wake(),
  };
  const paceJob: Job = {
    name: "pacing reports",
    dueAt: () => (plane.rings.all().length === 0 ? Infinity : republishAt(store.fleet, plane.now())),
    run(): void {
      store.fleet = republished(store.fleet, plane.now());
      store.storeState();
      publisher.publishReportGap(store.fleet.published.gapMs);
    },
  };
  return {
    handlers: {
      "POST /v1/rings/{ring}/load": (call) => reportLoad(store, call),
      "POST /v1/rings/{ring}/rebalance": (call) => rebalanceRing(store, call),
      "GET /v1/metrics": (call) => metrics(statusOf, call),
    },
    jobs: [storeJob, paceJob, rebalanceJob(core, store)],
    receiveReport: reportReceiver(core, store),
    onVersion({ ring, transition }): void {
      if (transition === "deleted") store.forget(ring);
    },
    status(ring) {
      const seen = store.of(ring.name);
      const traffic = seen.figures?.view(plane.now());
      const load = loadView(seen.known(ring), ring.layout, plane.now());
      const cached = ring.layout.spec.shards.filter(({ id }) => seen.figures?.isBehindCache(id, plane.now()));
      return {
        warnings: cached.length > 0 ? [cacheWarning(cached)] : [],
        ring: { traffic: traffic?.ring ?? null, load: load?.ring ?? null },
        shard: ({ id }, index) => ({ traffic: traffic?.shard(id), ...load?.shard(index) }),
      };
    },
  };
}

function cacheWarning(shards: readonly Shard[]): string {
  return `A cache in another zone answers for shard ${shardsNamed(shards)}. Add a cache rule in that zone that bypasses the cache for ${new URL(shards[0]!.url).hostname}.`;
}
