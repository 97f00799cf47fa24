import { adminOperations } from "./admin.ts";
import { handoffOperations } from "./handoff.ts";
import { ringOperations } from "./rings.ts";
import { statusOperations } from "./status.ts";
import { trafficOperations } from "./traffic.ts";

export const operations = {
  ...ringOperations,
  ...statusOperations,
  ...trafficOperations,
  ...handoffOperations,
  ...adminOperations,
};

export type Contract = typeof operations;
export type CallName = keyof Contract;
