// A ring's load as an operator reports it and reads it.
import type * as z from "zod";
import type { Layout } from "../../../ring/build/layout.ts";
import {
  hotSlots,
  type Load,
  type LoadReport,
  reportOfKeys,
  totalOf,
} from "../../../ring/build/load/index.ts";
import { Ledger } from "../../../ring/build/load/ledger.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import { refuseIfAny } from "../../../ring/build/spec/fields.ts";
import { slotOf } from "../../../ring/table.ts";
import type { Call } from "../../api/call.ts";
import type { load as loadSchema } from "../../api/contract/traffic.ts";
import { fadingSince, type KnownLoad, noLoad, withLoad } from "./known-load.ts";
import type { TrafficStore } from "./store.ts";

const HOT_LISTED = 10;
const NAMES_MAX = 64;

type LoadCall = Call<"POST /v1/rings/{ring}/load">;

interface LoadView {
  readonly ring: z.infer<typeof loadSchema>;
  /** By shard index. */
  shard(index: number): { loadShare: number; load: number | undefined };
}

const summaryOf = memoized((load: Load) =>
  memoized((layout: Layout) => {
    const total = totalOf(load);
    if (total === 0) return undefined;
    const { spec, table } = layout;
    const ledger = new Ledger(layout, load);
    const idOf = (index: number): string => spec.shards[index]!.id;
    const hotKeys = load.keys.slice(0, HOT_LISTED).map(([hash, count]) => {
      const slot = slotOf(table, hash);
      const shards = ledger.spread.get(hash) ?? [ledger.pinned.get(hash) ?? table.cells[slot]!];
      return { hash, slot, share: count / total, shards: shards.map(idOf) };
    });
    const hot = hotSlots({ ...load, slots: Float32Array.from(ledger.slots), keys: [] }, HOT_LISTED).map(
      ([slot, count]) => ({ slot, share: count / total, shard: idOf(table.cells[slot]!) }),
    );
    return { total, carried: ledger.carried, fair: ledger.fair, peak: ledger.peak(), hotKeys, hotSlots: hot };
  }),
);

export function loadView(known: KnownLoad, layout: Layout, now: number): LoadView | undefined {
  const summary = summaryOf(known.load)(layout);
  if (!summary) return undefined;
  const { total, carried, fair, ...heat } = summary;
  return {
    ring: { requests: total * fadingSince(known, now), ageMs: now - known.at, ...heat },
    shard: (index) => ({
      loadShare: carried[index]! / total,
      load: fair[index]! > 0 ? carried[index]! / fair[index]! : undefined,
    }),
  };
}

export function reportLoad(store: TrafficStore, { plane, params, query, body, commit }: LoadCall): Response {
  return commit(() => {
    const ring = plane.rings.require(params.ring);
    const { layout } = ring;
    const now = plane.now();
    const earlier = store.of(ring.name).known(ring);
    const byKey = reportOfKeys(layout.spec, body.keys);
    const bySlot = reportOfSlots(layout, body.slots ?? []);
    const base = query.replace ? noLoad(ring, earlier.sinceVersion, now) : earlier;
    const known = withNames(withLoad(base, layout, [byKey, bySlot], now), byKey, body.keys);
    if (!query.dryRun) {
      store.of(ring.name).replaceLoad(known);
      store.freshLoad.add(ring.name);
      store.storeState();
    }
    const added = [...byKey.keys, ...bySlot.slots].reduce((sum, [, count]) => sum + count, 0);
    const load = loadView(known, layout, now)?.ring ?? null;
    return { body: { ring: ring.name, dryRun: query.dryRun, version: ring.version, added, load } };
  });
}

function reportOfSlots({ spec, table }: Layout, slots: LoadReport["slots"]): LoadReport {
  const { slotBits, points } = table;
  if (points && slots.length > 0)
    refuseIfAny([
      { pointer: "/slots", detail: `a ring placed by "${spec.placement}" takes load by key alone` },
    ]);
  const stray = slots.findIndex(([slot]) => slot >= 2 ** slotBits);
  if (stray >= 0)
    refuseIfAny([{ pointer: `/slots/${stray}/0`, detail: `the last slot is ${2 ** slotBits - 1}` }]);
  return { slotBits, slots, keys: [], weight: 1 };
}

/** So that a plan can name the key to pin. */
function withNames(known: KnownLoad, hashed: LoadReport, keys: LoadCall["body"]["keys"]): KnownLoad {
  const heavy = new Set(known.load.keys.slice(0, NAMES_MAX).map(([hash]) => hash));
  const names = new Map(known.names.filter(([hash]) => heavy.has(hash)));
  for (const [i, [hash]] of hashed.keys.entries()) if (heavy.has(hash)) names.set(hash, keys[i]![0]);
  return { ...known, names: [...names] };
}
