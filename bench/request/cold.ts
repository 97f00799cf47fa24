// The router with KV and the shard replaced by stubs, so that a first request costs only the router's own work.
// @ts-expect-error A data module that the benchmark supplies.

import { type Context, createRouter } from "../../worker/index.ts";
import snapshot from "./snapshot.bin";

const router = createRouter({ platform: { fetch: async () => new Response("ok") } });
const env = { RINGWAY_KV: { get: async () => snapshot } };

export default {
  fetch: (request: Request, _: unknown, context: Context) =>
    request.url.endsWith("/idle") ? new Response("ok") : router.fetch(request, env, context),
};
