// The little that the control plane uses of the Workers runtime, so that a simulation can stand in for it.
import type { LocalEnv } from "../../protocol/names.ts";

export interface ObjectStorage {
  /** The synchronous key-value view of the object's SQLite database. */
  readonly kv: {
    get<Value>(key: string): Value | undefined;
    put(key: string, value: unknown): void;
    delete(key: string): boolean;
    list<Value>(options: { prefix: string; limit?: number }): Iterable<[string, Value]>;
  };
  transactionSync<Result>(run: () => Result): Result;
  setAlarm(at: number): Promise<void>;
}

export interface Fetcher {
  fetch(request: Request): Promise<Response>;
}

export interface Env extends LocalEnv {
  readonly RINGWAY_KV: {
    get(key: string, type: "arrayBuffer"): Promise<ArrayBuffer | null>;
    put(key: string, value: ArrayBuffer): Promise<void>;
  };
  readonly RINGWAY_CONTROL: { getByName(name: string): Fetcher };
  readonly RINGWAY_TOKEN?: string;
  readonly RINGWAY_SECRET?: string;
}

export interface World extends Fetcher {
  now(): number;
  sleep(ms: number): Promise<void>;
}

export const realWorld: World = {
  now: () => Date.now(),
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
  fetch: (request) => fetch(request),
};
