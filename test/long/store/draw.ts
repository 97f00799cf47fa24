// What one run may do. It leaves out about half of what there is, so that the rest meet each other more often.
import type { Dice } from "../../support/sim/random.ts";
import { MANUAL_ACTIONS } from "./by-hand.ts";
import { GENTLE_CALLS, ROUGH_CALLS } from "./calls.ts";
import { DISK_FAULTS } from "./disks.ts";
import { Failure } from "./failure.ts";
import { FAULTS } from "./faults.ts";
import { RECOVERIES } from "./recovery.ts";
import { guaranteeOf, SETTINGS } from "./settings.ts";

export const ACTIONS = { ...GENTLE_CALLS, ...ROUGH_CALLS, ...RECOVERIES, ...MANUAL_ACTIONS };
const TABLES = { actions: ACTIONS, faults: { ...FAULTS, ...DISK_FAULTS }, settings: SETTINGS };
const USUAL_SETTINGS = ["1/primary/primary", "1/primary/primary", "3/majority/majority"];

/** Names to draw from, in place of the seed's own choice. An empty list means none. */
export type Narrowing = Partial<Record<keyof typeof TABLES, readonly string[]>>;

export function drawRun(dice: Dice, only: Narrowing) {
  for (const [kind, table] of Object.entries(TABLES)) {
    const unknown = only[kind]?.find((name) => !Object.hasOwn(table, name));
    if (unknown)
      throw new Failure("unknown name", `${unknown}; the ${kind} are ${Object.keys(table).join(", ")}`);
  }
  const some = (table: object) => Object.keys(table).filter(() => dice.chance(0.5));
  const gentle = [dice.pick(["add", "remove"]), ...some(GENTLE_CALLS)];
  const rough = [...gentle, ...some(ROUGH_CALLS), ...some(RECOVERIES), dice.pick(Object.keys(RECOVERIES))];
  const harmless = ["crash", ...some(FAULTS)];
  const plain = { actions: rough, faults: harmless };
  const disks = {
    actions: [...rough, "repair", "repair"],
    faults: [...harmless, ...Object.keys(DISK_FAULTS)],
  };
  const manual = {
    actions: [...rough, "switchMode", "switchMode", ...Array(5).fill("moveByHand")],
    faults: harmless,
  };
  const drawn = dice.pick([{ actions: gentle, faults: [] }, plain, plain, plain, disks, disks, manual]);

  // One weak setting weakens the check for the rest of the run, so most runs have none.
  const isStrict = dice.chance(0.6);
  const allowed = Object.keys(SETTINGS).filter(
    (name) => !isStrict || guaranteeOf(SETTINGS[name]!) === "linearizable",
  );
  const others = [dice.pick(allowed), dice.pick(allowed), dice.pick(allowed)];

  const { actions = drawn.actions, faults = drawn.faults, settings = [...USUAL_SETTINGS, ...others] } = only;
  const isManual = actions.some((name) => name in MANUAL_ACTIONS);
  return {
    actions,
    // A manual ring does not check its disks.
    faults: faults.filter((name) => !isManual || name in FAULTS),
    settings: settings.map((name) => SETTINGS[name]!),
    startsManual: isManual && dice.chance(0.5),
    isCalm: faults.length === 0 && actions.every((name) => name in GENTLE_CALLS),
  };
}
