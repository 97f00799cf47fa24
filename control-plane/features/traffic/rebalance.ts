// Rebalancing as a change like any other, when an operator asks and on a schedule.
import type * as z from "zod";
import type { Layout } from "../../../ring/build/layout.ts";
import {
  AUTOMATIC,
  evenSlots,
  type Rebalanced,
  type RebalanceOptions,
  rebalance,
  shardLoads,
  totalOf,
} from "../../../ring/build/load/index.ts";
import { quoted } from "../../../ring/build/spec/fields.ts";
import { slotOf } from "../../../ring/table.ts";
import type { Call } from "../../api/call.ts";
import { edit } from "../../api/changes.ts";
import type { Frozen } from "../../api/contract/operation.ts";
import type { balance } from "../../api/contract/traffic.ts";
import type { Intent, Proposal } from "../../core/change/proposal.ts";
import { proposeLayout, refuseIfMoving } from "../../core/change/propose.ts";
import type { Core } from "../../core/index.ts";
import { Problem } from "../../core/problem.ts";
import type { Job } from "../../core/scheduler.ts";
import type { RingState } from "../../core/state/ring-state.ts";
import type { KnownLoad } from "./known-load.ts";
import type { TrafficStore } from "./store.ts";

const AUTHOR = "automatic rebalance";
/** With fewer samples than this, a round that changes nothing leaves them to add up. */
const AMPLE_SAMPLES_PER_SHARD = 1_000;
const UNFIXABLE_NOTED = 10;

type Balance = Frozen<z.infer<typeof balance>>;
type Options = RebalanceOptions & { readonly even?: boolean };

const times = (peak: number): string => `${peak.toFixed(2)}×`;
const keys = (count: number): string => `${count} ${count === 1 ? "key" : "keys"}`;

function propose(ring: RingState, known: KnownLoad, options: Options, intent: Intent): [Proposal, Balance] {
  refuseIfMoving(ring);
  if (ring.layout.partial) {
    throw new Problem(
      "unsupported",
      "An abort left this ring's table part of the way. Apply its spec again first.",
    );
  }
  const result = options.even ? evened(ring.layout, known) : rebalance(ring.layout, known.load, options);
  const balance = balanceOf(ring.layout, result, known);
  const proposal = proposeLayout(ring, result.layout, intent);
  const notes = [...proposal.plan.notes, ...notesOn(ring.layout, balance, options)];
  const summary = options.even
    ? "returned to even slots"
    : `evened out load, busiest shard from ${times(result.peakBefore)} to ${times(result.peakAfter)}`;
  const action = proposal.result === "staged" ? "stage" : "rebalance";
  return [{ ...proposal, plan: { ...proposal.plan, notes }, action, summary }, balance];
}

function evened(before: Layout, { load }: KnownLoad): Rebalanced {
  const layout = evenSlots(before);
  const peakOf = (each: Layout): number => shardLoads(each, load).peak;
  return { layout, peakBefore: peakOf(before), peakAfter: peakOf(layout), unfixable: [] };
}

function balanceOf(before: Layout, result: Rebalanced, known: KnownLoad): Balance {
  const { spec, table, spread } = result.layout;
  const requests = totalOf(known.load);
  const names = new Map(known.names);
  const stillSpread = new Set(spread.map(({ hash }) => hash));
  return {
    requests,
    peakBefore: requests > 0 ? result.peakBefore : null,
    peakAfter: requests > 0 ? result.peakAfter : null,
    spread,
    gathered: before.spread.map(({ hash }) => hash).filter((hash) => !stillSpread.has(hash)),
    unfixable: result.unfixable.map(([hash, count]) => ({
      hash,
      key: names.get(hash),
      share: count / requests,
      shard: spec.shards[table.cells[slotOf(table, hash)]!]!.id,
    })),
  };
}

