import { Hono } from "hono";
import { REPORT_PATH } from "../protocol/report.ts";
import { authenticate } from "./api/access/tokens.ts";
import { type CallName, operations } from "./api/contract/index.ts";
import type { Feature, Status } from "./api/feature.ts";
import { coreHandlers } from "./api/handlers.ts";
import { drain } from "./api/messages.ts";
import { type Api, serve } from "./api/serve.ts";
import { statusHandlers, statusOf } from "./api/status.ts";
import { type Core, createCore } from "./core/index.ts";
import { type Env, type ObjectStorage, realWorld, type World } from "./core/platform.ts";
import { Problem, problemResponse } from "./core/problem.ts";
import { Scheduler } from "./core/scheduler.ts";
import type { RingState } from "./core/state/ring-state.ts";
import { handoffFeature } from "./features/handoff/index.ts";
import { healthFeature } from "./features/health/index.ts";
import { leasesFeature } from "./features/leases.ts";
import { stepsFeature } from "./features/steps.ts";
import { trafficFeature } from "./features/traffic/index.ts";

interface Bindings extends Api {
  receiveReport(request: Request): Promise<Response>;
}

const app = new Hono<{ Bindings: Bindings }>();
for (const name of Object.keys(operations) as CallName[]) {
  const [method, path] = name.split(" ") as [string, string];
  app.on(method, path.replace(/\{(\w+)\}/g, ":$1"), (c) => serve(c.env, name, c.req.raw, c.req.param()));
}
// Routers reach this through their binding. The public Worker passes on only what is under /v1.
app.post(REPORT_PATH, (c) => c.env.receiveReport(c.req.raw));
app.all("*", async (c) => {
  await authenticate(c.env.core.plane, c.req.raw);
  throw new Problem(
    "not_found",
    `There is no ${c.req.method} call at this path. /openapi.json lists them all.`,
  );
});
app.onError(problemResponse);

/** The one writer. Its SQLite database is the truth about every ring. */
export class ControlPlane {
  readonly #core: Core;
  readonly #bindings: Bindings;
  readonly #scheduler: Scheduler;

  constructor(state: { readonly storage: ObjectStorage }, env: Env, world: World = realWorld) {
    const features: Feature[] = [];
    const core = createCore(state.storage, env, world, features);
    const { plane, publisher } = core;
    const status = (ring: RingState): Status => statusOf(core, features, ring);

    const handoff = handoffFeature(core);
    const traffic = trafficFeature(core, status);
    features.push(stepsFeature(core), leasesFeature(core), handoff, healthFeature(core), traffic);

    this.#core = core;
    this.#bindings = {
      core,
      handlers: { ...coreHandlers, ...statusHandlers(status), ...handoff.handlers, ...traffic.handlers },
      runningAttempts: new Map(),
      receiveReport: traffic.receiveReport,
    };
    const jobs = [publisher, ...features.flatMap((feature) => feature.jobs)];
    this.#scheduler = new Scheduler(plane, jobs, () => publisher.isForeign());
  }

  async fetch(request: Request): Promise<Response> {
    const response = await app.fetch(request, this.#bindings);
    // Before the answer leaves, so that an acknowledged change always has an alarm to publish it.
    await this.#scheduler.arm();
    if (!response.ok) await drain(request);
    return response;
  }

  async alarm(): Promise<void> {
    const { plane, publisher } = this.#core;
    await publisher.lookAtKv(false);
    plane.rings.garbage.collect(plane.now());
    await this.#scheduler.runDue();
  }
}
