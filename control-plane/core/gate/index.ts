// The gate before every version. It asks, over all rings: would a request that reached a store's holder
// now reach another server, or be judged by other rules? `force` allows a large change; only `abandon` gives up data.
import { addressChanges } from "../../../ring/build/addresses.ts";
import { rekeyingFields } from "../../../ring/build/difference.ts";
import { classify, dataHolders, STARTS_AFRESH } from "../change/classify.ts";
import { type Draft, makesVersion, type Terms } from "../change/proposal.ts";
import { abridged, describeLosses } from "../change/summary.ts";
import type { Loss } from "../hooks.ts";
import type { Plane } from "../plane.ts";
import { Problem } from "../problem.ts";
import { bothLayouts, hasAutoHandoff, isStore } from "../state/ring-state.ts";
import { checkDeployable, checkFits } from "./limits.ts";
import { judgeRoutes, type Served } from "./routes.ts";
import { judgeShards } from "./shards.ts";

/** What a recovery knows beyond its drafts. */
export interface Circumstances {
  /** For when routers have other rings than the control plane. */
  readonly served?: Served;
  readonly dangers?: readonly string[];
}

const NOTED_MAX = 20;

export interface Judgement {
  readonly rings: readonly { readonly draft: Draft; readonly lost: readonly Loss[] }[];
  /** Why it must be forced. */
  readonly dangers: readonly string[];
  /** The shards that `abandon` has yet to name. */
  readonly needsAbandon: readonly string[];
  /** For the plan. */
  readonly notes: readonly string[];
}

/** Throws for what no consent allows. */
export function judge(
  plane: Plane,
  drafts: readonly Draft[],
  terms: Terms,
  { served, dangers = [] }: Circumstances = {},
): Judgement {
  const { abandon = [], onlyRings } = terms;
  const rings = drafts.map((draft) => ({ draft, lost: lossesOf(draft) }));
  const lost = new Set(rings.flatMap((ring) => ring.lost.map(({ shard }) => shard)));
  const needless = abandon.filter((id) => !lost.has(id));
  checkKnown(needless, drafts);

  // What goes live by a handoff was judged when it was staged, and must not be stopped half way.
  const unjudged = drafts.filter((draft) => makesVersion(draft) && (!draft.isHandedOver || draft.isFromPast));
  const found: string[] = [];
  for (const draft of unjudged) {
    const { before, after, isHandedOver, givesUpAll } = draft;
    if (after) checkDeployable(plane, after);
    if (!before || !after || !isStore(before) || isHandedOver || givesUpAll !== undefined) continue;
    const skipsFence =
      hasAutoHandoff(before) && addressChanges(before.layout.spec, after.layout.spec).length > 0;
    if (skipsFence || classify({ ring: before, target: after.layout }).when !== "now")
      throw new Error(`a change to ring ${draft.ring} would move a store's keys with no handoff`);
    found.push(...judgeShards(plane, before, after, draft, onlyRings));
  }
  if (unjudged.some(({ after }) => after)) {
    found.push(
      ...judgeRoutes(served ?? { live: plane.rings.all(), closed: plane.rings.closed() }, drafts, onlyRings),
    );
    checkFits(plane, drafts);
  }

  const named = new Set(abandon);
  return {
    rings,
    dangers: [...drafts.flatMap((draft) => draft.dangers ?? []), ...dangers, ...found],
    needsAbandon: [...lost].filter((id) => !named.has(id)),
    notes: [
      ...drafts.flatMap(({ givesUpAll }) => givesUpAll ?? []),
      ...found.slice(0, NOTED_MAX),
      ...(found.length > NOTED_MAX ? [`There are ${found.length - NOTED_MAX} more like these.`] : []),
      ...(needless.length > 0
        ? [`Nothing is given up on ${abridged(needless)}: the change does not need that.`]
        : []),
    ],
  };
}

/** Throws unless the operator has given each consent that the judgement calls for. */
export function admit({ rings, dangers, needsAbandon }: Judgement, { force, abandon = [] }: Terms): void {
  const needsForce = dangers.length > 0 && !force;
  if (needsAbandon.length > 0) {
    const lacking = rings.filter(({ lost }) => lost.some(({ shard }) => needsAbandon.includes(shard)));
    const losses = lacking.map(({ draft, lost }) =>
      [draft.givesUpAll, `Ring "${draft.ring}" would go on without ${describeLosses(lost)}.`]
        .filter(Boolean)
        .join(" "),
    );
    const parameter = `?abandon=${[...new Set([...abandon, ...needsAbandon])].join()}${needsForce ? "&force=true" : ""}`;
    const detail = `${abridged(losses, " ")} Nothing was changed. To give that up, repeat the call with ${parameter}`;
    const [rehashed] = lacking.flatMap(({ draft }) => rehashedFields(draft));
    if (rehashed) throw new Problem("store_rehash", detail, [{ pointer: `/${rehashed}`, detail }]);
    throw new Problem("data_loss", detail);
  }
  if (needsForce) {
    throw new Problem(
      "large_move",
      `${abridged(dangers, " ")} Nothing was changed. Repeat the call with ?force=true if you mean it.`,
    );
  }
}

function lossesOf({ before, givesUpAll, losses = [] }: Draft): readonly Loss[] {
  if (!before || givesUpAll === undefined) return losses;
  return dataHolders(before).map((shard) => ({ shard, detail: "all of its records" }));
}

function rehashedFields({ before, after, givesUpAll }: Draft): string[] {
  // A cache that takes a deleted store's name draws a seed of its own, which is not what is at fault.
  if (!before || !after || givesUpAll === STARTS_AFRESH) return [];
  return rekeyingFields(before.layout.spec, after.layout.spec).filter(
    (field) => field === "hash" || field === "seed",
  );
}

/** A misspelt id must not pass for consent. */
function checkKnown(ids: readonly string[], drafts: readonly Draft[]): void {
  if (ids.length === 0) return;
  const rings = drafts.flatMap(({ before, after }) => [before ?? [], after ?? []].flat());
  const known = new Set([
    ...rings.flatMap(bothLayouts).flatMap(({ spec }) => spec.shards.map(({ id }) => id)),
    ...rings.flatMap(({ formerAddresses }) => formerAddresses.map(([, id]) => id)),
  ]);
  const unknown = ids.find((id) => !known.has(id));
  if (unknown !== undefined)
    throw new Problem("invalid_request", `?abandon: there is no shard "${unknown}".`);
}
