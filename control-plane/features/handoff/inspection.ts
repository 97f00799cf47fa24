// Before a change to an automatic ring is made: which shards it would have to go on without, and how much it moves.
import pLimit from "p-limit";
import type { Layout } from "../../../ring/build/layout.ts";
import { HASH_SPACE, sharesOf } from "../../../ring/build/moves.ts";
import type { Shard } from "../../../ring/spec.ts";
import { destinationOf } from "../../core/change/addresses.ts";
import type { Inspection, Loss, Proposed } from "../../core/hooks.ts";
import { Problem } from "../../core/problem.ts";
import {
  hasAutoHandoff,
  type PendingAddress,
  pendingLayout,
  type RingState,
} from "../../core/state/ring-state.ts";
import type { Context } from "./context.ts";
import type { Driver } from "./driver.ts";
import { greet } from "./greeting.ts";
import { isHolder } from "./holdings.ts";
import { type Extent, type Flow, flowsOf, measure } from "./measuring.ts";
import { keyMovesOf, movesAtOnce, rangeMovesOf, type SpanMove } from "./moves.ts";
import { indispensable } from "./roles.ts";
import type { Roster } from "./roster.ts";
import type { Member } from "./state.ts";
import { keepsTables, whyUnfit } from "./tables.ts";
import { damageIn } from "./vetting.ts";

/** A request has few calls. A shard that is away, and missed here, only makes the handoff wait and say so. */
const GREETINGS_MAX = 12;
const ADDRESSES_MAX = 4;
const CONNECTIONS = 5;
/** A change of `replicas` or `writes` pauses the whole ring, for longer the more shards must vote. */
const AT_ONCE_SHARDS_MAX = 100;
/** A shard stores its part of the batch as one value, which must fit a 2 MB row. */
const AT_ONCE_SLOTS_MAX = 20_000;

export async function inspect(driver: Driver, proposed: Proposed): Promise<Inspection> {
  const { context } = driver;
  const { roster } = context;
  const { after, asked, abandon, dryRun } = proposed;
  if (!hasAutoHandoff(after)) return inspectRelease(driver);
  const target = asked.some(({ kind }) => kind === "layout") ? pendingLayout(after)?.layout : undefined;
  if (target && movesAtOnce(after.layout, target))
    for (const layout of [after.layout, target]) checkFitsOneBatch(layout);

  const keys = new Set(asked.flatMap((change) => (change.kind === "pin" ? change.key : [])));
  const flows = flowsOf(movesAsked(after, target !== undefined, keys));
  const addresses = asked.filter((change) => change.kind === "address");
  const sources = new Set(flows.flatMap(({ from }) => from));
  const leavers = target ? leaversOf(after.layout, target) : new Set<string>();
  await greetSome(context, [...abandon, ...addresses.map(({ shard }) => shard), ...leavers, ...sources]);

  if (target) await checkFit(context, target);

  const isAway = (id: string): boolean => isOut(roster.state.members.get(id));
  const stakes = stakesIn(flows, (holders) => indispensable(holders, { policy: after.layout.spec, isAway }));
  const losses: Loss[] = [];
  const notes: string[] = [];
  for (const [id, stake] of stakes) {
    const why = whyAway(roster.member(id));
    if (leavers.has(id) || abandon.includes(id))
      losses.push({ shard: id, detail: `it ${why}, and ${describe(stake, after.layout)}` });
    else notes.push(`Shard ${id} ${why}, so the handoff will wait for it.`);
  }
  for (const shard of receiversWithStrays(roster, movesAsked(after, target !== undefined, keys))) {
    const detail = `it has misplaced records, which may be the only copy and which the handoff would overwrite. "ringway verify ${roster.name} --repair" settles them`;
    if (!losses.some((loss) => loss.shard === shard)) losses.push({ shard, detail });
  }
  const moving = await pLimit(CONNECTIONS).map(
    addresses.filter(({ shard }) => roster.state.members.get(shard)?.silence).slice(0, ADDRESSES_MAX),
    (move) => lossOfAddress(context, move),
  );
  const size = flows.length > 0 ? await measure(context, flows, dryRun) : undefined;
  return { losses: [...losses, ...moving.flatMap((loss) => loss ?? [])], notes, ...size };
}

/** A manual ring's shards serve whatever they are sent, so each must be sound, and rid of what it has handed over. */
async function inspectRelease(driver: Driver): Promise<Inspection> {
  const { roster } = driver.context;
  const { layout } = roster.ring;
  const holders = roster.present.filter(({ address }) => isHolder(layout, address.id));
  await greetSome(
    driver.context,
    holders.map(({ address }) => address.id),
  );
  const losses = holders.filter(isOut).map((member) => ({
    shard: member.address.id,
    detail: `it ${whyAway(member)}, and on a manual ring nothing keeps a shard from serving an old or empty disk`,
  }));
  if (losses.length === 0 && driver.isUnsettled) {
    throw new Problem(
      "handoff_pending",
      "The shards are still cleaning up after the last change. Repeat the call in a moment.",
    );
  }
  return { losses, notes: [] };
}

