import { Stamps } from "../protocol/stamp.ts";
import { BufferSpace } from "./body/space.ts";
import { Ejections } from "./ejections.ts";
import type { Platform } from "./platform.ts";
import { HedgeDelay } from "./replicas/hedge-delay.ts";
import { Sampler } from "./report/index.ts";
import { IncidentLog } from "./report/log.ts";
import { RetryBudget } from "./retry-budget.ts";
import { Snapshots } from "./snapshots.ts";

/** What an isolate has learnt about a ring, whatever its version. */
export interface RingMemory {
  readonly retryBudget: RetryBudget;
  readonly hedgeDelay: HedgeDelay;
}

/** Everything that outlives a request. */
export class Isolate {
  readonly platform: Platform;
  readonly sampler: Sampler;
  readonly log: IncidentLog;
  readonly snapshots: Snapshots;
  readonly ejections: Ejections;
  readonly buffers: BufferSpace;
  readonly stamps: Stamps;
  readonly #rings = new Map<string, RingMemory>();

  constructor(platform: Platform) {
    this.platform = platform;
    this.snapshots = new Snapshots(platform);
    this.sampler = new Sampler(platform, this.snapshots);
    this.log = new IncidentLog(platform);
    this.ejections = new Ejections(platform);
    this.buffers = new BufferSpace(platform);
    this.stamps = new Stamps(platform);
  }

  memoryOf(ring: string): RingMemory {
    let memory = this.#rings.get(ring);
    if (!memory) {
      memory = { retryBudget: new RetryBudget(this.platform), hedgeDelay: new HedgeDelay() };
      this.#rings.set(ring, memory);
    }
    return memory;
  }
}
