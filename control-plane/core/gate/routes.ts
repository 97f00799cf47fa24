// Which ring gets a request, before a change and after it.
import { dequal } from "dequal/lite";
import { claimedRoutes } from "../../../ring/build/claims.ts";
import { type Claimant, type Diversion, diversions } from "../../../ring/build/diversions.ts";
import { memoized } from "../../../ring/build/memoized.ts";
import { quoted } from "../../../ring/build/spec/fields.ts";
import { canonicalRoute, takesFrom } from "../../../ring/route.ts";
import type { Spec } from "../../../ring/spec.ts";
import type { Draft } from "../change/proposal.ts";
import { Problem } from "../problem.ts";
import { bothLayouts, pendingLayout, type RingState } from "../state/ring-state.ts";
import { closedBy } from "./limits.ts";

/** The rings that routers have, or soon will. */
export interface Served {
  readonly live: readonly RingState[];
  /** Deleted stores, which keep their routes unless a live ring has the very same one. */
  readonly closed: readonly RingState[];
}

const claims = memoized(
  (ring: RingState): Set<string> =>
    new Set(
      bothLayouts(ring)
        .flatMap(({ spec }) => claimedRoutes(spec))
        .map(canonicalRoute),
    ),
);

/** Refuses routes that a ring may not have, and says which of a store's requests would go elsewhere. */
export function judgeRoutes(
  before: Served,
  drafts: readonly Draft[],
  onlyRings: readonly string[] | undefined,
): string[] {
  const rerouted = drafts.flatMap(({ ring: name, after }) => {
    const old = before.live.find((ring) => ring.name === name);
    return after && !(old && routesAlike(old, after)) ? { old, ring: after } : [];
  });
  if (rerouted.length === 0) return [];

  const isKept = ({ name }: RingState): boolean => !drafts.some(({ ring }) => ring === name);
  const after: Served = {
    live: [...before.live.filter(isKept), ...drafts.flatMap((draft) => draft.after ?? [])],
    closed: [...before.closed.filter(isKept), ...drafts.flatMap((draft) => closedBy(draft) ?? [])],
  };
  for (const { old, ring } of rerouted) checkClaims(old, ring, after, onlyRings);

  // What is staged will go live with no further question, so it is judged now, and only once.
  const divertedBy = (served: Served, specOf: (ring: RingState) => Spec): string[] =>
    diversions(claimants(before, liveSpec), claimants(served, specOf)).map((each) =>
      describe(each, onlyRings),
    );
  const allowed = new Set(divertedBy(before, finalSpec));
  return [...new Set([...divertedBy(after, liveSpec), ...divertedBy(after, finalSpec)])].filter(
    (diversion) => !allowed.has(diversion),
  );
}

function routesAlike(old: RingState, ring: RingState): boolean {
  const routing = ({ routes, keyless, broadcast }: Spec): unknown => [routes, keyless, broadcast];
  return bothLayouts(ring).every(({ spec }) =>
    bothLayouts(old).some((layout) => dequal(routing(layout.spec), routing(spec))),
  );
}

function checkClaims(
  old: RingState | undefined,
  ring: RingState,
  { live, closed }: Served,
  onlyRings: readonly string[] | undefined,
): void {
  const added = [...claims(ring)].filter((route) => !old || !claims(old).has(route));
  for (const other of [...live, ...closed]) {
    if (other.name === ring.name) continue;
    if (onlyRings && !onlyRings.includes(other.name)) {
      const taking = added.find((route) => [...claims(other)].some((theirs) => takesFrom(route, theirs)));
      if (taking)
        throw new Problem(
          "forbidden",
          `The route ${quoted(taking)} would take requests from a ring outside this token.`,
        );
    }
    const clash = added.find((route) => claims(other).has(route));
    if (clash === undefined || closed.includes(other)) continue;
    const detail = `Ring "${other.name}" already claims the route ${quoted(clash)}. Give each ring routes of its own.`;
    throw new Problem("route_conflict", detail, [{ pointer: "/routes", detail }]);
  }
}

function liveSpec(ring: RingState): Spec {
  return ring.layout.spec;
}

function finalSpec(ring: RingState): Spec {
  return (pendingLayout(ring) ?? ring).layout.spec;
}

function claimants({ live, closed }: Served, specOf: (ring: RingState) => Spec): Claimant[] {
  return [
    ...closed.map((ring) => ({ name: ring.name, rules: liveSpec(ring), isClosed: true })),
    ...live.map((ring) => ({ name: ring.name, rules: specOf(ring), isClosed: false })),
  ];
}

function describe({ store, requests, to }: Diversion, onlyRings: readonly string[] | undefined): string {
  const named = (ring: string): string =>
    onlyRings?.includes(ring) === false ? "another ring" : `ring "${ring}"`;
  const where = typeof to === "string" ? `${to}, whatever their key` : named(to.ring);
  return `Requests for ${quoted(requests)} belong to the store in ${named(store)}, and would go to ${where}.`;
}
