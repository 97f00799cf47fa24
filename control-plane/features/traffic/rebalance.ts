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
import { enact, ownIntent } from "../../core/change/enact.ts";
import type { Intent, Proposal } from "../../core/change/proposal.ts";
import { proposeLayout, refuseIfBusy } from "../../core/change/propose.ts";
import type { Plane } from "../../core/plane.ts";
import { Problem } from "../../core/problem.ts";
import { isForeign } from "../../core/publish/publisher.ts";
import type { Job } from "../../core/scheduler.ts";
import type { RingState } from "../../core/state/ring-state.ts";
import { bookOf } from "./book.ts";
import type { KnownLoad } from "./known-load.ts";

/** All rings share a round, so rounds cost at most 288 KV writes a day. */
const ROUND_MS = 300_000;
const LOCAL_ROUND_MS = 3_000;
/** With fewer samples than this, a round that changes nothing leaves them to add up. */
const AMPLE_SAMPLES_PER_SHARD = 1_000;
const UNFIXABLE_NOTED = 10;

type Balance = Frozen<z.infer<typeof balance>>;
type Terms = RebalanceOptions & { readonly even?: boolean };

const times = (peak: number): string => `${peak.toFixed(2)}×`;
const keys = (count: number): string => `${count} ${count === 1 ? "key" : "keys"}`;

function propose(ring: RingState, known: KnownLoad, terms: Terms, intent: Intent): [Proposal, Balance] {
  refuseIfBusy(ring);
  if (ring.layout.partial) {
    throw new Problem(
      "unsupported",
      "An abort left this ring's table part of the way. Apply its spec again first.",
    );
  }
  const result = terms.even ? evened(ring.layout, known) : rebalance(ring.layout, known.load, terms);
  const balance = balanceOf(ring.layout, result, known);
  const proposal = proposeLayout(ring, result.layout, intent);
  const notes = [...proposal.plan.notes, ...notesOn(ring.layout, balance, terms)];
  const summary = terms.even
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

function* notesOn(before: Layout, balance: Balance, { even }: Terms): Generator<string> {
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

function noteRound(plane: Plane, ring: RingState): void {
  const traffic = bookOf(plane).of(ring.name);
  const known = traffic.known(ring);
  if (!known.wasActedOn) traffic.replaceLoad({ ...known, wasActedOn: true });
}

export function rebalanceRing(call: Call<"POST /v1/rings/{ring}/rebalance">): Promise<Response> {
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
      const proposed = propose(ring, bookOf(plane).of(ring.name).known(ring), query, intent);
      balance = proposed[1];
      return proposed[0];
    },
    () => query.even || noteRound(plane, plane.rings.require(params.ring)),
  );
}

function isReady(ring: RingState): boolean {
  const { spec, partial } = ring.layout;
  if (spec.rebalance !== "auto" || partial || ring.staged || ring.pinMoves.length > 0) return false;
  // A handoff would wait for the sick shard, and keep the operator's own changes waiting too.
  return spec.mode === "cache" || (ring.failing.length === 0 && !spec.shards.some((shard) => shard.down));
}

function dueRings(plane: Plane): RingState[] {
  return [...bookOf(plane).freshLoad].flatMap((name) => plane.rings.get(name) ?? []).filter(isReady);
}

function rebalanceByItself(plane: Plane, ring: RingState): void {
  const book = bookOf(plane);
  book.freshLoad.delete(ring.name);
  const known = book.of(ring.name).known(ring);
  const intent = ownIntent(plane, ring.name, "automatic rebalance");
  const hasChanged = enact(plane, propose(ring, known, AUTOMATIC, intent)[0], intent).result !== "unchanged";
  // The cap on movement may have left work for the next round.
  if (hasChanged) book.freshLoad.add(ring.name);
  const samples = totalOf(known.load) ** 2 / known.load.variance;
  if (hasChanged || samples >= AMPLE_SAMPLES_PER_SHARD * ring.layout.spec.shards.length)
    noteRound(plane, ring);
}

export const rebalanceJob: Job = {
  name: "rebalancing",
  dueAt(plane: Plane): number {
    if (dueRings(plane).length === 0 || isForeign(plane)) return Infinity;
    return bookOf(plane).roundAt + (plane.env.RINGWAY_LOCAL ? LOCAL_ROUND_MS : ROUND_MS);
  },
  run(plane: Plane): void {
    const book = bookOf(plane);
    book.roundAt = plane.now();
    for (const ring of dueRings(plane)) {
      try {
        rebalanceByItself(plane, ring);
      } catch (error) {
        console.error(`ring ${ring.name} was not rebalanced`, error);
      }
    }
    book.storeState();
  },
};
