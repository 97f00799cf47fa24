import type { Operations } from "./operation.ts";

export const trafficOperations = {} as const satisfies Operations;
