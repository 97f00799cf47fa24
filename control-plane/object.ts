import { Hono } from "hono";
import { REPORT_PATH } from "../protocol/report.ts";
import { authenticate } from "./api/access/tokens.ts";
import { type CallName, operations } from "./api/contract/index.ts";
import { drain } from "./api/messages.ts";
import { serve } from "./api/serve.ts";
import { Plane } from "./core/plane.ts";
import { type Env, type ObjectStorage, realWorld, type World } from "./core/platform.ts";
import { Problem, problemResponse } from "./core/problem.ts";
import { lookAtKv, publishJob } from "./core/publish/publisher.ts";
import { Scheduler } from "./core/scheduler.ts";
import { handoffJob } from "./features/handoff/index.ts";
import { leasesJob } from "./features/leases.ts";
import { stepsJob } from "./features/steps.ts";
import { receiveReport, trafficJobs } from "./features/traffic/index.ts";

const app = new Hono<{ Bindings: Plane }>();
for (const name of Object.keys(operations) as CallName[]) {
  const [method, path] = name.split(" ") as [string, string];
  app.on(method, path.replace(/\{(\w+)\}/g, ":$1"), (c) => serve(c.env, name, c.req.raw, c.req.param()));
}
// Routers reach this through their binding. The public Worker passes on only what is under /v1.
app.post(REPORT_PATH, (c) => receiveReport(c.env, c.req.raw));
app.all("*", async (c) => {
  await authenticate(c.env, c.req.raw);
  throw new Problem(
    "not_found",
    `There is no ${c.req.method} call at this path. /openapi.json lists them all.`,
  );
});
app.onError(problemResponse);

/** The one writer. Its SQLite database is the truth about every ring. */
export class ControlPlane {
  readonly #plane: Plane;
  readonly #scheduler: Scheduler;

  constructor(state: { readonly storage: ObjectStorage }, env: Env, world: World = realWorld) {
    this.#plane = new Plane(state.storage, env, world);
    this.#scheduler = new Scheduler(this.#plane, [
      publishJob,
      stepsJob,
      leasesJob,
      handoffJob,
      ...trafficJobs,
    ]);
  }

  async fetch(request: Request): Promise<Response> {
    const response = await app.fetch(request, this.#plane);
    // Before the answer leaves, so that an acknowledged change always has an alarm to publish it.
    await this.#scheduler.arm();
    if (!response.ok) await drain(request);
    return response;
  }

  async alarm(): Promise<void> {
    await lookAtKv(this.#plane, false);
    this.#plane.rings.garbage.collect(this.#plane.now());
    await this.#scheduler.runDue();
  }
}
