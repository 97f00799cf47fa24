import type { Usage } from "./define.ts";

export const MOVING_IN: readonly Usage[] = [];
