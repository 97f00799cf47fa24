// Chooses the next batch from what is pending. It calls nobody and changes nothing.
import type { Batch, Span } from "../../../protocol/handoff.ts";
import type { Layout } from "../../../ring/build/layout.ts";
import { firstNot } from "../../../ring/search.ts";
import { pendingLayout, type RingState } from "../../core/state/ring-state.ts";
import { pinsOf } from "./holdings.ts";
import { keyMovesOf, movesAtOnce, rangeMovesOf, type SpanMove } from "./moves.ts";
import { nextHolders, type Roles, rolesFor } from "./roles.ts";

const BATCH_SPANS = 1_024;
const BATCH_KEYS = 256;
/** So that a batch's votes and its decision fit in one run of the alarm. */
const BATCH_VOTERS = 6;
/** How far to look for more spans between the same shards. */
const LOOKAHEAD_MOVES = 20_000;

export interface Plan {
  readonly batch: Omit<Batch, "id" | "pauseMs">;
  /** One for each transfer. */
  readonly roles: readonly Roles[];
  /** What the commit makes live: some ranges, some pins, or all that is staged. */
  readonly effect: "ranges" | "pins" | "all";
}

export interface Outlook {
  readonly ring: RingState;
  /** Ranges are tried from here round, and one batch takes about `hashesMax` of them. */
  readonly firstHash: number;
  readonly hashesMax: number;
  /** What the open batches make live. Pins and ranges never move at once, since each goes by the other. */
  readonly open: Plan["effect"] | undefined;
  /** Each batch has one source and one receiver. */
  readonly isPairwise: boolean;
  isAway(id: string): boolean;
  /** It can vote now. */
  isReady(id: string): boolean;
}

/** With no plan, nothing is left, or all that is left waits. `awaited` are the shards that some of it waits for. */
export function planBatch(outlook: Outlook): { plan: Plan | undefined; awaited: ReadonlySet<string> } {
  const { ring, open, hashesMax } = outlook;
  const { layout } = ring;
  const staged = pendingLayout(ring);
  const keys = [...keyMovesOf(ring).values()];
  const awaited = new Set<string>();

  if (open === undefined || open === "pins") {
    const fit = fitter(outlook, false, awaited);
    for (const unpins of [false, true]) {
      const moves = keys.filter(({ pin }) => (pin === null) === unpins);
      const plan = gather(outlook, moves, fit, "pins", (count) => count >= BATCH_KEYS);
      if (plan) return { plan, awaited };
    }
  }
  if (!staged || (open !== undefined && open !== "ranges")) return { plan: undefined, awaited };

  const isAtOnce = movesAtOnce(layout, staged.layout);
  const fit = fitter(outlook, isAtOnce, awaited);
  if (!isAtOnce) {
    const isFull = (count: number, hashes: number): boolean => count >= BATCH_SPANS || hashes >= hashesMax;
    return { plan: gather(outlook, rangeMovesOf(ring, outlook.firstHash), fit, "ranges", isFull), awaited };
  }
  const moves = [...rangeMovesOf(ring)];
  const fitsAll = moves.map(fit).every(Boolean) && keys.length === 0 && open === undefined;
  return { plan: fitsAll ? gather(outlook, moves, fit, "all", () => false) : undefined, awaited };
}

type Fit = (move: SpanMove) => Roles | undefined;

/** The roles for the next step of a move, if every shard that it needs is ready. */
function fitter({ ring, isAway, isReady }: Outlook, isAtOnce: boolean, awaited: Set<string>): Fit {
  const known = new Map<string, Roles | undefined>();
  return ({ from, to, abandoned }) => {
    const name = `${from}>${to}/${abandoned}`;
    if (!known.has(name)) {
      const isAbandoned = (id: string): boolean => abandoned.includes(id);
      const circumstances = { policy: ring.layout.spec, isAtOnce, isAway, isAbandoned };
      const roles = rolesFor(from, nextHolders(from, to, circumstances), circumstances);
      const unready = "waitsFor" in roles ? roles.waitsFor : roles.voters.filter((id) => !isReady(id));
      for (const id of unready) awaited.add(id);
      known.set(name, "waitsFor" in roles || unready.length > 0 ? undefined : roles);
    }
    return known.get(name);
  };
}

function gather(
  { ring: { layout }, isPairwise }: Outlook,
  moves: Iterable<SpanMove>,
  fit: Fit,
  effect: Plan["effect"],
  isFull: (count: number, hashes: number) => boolean,
): Plan | undefined {
  const spans = new Map<Roles, Span[]>();
  const voters = new Set<string>();
  let [count, hashes, passed] = [0, 0, 0];
  let unpins = false;
  for (const move of moves) {
    const { start, end, key, pin } = move;
    const roles = fit(move);
    const more = roles?.voters.filter((id) => !voters.has(id)).length ?? 0;
    const isTooWide = isPairwise ? roles && !spans.has(roles) : more > 0 && voters.size + more > BATCH_VOTERS;
    if (!roles || (effect !== "all" && count > 0 && isTooWide)) {
      if (count > 0 && ++passed > LOOKAHEAD_MOVES) break;
      continue;
    }
    for (const id of roles.voters) voters.add(id);
    const list = spans.get(roles) ?? [];
    spans.set(roles, list);
    const last = list.at(-1);
    if (key === undefined && last?.end === start - 1) list[list.length - 1] = { start: last.start, end };
    else list.push({ start, end, key });
    unpins = pin === null;
    hashes += end - start + 1;
    if (isFull(++count, hashes)) break;
  }
  if (count === 0) return undefined;

  const transfers = Array.from(spans, ([{ from, to, sources, receivers, reseats }, list]) => {
    return { spans: list, from, to, sources, receivers, reseats };
  });
  const pins = effect === "pins" ? [] : pinsWithin(layout, [...spans.values()].flat());
  const batch = { transfers, pins, unpins, merges: layout.spec.writes !== "primary" };
  return { batch, roles: [...spans.keys()], effect };
}

function pinsWithin(layout: Layout, spans: readonly Span[]): Batch["pins"] {
  const sorted = spans.toSorted((a, b) => a.start - b.start);
  return pinsOf(layout).filter(
    ({ hash }) => (sorted[firstNot(sorted, ({ end }) => end < hash)]?.start ?? Infinity) <= hash,
  );
}
