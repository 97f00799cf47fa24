import { ADMIN } from "./admin.ts";
import { AGENT } from "./agent.ts";
import type { Usage } from "./define.ts";
import { FILES, LOOKING } from "./looking.ts";
import { MOVES } from "./moves.ts";
import { MOVING_IN } from "./moving-in.ts";
import { RINGS } from "./rings.ts";
import { SETUP } from "./setup.ts";

/** Every command, under its heading in `--help`. */
export const USAGES: Record<string, readonly Usage[]> = {
  "Set up:": SETUP,
  "Change a ring:": RINGS,
  "Look:": LOOKING,
  "Move data:": [...MOVES, ...AGENT],
  "Work from files:": [...FILES, ...MOVING_IN],
  "Administer:": ADMIN,
};