/** A newcomer that does not answer yet is checked when it is enrolled. */
async function checkFit({ roster, line }: Context, { spec }: Layout): Promise<void> {
  if (!keepsTables(roster)) return;
  const isNew = ({ id }: Shard): boolean => !roster.present.some(({ address }) => address.id === id);
  const newcomers = await pLimit(CONNECTIONS).map(
    spec.shards.filter(isNew).slice(0, ADDRESSES_MAX),
    (address) =>
      line.hello(address, {}).then(
        ({ tables }) => [{ address, tables }],
        () => [],
      ),
  );
  for (const { address, tables } of [
    ...newcomers.flat(),
    ...roster.present.filter(({ tables }) => tables && spec.replicas > 1),
  ]) {
    const unfit = whyUnfit(roster, address.id, tables, spec);
    if (unfit) throw new Problem("invalid_request", `Shard ${address.id} ${unfit}.`);
  }
}

/** Those in trouble first. */
async function greetSome({ roster, line }: Context, ids: readonly string[]): Promise<void> {
  const members = [...new Set(ids)].flatMap((id) => roster.state.members.get(id) ?? []);
  const chosen = [...members.filter(isOut), ...members.filter((member) => !isOut(member))].slice(
    0,
    GREETINGS_MAX,
  );
  await pLimit(CONNECTIONS).map(chosen, (member) => greet(roster, line, member));
}

function isOut(member: Member | undefined): boolean {
  return member?.silence !== undefined || member?.stage.name === "damaged";
}

function whyAway({ stage, silence }: Member): string {
  return stage.name === "damaged" && !silence ? stage.cause : "does not answer";
}

/** The shards that lose all of their slots, or all that they own, and are named by no pin. */
function leaversOf(live: Layout, target: Layout): Set<string> {
  const { owned } = sharesOf(target);
  const staying = new Set(target.spec.shards.filter((_, index) => owned[index]).map(({ id }) => id));
  for (const id of target.pins.values()) if (!sharesIn(live, id)) staying.add(id);
  return new Set(live.spec.shards.map(({ id }) => id).filter((id) => !staying.has(id)));
}

function sharesIn(layout: Layout, id: string): boolean {
  return layout.spec.shards.some((shard) => shard.id === id && shard.weight > 0);
}

function* movesAsked(ring: RingState, isLayout: boolean, keys: ReadonlySet<string>): Generator<SpanMove> {
  for (const [key, move] of keyMovesOf(ring)) if (isLayout || keys.has(key)) yield move;
  if (isLayout) yield* rangeMovesOf(ring);
}

function receiversWithStrays({ present }: Roster, moves: Iterable<SpanMove>): string[] {
  const suspects = new Set(present.filter(({ hasStrays }) => hasStrays).map(({ address }) => address.id));
  const found: string[] = [];
  for (const { from, to } of suspects.size > 0 ? moves : [])
    found.push(...to.filter((id) => !from.includes(id) && suspects.delete(id)));
  return found;
}

function stakesIn(
  flows: readonly Flow[],
  needed: (holders: readonly string[]) => string[],
): Map<string, Extent> {
  const stakes = new Map<string, Extent>();
  for (const { from, hashes, slots, keys } of flows) {
    for (const id of needed(from)) {
      const stake = stakes.get(id) ?? { hashes: 0, slots: 0, keys: 0 };
      stakes.set(id, { hashes: stake.hashes + hashes, slots: stake.slots + slots, keys: stake.keys + keys });
    }
  }
  return stakes;
}

function describe({ hashes, slots, keys }: Extent, { spec }: Layout): string {
  const parts = [
    ...(slots > 0 ? [`${slots} slots (${((100 * hashes) / HASH_SPACE).toFixed(1)}% of the keys)`] : []),
    ...(keys > 0 ? [`${keys} single ${keys === 1 ? "key" : "keys"}`] : []),
  ].join(" and ");
  if (spec.replicas === 1) return `has the only copy of ${parts}, whose records would be lost`;
  return spec.writes === "all"
    ? `may still be serving old values of ${parts} to stale routers`
    : `may have the only copy of the latest writes to ${parts}, or may still be taking writes, which would be lost`;
}

/** For a shard whose present address does not answer. */
async function lossOfAddress({ roster, line }: Context, move: PendingAddress): Promise<Loss | undefined> {
  const { shard } = move;
  const { stage, instance, progress } = roster.member(shard);
  if (stage.name === "joining" || !isHolder(roster.ring.layout, shard)) return undefined;
  const arrived = await line.hello(destinationOf(move), {}).catch(() => undefined);
  if (instance !== undefined && arrived?.instance === instance) return undefined;
  const damage =
    arrived && damageIn(arrived, { ring: roster.name, shard, hashing: await roster.hashing(), progress });
  const found = arrived
    ? (damage ?? "has a disk with all that it is known to have written")
    : "does not answer yet";
  return {
    shard,
    detail: `its old address does not answer, and may still be taking writes; whatever is only there would be lost. The new address ${found}`,
  };
}

function checkFitsOneBatch(layout: Layout): void {
  const { spec, table } = layout;
  const fitsShards = spec.shards.length <= AT_ONCE_SHARDS_MAX;
  if (fitsShards && Math.max(...sharesOf(layout).copies) * table.cells.length <= AT_ONCE_SLOTS_MAX) return;
  throw new Problem(
    "limit_exceeded",
    `An automatic handoff can change replicas, writes or reads on up to ${AT_ONCE_SHARDS_MAX} shards, with up to ${AT_ONCE_SLOTS_MAX} slots each.`,
  );
}
