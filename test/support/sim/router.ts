// The real router, in a stand-in for a Worker's isolate.
import { createRouter } from "../../../worker/router.ts";
import type { Clock } from "./clock.ts";
import { CONTROL, type Control } from "./control.ts";
import { Invocation } from "./invocation.ts";
import type { Kv } from "./kv.ts";
import type { Network } from "./network.ts";
import type { Dice } from "./random.ts";

interface Surroundings {
  readonly clock: Clock;
  readonly dice: Dice;
  readonly kv: Kv;
  readonly network: Network;
  readonly control: Control;
}

export function startRouter(
  { clock, dice, kv, network, control }: Surroundings,
  location: string,
  variables: object,
) {
  /** Code that a test's own stream has resumed belongs to no request, and so is never cut short. */
  const running = () =>
    clock.actor instanceof Invocation ? clock.actor : new Invocation(clock, network, location);

  const isolate = createRouter({
    platform: {
      fetch: (input, init) => running().fetch(input, init),
      random: dice.fraction,
      now: () => clock.now() + router.skewMs,
      setTimeout: (callback, ms) => running().setTimeout(callback, ms),
      clearTimeout: clock.clearTimeout,
      warn() {},
    },
  });

  async function callControl(name: string, input: string | Request, init: RequestInit) {
    if (network.isCut(location, CONTROL)) throw new Error("Network connection lost.");
    const response = await control.env.RINGWAY_CONTROL.getByName(name).fetch(input, init);
    if (network.isCut(CONTROL, location)) throw new Error("Network connection lost.");
    return response;
  }

  const { get } = kv.at(location);
  const env = {
    ...variables,
    RINGWAY_KV: { get: (...values: Parameters<typeof get>) => running().io(() => get(...values)) },
    RINGWAY_CONTROL: {
      getByName: (name: string) => ({
        fetch: (input: string | Request, init: RequestInit) =>
          running().io(() => callControl(name, input, init)),
      }),
    },
  };

  const router = {
    location,
    /** How far ahead its clock is. */
    skewMs: 0,
    /** `target` is a path, or a whole URL. */
    async fetch(target: string, init?: RequestInit) {
      const request = new Request(new URL(target, "http://router.test"), init);
      const invocation = new Invocation(clock, network, location);
      await clock.sleep(0, invocation);
      try {
        return await isolate.fetch(request, env, invocation);
      } finally {
        void invocation.end();
      }
    },
  };
  return router;
}
