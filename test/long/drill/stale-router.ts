// The router, reading its snapshot from the drill, which hands it out late.
import router, { type Context, type RouterEnv } from "../../../worker/index.ts";

export default {
  fetch(request: Request, env: RouterEnv & { SNAPSHOT_URL: string }, context: Context) {
    const get = async () => (await fetch(env.SNAPSHOT_URL)).arrayBuffer();
    return router.fetch(request, { ...env, RINGWAY_KV: { get } }, context);
  },
};
