// The core with no feature but the given hooks, so that a test decides when a handoff goes on.
import { restore } from "../../control-plane/core/backup/recover.ts";
import { applySpec } from "../../control-plane/core/change/ring.ts";
import type { Hooks, VersionMade } from "../../control-plane/core/hooks.ts";
import { createCore } from "../../control-plane/core/index.ts";
import { realWorld } from "../../control-plane/core/platform.ts";
import { parseSpec } from "../../ring/build/spec/schema.ts";
import { type Bookmark, Storage } from "../support/sim/storage.ts";

export function bareCore({ state, ...hooks }: Hooks & { state?: Bookmark } = {}) {
  const storage = new Storage();
  if (state) storage.rewind(state);
  const kv = { value: null as ArrayBuffer | null };
  const RINGWAY_KV = {
    get: async () => kv.value,
    async put(_, value) {
      kv.value = value;
    },
  };
  const clock = { now: Date.now() };
  const made: VersionMade[] = [];
  const core = createCore(
    storage,
    { RINGWAY_KV, RINGWAY_SECRET: "a secret" },
    { ...realWorld, now: () => clock.now },
    [hooks, { onVersion: (version) => made.push(version) }],
  );
  const author = { by: "test" };
  const ring = () => core.plane.rings.require("r");
  const request = (propose, terms = {}) =>
    core.changes.request({ ring: "r", author, ...terms }, propose, (enact) => enact());
  return {
    ...core,
    storage,
    made,
    ring,
    request,
    apply: (spec, terms = {}) => request((intent) => applySpec(core.plane, parseSpec(spec), intent), terms),
    restore: (records, terms = {}) =>
      restore({ ...core, stored: undefined, terms: { author, ...terms } }, records),
    async publish() {
      clock.now += 2_000;
      await core.publisher.run();
      return kv.value;
    },
  };
}
