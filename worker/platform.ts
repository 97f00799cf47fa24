// All that the router uses of its runtime, so that tests can stand in for it.
import type { LocalEnv } from "../protocol/names.ts";

export interface Fetcher {
  fetch(input: string | Request, init: RequestInit): Promise<Response>;
}

export interface SnapshotStore {
  get(key: string, options: { type: "arrayBuffer"; cacheTtl: number }): Promise<ArrayBuffer | null>;
}

export interface Analytics {
  writeDataPoint(point: { indexes: string[]; blobs: string[]; doubles: number[] }): void;
}

/** The router's bindings. A shard's `binding` names one more. */
export interface RouterEnv extends LocalEnv {
  readonly RINGWAY_KV: SnapshotStore;
  readonly RINGWAY_SECRET?: string;
  /** Where traffic reports go. Routing needs neither. */
  readonly RINGWAY_CONTROL?: { getByName(name: string): Fetcher };
  readonly RINGWAY_ANALYTICS?: Analytics;
}

/** A local router listens on loopback alone. */
export function localIpOf(env: RouterEnv): string | undefined {
  return env.RINGWAY_LOCAL && "127.0.0.1";
}

export interface Context {
  waitUntil(work: Promise<unknown>): void;
}

export interface Platform extends Fetcher {
  now(): number;
  random(): number;
  setTimeout(callback: () => void, ms: number): unknown;
  clearTimeout(timer: unknown): void;
  /** Writes one line of the log. */
  warn(message: string, fields?: object): void;
}

export const RUNTIME: Platform = {
  fetch: (input, init) => fetch(input, init),
  now: () => Date.now(),
  random: () => Math.random(),
  setTimeout: (callback, ms) => setTimeout(callback, ms),
  clearTimeout: (timer) => clearTimeout(timer as number),
  warn: (message, fields) => console.warn(JSON.stringify({ message: `ringway: ${message}`, ...fields })),
};

/** Resolves when `work` does, or after `ms` if that is sooner. */
export function waitAtMost(platform: Platform, ms: number, work?: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timer = platform.setTimeout(resolve, ms);
    work?.then(() => {
      platform.clearTimeout(timer);
      resolve();
    });
  });
}
