import type { Usage } from "./define.ts";
import { SETUP } from "./setup.ts";

/** Every command, under its heading in `--help`. */
export const USAGES: Record<string, readonly Usage[]> = {
  "Set up:": SETUP,
};
