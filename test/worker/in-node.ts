import { vi } from "vitest";
import { buildRing } from "../../ring/index.ts";
import { createRouter } from "../../worker/index.ts";
import type { RingInput } from "./snapshot.ts";

export const QUORUM_STORE = {
  mode: "store",
  key: ["{path}"],
  replicas: 3,
  writes: "majority",
  reads: "majority",
} as const;

export const pass = (ms: number) => vi.setSystemTime(Date.now() + ms);

export function ringOf(ids: string, rules: Partial<RingInput> = {}): RingInput {
  return { mode: "cache", shards: [...ids].map((id) => ({ id, url: `http://${id}` })), ...rules };
}

export function keysOn(spec: RingInput, id: string) {
  const ring = buildRing(spec);
  return Array.from({ length: 999 }, (_, i) => `/${i}`).filter((key) => ring.owner(key).id === id);
}

export const keyOn = (spec: RingInput, id: string) => keysOn(spec, id)[0];

export function startIsolate(snapshot: ArrayBuffer | null, bindings = {}, options = {}) {
  const background: Promise<unknown>[] = [];
  const isolate = {
    get: vi.fn(async (): Promise<ArrayBuffer | null> => snapshot),
    shard: vi.fn(async (id: string, _: RequestInit) => new Response(id)),
    warn: vi.fn(),
    fetch(path = "/", init: RequestInit = {}, host = "router") {
      const context = { waitUntil: (work: Promise<unknown>) => background.push(work) };
      return router.fetch(
        new Request(`http://${host}${path}`, init),
        { RINGWAY_KV: isolate, ...bindings },
        context,
      );
    },
    /** The answering shard's id, or the code of the router's error. */
    async call(path = "/", init: RequestInit = {}, host = "router") {
      const response = await isolate.fetch(path, init, host);
      return response.headers.has("proxy-status") ? (await response.json()).code : response.text();
    },
    settle: () => Promise.all(background.splice(0)),
    async refresh() {
      pass(10_000);
      await isolate.call();
      await isolate.settle();
    },
    callsTo: (id: string) => isolate.shard.mock.calls.filter(([called]) => called === id).length,
    failing(ids: string, status = 521) {
      isolate.shard.mockImplementation(
        async (id) => new Response(id, { status: ids.includes(id) ? status : 200 }),
      );
    },
  };
  const router = createRouter({
    ...options,
    platform: { warn: isolate.warn, fetch: (url, init) => isolate.shard(new URL(url as string).host, init) },
  });
  return isolate;
}
