import type { Usage } from "./define.ts";
import { MOVING_IN } from "./moving-in.ts";
import { SETUP } from "./setup.ts";

/** Every command, under its heading in `--help`. */
export const USAGES: Record<string, readonly Usage[]> = {
  "Set up:": SETUP,
  "Move in:": MOVING_IN,
};
