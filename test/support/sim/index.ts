// The real router and control plane in Node, on a platform whose time, order and faults come from one seed.
import { Clock } from "./clock.ts";
import { Control, RESET } from "./control.ts";
import { replaceGlobals } from "./globals.ts";
import { Kv } from "./kv.ts";
import { Network } from "./network.ts";
import { Dice } from "./random.ts";
import { startRouter } from "./router.ts";

export type Sim = ReturnType<typeof createSim>;
export type SimRouter = Pick<ReturnType<Sim["router"]>, "fetch">;

/** Both Workers get these. */
interface Variables {
  readonly RINGWAY_SECRET?: string;
}

function createSim(seed: number, variables: Variables) {
  const clock = new Clock();
  const dice = new Dice(seed);
  const kv = new Kv(clock, dice);
  const network = new Network(clock, dice);
  const control = new Control(clock, dice, network, kv, variables);

  /** A new isolate. Those in one location share its view of KV, and its name on the network. */
  const router = (location = "here") =>
    startRouter({ clock, dice, kv, network, control }, location, variables);

  /** What was logged as an error, a crash's own noise apart. Any that are left at the end fail the run. */
  const errors: string[] = [];
  return { seed, clock, dice, kv, network, control, admin: control.admin, router, errors };
}

/**
 * Runs `scenario` in virtual time, which passes whenever it waits. Meanwhile `Date.now`, `setTimeout`,
 * `AbortSignal.timeout` and all randomness are the simulation's, so run one at a time and do no real I/O in it.
 */
export async function simulate<T>(
  seed: number,
  scenario: (sim: Sim) => Promise<T>,
  variables: Variables = {},
) {
  const sim = createSim(seed, variables);
  const restoreGlobals = replaceGlobals(sim.clock, sim.dice, (line) => {
    if (!line.includes(RESET)) sim.errors.push(line);
  });
  try {
    const result = await sim.clock.drive(scenario(sim));
    if (sim.errors.length > 0) throw new Error(`an error was logged: ${sim.errors[0]}`);
    return result;
  } catch (error) {
    const logged = sim.errors.length > 0 ? `\nFirst in the log: ${sim.errors[0]}` : "";
    if (error instanceof Error) error.message += ` (seed ${seed}, at ${sim.clock.elapsedMs} ms)${logged}`;
    throw error;
  } finally {
    restoreGlobals();
  }
}
