import type { Handlers } from "../../api/call.ts";
import type { trafficOperations } from "../../api/contract/traffic.ts";
import type { Job } from "../../core/scheduler.ts";
import { healthJobs } from "../health/index.ts";
import { paceJob, storeJob } from "./book.ts";
import { reportLoad } from "./load.ts";
import { metrics } from "./metrics.ts";
import { rebalanceJob, rebalanceRing } from "./rebalance.ts";

export { receiveReport } from "./reports.ts";

export const trafficHandlers: Handlers<keyof typeof trafficOperations> = {
  "POST /v1/rings/{ring}/load": reportLoad,
  "POST /v1/rings/{ring}/rebalance": rebalanceRing,
  "GET /v1/metrics": metrics,
};

export const trafficJobs: readonly Job[] = [...healthJobs, storeJob, paceJob, rebalanceJob];