function* notesOn(before: Layout, balance: Balance, { even }: Options): Generator<string> {
  const { peakBefore, peakAfter, spread, gathered, unfixable } = balance;
  if (peakBefore !== null && peakAfter !== null) {
    yield times(peakBefore) === times(peakAfter)
      ? `The busiest shard carries ${times(peakBefore)} its share of the known load.`
      : `The busiest shard goes from ${times(peakBefore)} to ${times(peakAfter)} its share of the known load.`;
  } else if (!even) yield "No load is known yet. Let routers report some traffic, or send it from your logs.";

  const newlySpread = spread.length - (before.spread.length - gathered.length);
  if (newlySpread > 0)
    yield `${keys(newlySpread)} too hot for one shard will be spread, and so lose affinity.`;
  if (gathered.length > 0) yield `${keys(gathered.length)} will return to one shard.`;
  for (const { hash, key, share, shard } of unfixable.slice(0, UNFIXABLE_NOTED)) {
    yield `The key ${key === undefined ? `with hash ${hash}` : quoted(key)}, on shard ${shard}, is ` +
      `${(share * 100).toFixed(1)}% of the load, which no move can fix. Pin it to a shard of its own.`;
  }
  if (even && before.spec.rebalance === "auto") yield 'With rebalance: "auto", a later round may undo this.';
}

function noteRound(store: TrafficStore, ring: RingState): void {
  const traffic = store.of(ring.name);
  const known = traffic.known(ring);
  if (!known.wasActedOn) traffic.replaceLoad({ ...known, wasActedOn: true });
}

export function rebalanceRing(
  store: TrafficStore,
  call: Call<"POST /v1/rings/{ring}/rebalance">,
): Promise<Response> {
  const { plane, params, query } = call;
  let balance: Balance;
  const commit: Parameters<typeof edit>[0]["commit"] = (write) =>
    call.commit(() => {
      const { status, body } = write();
      return { status, body: { ...body, balance } };
    });
  return edit(
    { ...call, commit },
    (ring, intent) => {
      const proposed = propose(ring, store.of(ring.name).known(ring), query, intent);
      balance = proposed[1];
      return proposed[0];
    },
    () => query.even || noteRound(store, plane.rings.require(params.ring)),
  );
}

function isReady(ring: RingState): boolean {
  const { spec, partial } = ring.layout;
  if (spec.rebalance !== "auto" || partial || ring.pending.length > 0) return false;
  // A handoff would wait for the sick shard, and keep the operator's own changes waiting too.
  return spec.mode === "cache" || (ring.failing.length === 0 && !spec.shards.some((shard) => shard.down));
}

function dueRings({ plane }: Core, store: TrafficStore): RingState[] {
  return [...store.freshLoad].flatMap((name) => plane.rings.get(name) ?? []).filter(isReady);
}

function rebalanceByItself({ changes }: Core, store: TrafficStore, ring: RingState): void {
  store.freshLoad.delete(ring.name);
  const known = store.of(ring.name).known(ring);
  const intent = changes.intent({ ring: ring.name, author: { by: AUTHOR } });
  const [proposal] = propose(ring, known, AUTOMATIC, intent);
  const hasChanged = changes.make(proposal, AUTHOR) !== ring.version;
  // The cap on movement may have left work for the next round.
  if (hasChanged) store.freshLoad.add(ring.name);
  const samples = totalOf(known.load) ** 2 / known.load.variance;
  if (hasChanged || samples >= AMPLE_SAMPLES_PER_SHARD * ring.layout.spec.shards.length)
    noteRound(store, ring);
}

export function rebalanceJob(core: Core, store: TrafficStore): Job {
  const { plane } = core;
  return {
    name: "rebalancing",
    dueAt: () =>
      dueRings(core, store).length > 0 ? store.roundAt + plane.settings.rebalanceRoundMs : Infinity,
    run(): void {
      store.roundAt = plane.now();
      for (const ring of dueRings(core, store)) {
        try {
          rebalanceByItself(core, store, ring);
        } catch (error) {
          console.error(`ring ${ring.name} was not rebalanced`, error);
        }
      }
      store.storeState();
    },
  };
}
