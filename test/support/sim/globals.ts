// Node's sources of time and chance, and its digests, whose thread pool would end them in any order.
import { createHash, createHmac } from "node:crypto";
import { format } from "node:util";
import type { Clock } from "./clock.ts";
import type { Dice } from "./random.ts";

const bufferOf = (bytes: Uint8Array) => new Uint8Array(bytes).buffer;

/** Returns the way to put them back. */
export function replaceGlobals(clock: Clock, dice: Dice, logError: (line: string) => void) {
  const replacements: [object, object][] = [
    [Date, { now: clock.localNow }],
    [Math, { random: dice.fraction }],
    [console, { error: (...parts: unknown[]) => logError(format(...parts)), warn() {} }],
    [
      globalThis,
      {
        // Node's own modules share the process, and expect its kind of timer.
        setTimeout: (callback: () => void, ms: number) =>
          Object.assign(clock.setTimeout(callback, ms) as object, { unref() {} }),
        clearTimeout: clock.clearTimeout,
      },
    ],
    [
      AbortSignal,
      {
        timeout(ms: number) {
          const aborter = new AbortController();
          clock.setTimeout(() => aborter.abort(new DOMException("timed out", "TimeoutError")), ms);
          return aborter.signal;
        },
      },
    ],
    [
      crypto,
      {
        randomUUID: () => Buffer.from(dice.bytes(16)).toString("hex"),
        getRandomValues(view: Uint8Array) {
          new Uint8Array(view.buffer, view.byteOffset).set(dice.bytes(view.byteLength));
          return view;
        },
      },
    ],
    [
      crypto.subtle,
      {
        digest: async (name: string, data: Uint8Array) => bufferOf(createHash(name).update(data).digest()),
        importKey: async (_: string, key: Uint8Array) => key,
        sign: async (_: string, key: Uint8Array, data: Uint8Array) =>
          bufferOf(createHmac("sha256", key).update(data).digest()),
      },
    ],
  ];
  const originals = replacements.map(([owner, members]) => {
    const original = Object.fromEntries(Object.keys(members).map((name) => [name, Reflect.get(owner, name)]));
    Object.assign(owner, members);
    return () => Object.assign(owner, original);
  });
  return () => {
    for (const restore of originals) restore();
  };
}
