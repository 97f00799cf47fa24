import { adminHandlers } from "./admin.ts";
import { changeHandlers } from "./changes.ts";
import { readHandlers } from "./reads.ts";

/** The calls that need no feature. */
export const coreHandlers = { ...readHandlers, ...changeHandlers, ...adminHandlers };
