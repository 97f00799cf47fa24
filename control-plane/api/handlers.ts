import { handoffHandlers } from "../features/handoff/index.ts";
import { trafficHandlers } from "../features/traffic/index.ts";
import { adminHandlers } from "./admin.ts";
import type { Handlers } from "./call.ts";
import { changeHandlers } from "./changes.ts";
import type { CallName } from "./contract/index.ts";
import { readHandlers } from "./reads.ts";
import { statusHandlers } from "./status.ts";

export const handlers: Handlers<CallName> = {
  ...readHandlers,
  ...changeHandlers,
  ...statusHandlers,
  ...trafficHandlers,
  ...handoffHandlers,
  ...adminHandlers,
};
