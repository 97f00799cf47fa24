// The control plane's Worker: the dashboard and the API's description, in front of the Durable Object.
import { Hono } from "hono";
import { dashboard } from "../dashboard/index.ts";
import { CONTROL_OBJECT } from "../protocol/names.ts";
import { openApiDocument } from "./api/openapi.ts";
import type { Env } from "./core/platform.ts";
import { messageOf, Problem, problemResponse } from "./core/problem.ts";

export { ControlPlane } from "./object.ts";
export type { Env };

let description: object | undefined;

const app = new Hono<{ Bindings: Env }>();

app.use(async (c, next) => {
  if (c.env.RINGWAY_TOKEN) return next();
  throw new Problem(
    "token_not_configured",
    "Set the secret RINGWAY_TOKEN on the control plane. Until then it refuses everything.",
  );
});

app.all("/v1/*", (c) =>
  c.env.RINGWAY_CONTROL.getByName(CONTROL_OBJECT)
    .fetch(c.req.raw)
    .catch((error: unknown) => {
      console.error(`the Durable Object failed: ${messageOf(error)}`);
      throw new Problem(
        "unavailable",
        "The call may or may not have been made. Repeat it with the same Idempotency-Key.",
      );
    }),
);

app.get("/openapi.json", (c) => {
  description ??= openApiDocument();
  return c.json(description);
});

app.route("/", dashboard);
app.notFound(() =>
  problemResponse(new Problem("not_found", "The API is under /v1, and /openapi.json describes it.")),
);
app.onError(problemResponse);

const worker: { fetch(request: Request, env: Env): Response | Promise<Response> } = {
  fetch: (request, env) => app.fetch(request, env),
};

export default worker;
