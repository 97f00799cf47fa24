// The router as a Worker, and `ringway/worker`.

import type { RouterEnv } from "./platform.ts";
import { createRouter, type Router } from "./router.ts";

export type { Context, Platform, RouterEnv } from "./platform.ts";
export type { AttemptReport } from "./report/trace.ts";
export { createRouter, type KeyFunction, type Router, type RouterOptions } from "./router.ts";

const router: Router<RouterEnv> = createRouter();
export default router;
